"""`workbench calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from workbench import progress
from workbench.cli import options


def calibrate(
    spec: Annotated[Path, typer.Argument(metavar="SPEC", help="A spec file.")],
    method: Annotated[
        str, typer.Option("--method", metavar="M", help="The method, with the spec's options.")
    ] = "nuts",
    replicates: Annotated[
        int, typer.Option("--replicates", metavar="N", help="How many data sets to simulate.")
    ] = 200,
    data: options.Data = None,
    seed: options.Seed = None,
    engine: options.Engine = None,
    out: options.Out = None,
    no_report: options.NoReport = False,
    as_json: options.Json = False,
    strict: options.Strict = False,
    quiet: options.Quiet = False,
    open_report: options.Open = False,
    scheduler: options.Scheduler = None,
) -> None:
    """Test a method on data simulated from a spec's priors."""
    from workbench.analyses.calibration import require_calibrable
    from workbench.api.calibration import run_calibration
    from workbench.cli.finishing import Delivery
    from workbench.spec.load import load_spec

    require_calibrable(method, replicates)
    loaded = load_spec(spec, seed=seed, engine=engine)
    delivery = Delivery(out, no_report, as_json, strict, quiet, open_report)
    name = f"{loaded.name}-calibration-{method}"
    folder = delivery.folder_for(name)
    with progress.shown_on_terminal(not quiet):
        record = run_calibration(name, loaded, method, replicates, data, scheduler)
    raise typer.Exit(delivery.finish(record, folder))
