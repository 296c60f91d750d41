"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Data = Annotated[
    str | None,
    Option(
        "--data", metavar="FILE", help="Use this data in place of the spec's; - is standard input."
    ),
]
Methods = Annotated[
    str | None, Option("--methods", metavar="A,B", help="Use these methods in place of the spec's.")
]
Engine = Annotated[
    str | None,
    Option("--engine", metavar="NAME", help="auto, or pymc to fit with no compiled kernel."),
]
Seed = Annotated[int | None, Option("--seed", metavar="N", help="Use this seed.")]
Out = Annotated[
    Path | None, Option("--out", metavar="DIR", help="Write here in place of reports/NAME.")
]
NoReport = Annotated[bool, Option("--no-report", help="Write the results but no report or plots.")]
Json = Annotated[bool, Option("--json", help="Print results.json, and nothing else.")]
Strict = Annotated[bool, Option("--strict", help="Exit with 3 if any computation fails.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print only warnings and errors.")]
Open = Annotated[bool, Option("--open", help="Open the report in a browser.")]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="Stream data and refit on this Dask cluster."),
]
Groups = Annotated[
    str,
    Option("--groups", metavar="WHICH", help="With group terms: known, new or population."),
]
