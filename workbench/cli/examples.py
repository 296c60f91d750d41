"""`workbench demo`."""

from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import options
from workbench.cli.run import run_file
from workbench.errors import WorkbenchError, suggest


def examples() -> dict[str, Path]:
    """The wheel carries the examples inside the package; a checkout has them in models/."""
    package = Path(__file__).resolve().parents[1]
    folder = package / "examples" if (package / "examples").is_dir() else package.parent / "models"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def demo(
    name: Annotated[
        str, typer.Argument(help="The example to run.", autocompletion=lambda: list(examples()))
    ] = "engel_noise",
    out: options.Out = None,
    quiet: options.Quiet = False,
    open_report: options.Open = False,
) -> None:
    """Run one of the examples, from any folder."""
    from workbench.cli.finishing import Delivery

    known = examples()
    if name not in known:
        raise WorkbenchError(f"There is no example {name!r}. {suggest(name, known)}")
    raise typer.Exit(run_file(known[name], Delivery(out, quiet=quiet, open_report=open_report)))
