"""`workbench predict`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from workbench import progress
from workbench.cli import options
from workbench.cli.terminal import complain, printable, say
from workbench.errors import NoAnswerError, WorkbenchError, suggest

if TYPE_CHECKING:
    from workbench.store.record import Run


def predict(
    folder: Annotated[Path, typer.Argument(metavar="RUN_FOLDER", help="A saved run.")],
    new_file: Annotated[
        str, typer.Argument(metavar="NEW_FILE", help="The new rows; - is standard input.")
    ],
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="FILE.csv", help="Write here in place of standard output."),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            "--method", metavar="NAME", help="Use this fit, not the exact or most trustworthy one."
        ),
    ] = None,
    draws: Annotated[
        int, typer.Option("--draws", metavar="N", help="Add this many predictive draws.")
    ] = 0,
    kind: Annotated[
        str,
        typer.Option("--kind", metavar="KIND", help="A new response, or its mean: response, mean."),
    ] = "response",
    groups: options.Groups = "known",
    times: Annotated[
        list[float] | None,
        typer.Option("--time", metavar="T", help="Add the chance of surviving past T. Repeatable."),
    ] = None,
) -> None:
    """Predict for new rows from a saved run, with no refit."""
    from workbench.api.prediction import predict_from_fit
    from workbench.cli.export import csv_text, require_free
    from workbench.store.folder import publish

    if out is not None:
        require_free(out, new_file)
        if out.suffix.lower() != ".csv":
            raise WorkbenchError(f"--out: {out} is not a CSV file's name. End it with .csv.")
    run, method = _saved_fit(folder, method)
    with progress.shown_on_terminal():
        prediction = predict_from_fit(run, method, new_file, draws, kind, groups, times or ())
        text = csv_text(prediction)
    warnings = list(prediction.warnings)
    if out is not None:
        contents = text.encode(errors="replace")
        warnings += publish(out.parent, {out.name: contents}, keep_others=True)
        say(f"Predictions from the {method} fit ({prediction.verdict}): {out}")
    else:
        text = text.replace("\r\n", "\n")
        sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
    for message in warnings:
        complain(f"Warning: {message}")


def _saved_fit(folder: Path, method: str | None) -> tuple["Run", str]:
    from workbench.quiet import quiet
    from workbench.store.record import Run
    from workbench.store.saved import load_record

    with quiet():
        run = load_record(folder)
    if not isinstance(run, Run):
        raise WorkbenchError(
            f"{folder} is not one model's run, so it cannot predict. Give the folder of a single "
            "spec without `by`; for an average of models, use `workbench compare --predict`."
        )
    if method is not None and method not in run.fits:
        raise WorkbenchError(
            f"--method: {folder} has no {method!r} fit. {suggest(method, run.fits)}"
        )
    if (chosen := method or run.best) is None:
        raise NoAnswerError(f"{folder}: no method gave an answer to predict from.")
    return run, chosen
