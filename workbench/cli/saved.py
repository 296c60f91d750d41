"""`workbench report`."""

from pathlib import Path
from typing import Annotated

import typer

from workbench import progress
from workbench.cli import options
from workbench.cli.terminal import complain, say


def report(
    folder: Annotated[Path, typer.Argument(metavar="RUN_FOLDER", help="A saved run.")],
    out: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="Write one HTML file here instead.")
    ] = None,
    quiet: options.Quiet = False,
    open_report: options.Open = False,
) -> None:
    """Rebuild a saved run's report, with no refit and no data file."""
    from workbench.api import output
    from workbench.api.result import load_run
    from workbench.cli.finishing import open_in_browser

    with progress.shown_on_terminal(not quiet):
        if out is None:
            for message in output.rebuild_report(folder):
                complain(f"Warning: {message}")
        else:
            load_run(folder).report(out)
    written = out or folder / output.REPORT
    if not quiet:
        say(f"Report: {written}")
    if open_report:
        open_in_browser(written)
