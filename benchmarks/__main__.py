"""python -m benchmarks [NAME ...]: each name is a module here with `measure()`."""

import argparse
import os
import platform
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from benchmarks.jobs import Job

NAMES = (
    "start_up",
    "engines",
    "peers",
    "families",
    "crossed",
    "scale",
    "streaming",
    "groups",
    "subsets",
    "penalty_choice",
    "calibration",
    "prior_check",
    "default_priors",
    "sampler_verdicts",
    "verdict_rates",
    "outliers",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument(
    "names",
    nargs="*",
    metavar="NAME",
    help=f"of {', '.join(NAMES)}; default all. `files` runs only the files given",
)
for name in ("peers", "crossed"):
    parser.add_argument(
        f"--{name}",
        nargs=3,
        action="append",
        default=[],
        metavar=("CSV", "FAMILY", "FORMULA"),
        help=f"run {name} on this file too; give it again for each further file",
    )
given = parser.parse_args()
files = {name: jobs for name in NAMES if (jobs := getattr(given, name, None))}
if unknown := set(given.names) - {*NAMES, "files"}:
    parser.error(f"there is no benchmark {min(unknown)!r}. Choose from: {', '.join(NAMES)}, files.")


def show(title: str, figures: Iterable[tuple[str, str]]) -> None:
    print(f"\n{title}", flush=True)
    for label, figure in figures:
        print(f"  {label}: {figure}", flush=True)


print(f"{os.cpu_count()} cores, Python {platform.python_version()}, PyMC {version('pymc')}")
for name, written in files.items():
    jobs = [Job(Path(csv).stem, *rest, str(Path(csv).resolve())) for csv, *rest in written]
    show(f"{name}, on the files given", import_module(f"benchmarks.{name}").measure(jobs))
for name in given.names or NAMES:
    if name != "files":
        show(name, import_module(f"benchmarks.{name}").measure())
