"""`workbench compare`."""

from pathlib import Path
from typing import Annotated

import typer

from workbench import progress
from workbench.cli import options
from workbench.cli.terminal import complain, say

_PREDICTIONS = "predictions.csv"


def compare(
    models: Annotated[
        list[Path], typer.Argument(metavar="MODEL...", help="Two or more specs or saved runs.")
    ],
    data: options.Data = None,
    common_rows: Annotated[
        bool, typer.Option("--common-rows", help="Fit to the rows that every model can use.")
    ] = False,
    new_file: Annotated[
        str | None,
        typer.Option(
            "--predict",
            metavar="NEW_FILE",
            help=f"Also write model-averaged predictions for these rows, as {_PREDICTIONS}.",
        ),
    ] = None,
    groups: options.Groups = "known",
    weights: Annotated[
        str | None,
        typer.Option(
            "--weights", metavar="KIND", help="Average by evidence (the default) or by stacking."
        ),
    ] = None,
    kfold: Annotated[
        int | None,
        typer.Option("--kfold", metavar="K", help="Score by K refits, in place of leave-one-out."),
    ] = None,
    leave_out: Annotated[
        str | None,
        typer.Option("--leave-out", metavar="GROUP", help="Leave out whole groups, not rows."),
    ] = None,
    seed: options.Seed = None,
    engine: options.Engine = None,
    out: options.Out = None,
    no_report: options.NoReport = False,
    as_json: options.Json = False,
    strict: options.Strict = False,
    quiet: options.Quiet = False,
    open_report: options.Open = False,
) -> None:
    """Compare models of the same rows by their evidence and by leave-one-out."""
    from workbench.api.comparison import NAME, compare_sources
    from workbench.cli.export import csv_text, require_free
    from workbench.cli.finishing import Delivery
    from workbench.data.sources import find_sources
    from workbench.errors import WorkbenchError
    from workbench.model.new_rows import parse_groups
    from workbench.store.folder import publish

    delivery = Delivery(out, no_report, as_json, strict, quiet, open_report)
    folder = delivery.folder_for(NAME)
    if folder.exists() and any(model.is_dir() and model.samefile(folder) for model in models):
        raise WorkbenchError(f"{folder} is one of the runs to compare. Choose another with --out.")
    parse_groups(groups)
    if new_file is not None:
        if new_file != "-":
            find_sources(new_file, Path())  # a mistyped name is refused before the fitting
        require_free(folder / _PREDICTIONS, new_file)
    with progress.shown_on_terminal(not quiet):
        result = compare_sources(models, data, common_rows, weights, seed, engine, kfold, leave_out)
        prediction = None if new_file is None else result._prediction(new_file, groups=groups)
    code = delivery.finish(result._record, folder)
    if prediction is not None:
        files = {_PREDICTIONS: csv_text(prediction).encode(errors="replace")}
        for message in (*prediction.warnings, *publish(folder, files, keep_others=True)):
            complain(f"Warning: {message}")
        if not (quiet or as_json):
            say(f"Predictions, weighted by {result.to_dict()['weights']}: {folder / _PREDICTIONS}")
    raise typer.Exit(code)
