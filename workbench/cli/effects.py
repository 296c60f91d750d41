"""`workbench effects`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from workbench.cli import options
from workbench.cli.terminal import complain
from workbench.errors import NoAnswerError, WorkbenchError


def _option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text)


def effects(
    folder: Annotated[Path, typer.Argument(metavar="RUN_FOLDER", help="A saved run.")],
    of: Annotated[
        str | None,
        typer.Argument(metavar="[COLUMN]", help="By default, the spec's effects or every column."),
    ] = None,
    start: Annotated[str | None, _option("--from", "VALUE", "A value or level of it.")] = None,
    to: Annotated[str | None, _option("--to", "VALUE", "The one to compare with that.")] = None,
    by: Annotated[str | None, _option("--by", "COLUMN", "Average within its levels.")] = None,
    form: Annotated[str | None, _option("--as", "FORM", "difference or ratio.")] = None,
    groups: options.Groups = "known",
    as_json: Annotated[bool, typer.Option("--json", help="Print them as in results.json.")] = False,
) -> None:
    """Average effects on the outcome's own scale, from a saved run, with no refit."""
    from workbench.api.effects import effects_of
    from workbench.cli.tables import show_table
    from workbench.quiet import quiet
    from workbench.report.sections.effects import effect_results, effects_table
    from workbench.store.results import json_text
    from workbench.store.saved import load_record

    request = {"of": of, "from": start, "to": to, "as": form}
    if of is None and (flag := next((key for key, value in request.items() if value), None)):
        raise WorkbenchError(f"--{flag}: name the column too, after the run's folder.")
    with quiet():
        record = load_record(folder)
    run, fit, found, warnings = effects_of(record, None if of is None else request, by, groups)
    if as_json:
        typer.echo(json_text([effect_results(run.model, fit, each) for each in found]), nl=False)
    else:
        show_table(effects_table(run.model, run.spec, run.interval, found), most_rows=len(found))
    for message in warnings:
        complain(f"Warning: {message}")
    if not all(effect.has_value for effect in found):
        raise NoAnswerError("Not every effect has a value.")
