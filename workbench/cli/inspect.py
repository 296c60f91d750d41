"""The commands that help to write a spec: `init`, `check` and `schema`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import options
from workbench.cli.terminal import complain, say
from workbench.errors import WorkbenchError


def init(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="The data file.")],
    formula: Annotated[str, typer.Option("--formula", help='The model, such as "y ~ x".')],
    family: Annotated[
        str | None, typer.Option("--family", help="By default, chosen to suit the response.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Set a data option such as decimal or sheet, or success, trials or exposure.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="FILE", help="By default, DATA's name with .yaml."),
    ] = None,
) -> None:
    """Write a commented spec for a data file, with the default priors explained."""
    from workbench.cli.starter import starter_spec

    path = out or Path(f"{data.name.partition('.')[0] or 'model'}.yaml")
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise WorkbenchError(f"--out: {path} must end in .yaml, as the spec is written in YAML.")
    try:
        text = starter_spec(data, formula, family, settings or [], path.parent)
    except WorkbenchError as error:
        if any(word in str(error) for word in ("data option", "success", "trials")):
            raise WorkbenchError(f"{error} With init, use --set KEY=VALUE for that.") from None
        raise
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise WorkbenchError(
            f"Could not write {path}: {error.strerror}. Choose another name with --out."
        ) from None
    say(f"Wrote {path}. Edit it if you like, then run: workbench run {path}")


def check(
    spec: Annotated[Path, typer.Argument(metavar="SPEC", help="The spec file.")],
    data: options.Data = None,
) -> None:
    """Validate a spec and its data, and show the resolved model, without fitting."""
    from workbench.cli.description import describe
    from workbench.spec.load import load_spec

    lines, warnings = describe(load_spec(spec), data)
    say("\n".join(lines))
    for message in warnings:
        complain(f"Warning: {message}")


def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    from workbench.model.families import NAMES
    from workbench.spec.schema import Spec

    described = Spec.model_json_schema()
    described["properties"]["family"]["enum"] = list(NAMES)
    print(
        json.dumps(
            {"$schema": "https://json-schema.org/draft/2020-12/schema", **described}, indent=1
        )
    )
