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
    from workbench.analyses import calibration
    from workbench.api.preparation import prepare
    from workbench.cli.finishing import Delivery
    from workbench.spec.load import load_spec
    from workbench.store.record import StudyRun, versions

    calibration.require_calibrable(method, replicates)
    loaded = load_spec(spec, seed=seed, engine=engine)
    delivery = Delivery(out, no_report, as_json, strict, quiet, open_report)
    name = f"{loaded.name}-calibration-{method}"
    folder = delivery.folder_for(name)
    with progress.shown_on_terminal(not quiet):
        prepared = prepare(loaded, data, scheduler)
        study = calibration.calibrate(prepared.spec, prepared.model, method, replicates, scheduler)
    subtitle = f"{loaded.formula}, fitted by {method} to {replicates:,} simulated data sets"
    record = StudyRun(name, loaded.seed, loaded.interval, subtitle, study, loaded.text, versions())
    raise typer.Exit(delivery.finish(record, folder))
