"""`workbench run`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from workbench import progress
from workbench.cli import options

if TYPE_CHECKING:
    from workbench.cli.finishing import Delivery

_FOR_SAVING, _FOR_THE_REPORT = ("workbench.store.netcdf",), ("workbench.report.page", "arviz_plots")


def run(
    spec: Annotated[Path, typer.Argument(metavar="SPEC", help="A spec file, or a folder of them.")],
    data: options.Data = None,
    methods: options.Methods = None,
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
    """Fit a spec, check every fit and write a report."""
    from workbench.cli.finishing import Delivery

    delivery = Delivery(out, no_report, as_json, strict, quiet, open_report)
    if spec.is_dir():
        from workbench.cli.gallery import run_folder

        raise typer.Exit(run_folder(spec, delivery, data, methods, seed, scheduler, engine))
    raise typer.Exit(run_file(spec, delivery, data, methods, seed, scheduler, engine))


def run_file(
    path: Path,
    delivery: "Delivery",
    data: str | None = None,
    methods: str | None = None,
    seed: int | None = None,
    scheduler: str | None = None,
    engine: str | None = None,
) -> int:
    from workbench.api.running import run_spec
    from workbench.spec.load import load_spec

    spec = load_spec(path, methods=methods, seed=seed, engine=engine)
    folder = delivery.folder_for(spec.name)
    # A second process repays itself only while the libraries are yet to be imported.
    is_first = "pymc" not in sys.modules and scheduler is None
    needed = _FOR_SAVING + _FOR_THE_REPORT * (not delivery.no_report)
    with progress.shown_on_terminal(not delivery.quiet):
        record = run_spec(spec, data, scheduler, meanwhile=needed if is_first else None)
    return delivery.finish(record, folder, spec.file)
