"""python -m benchmarks [NAME ...]: each name is a module here with `measure()`."""

import argparse
import os
import platform
from importlib import import_module
from importlib.metadata import version

NAMES = (
    "start_up",
    "engines",
    "peers",
    "scale",
    "multilevel",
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
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}; default all")
names = parser.parse_args().names or NAMES
if unknown := set(names) - set(NAMES):
    parser.error(f"there is no benchmark {min(unknown)!r}. Choose from: {', '.join(NAMES)}.")

print(f"{os.cpu_count()} cores, Python {platform.python_version()}, PyMC {version('pymc')}")
for name in names:
    print(f"\n{name}", flush=True)
    for label, figure in import_module(f"benchmarks.{name}").measure():
        print(f"  {label}: {figure}", flush=True)
