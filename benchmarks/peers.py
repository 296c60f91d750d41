"""The smallest bulk ESS for each second of the whole process, against Bambi and plain PyMC.

For other files: python -m benchmarks.peers --file PATH FAMILY FORMULA [--file ...] [--only TEXT]
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pandas as pd

from benchmarks import process, simulated
from workbench.model.build import build_model
from workbench.spec.load import load_spec

_REPEATS = 3  # of each run that takes under _QUICK seconds; the median counts
_QUICK = 30


@dataclass(frozen=True)
class Job:
    label: str
    path: str
    family: str = "gaussian"
    formula: str = "y ~ ."
    cap: float = 600  # seconds for each peer
    peers: tuple[str, ...] = ("bambi", "pymc")


def _simulated_jobs(folder: Path) -> Iterator[Job]:
    def saved(frame: pd.DataFrame) -> str:
        return simulated.write_csv(frame, folder / "simulated.csv")

    yield Job("Linear, 434 × 4", saved(simulated.with_interaction()))
    yield Job("Linear, 5,000 × 25, collinear", saved(simulated.collinear()), cap=120)
    yield Job("Linear, 1,000 × 21", saved(simulated.regression(1000, 20)))
    yield Job("Linear, 100,000 × 21", saved(simulated.regression(100_000, 20)), cap=120)
    logistic = simulated.regression(20_000, 20, binary=True)
    peers = ("bambi", "bambi_default_cores", "pymc")
    yield Job("Logistic, 20,000 × 21", saved(logistic), "bernoulli", peers=peers)


def _ours(job: Job, folder: Path) -> tuple[float, str]:
    spec = {"family": job.family, "formula": job.formula, "data": job.path, "methods": "nuts"}
    cold = process.run_spec(folder, spec, "--no-report", settings=process.empty_caches(folder))
    runs = [process.run_spec(folder, spec, "--no-report") for _ in range(1 + _REPEATS)]
    warm = process.median(runs[1:])
    fit = warm.results["fits"]["nuts"]
    size = min(numbers["ess_bulk"] for numbers in fit["parameters"].values())
    rate = size / warm.seconds
    return rate, (
        f"{rate:,.0f} ESS/s (ESS {size:,.0f} in {warm.seconds:.1f} s; cold {cold.seconds:.1f} s; "
        f"verdict {fit['verdict']})"
    )


def _peer(peer: str, job: Job, design: str, our_rate: float) -> str:
    def run(draws: int) -> process.Timing:
        arguments = ["-m", "benchmarks.peer", peer, job.family, design, draws]
        return process.python(arguments, cap=job.cap)

    try:
        run(5)  # warms the peer's cache
        runs = [run(1000)]
    except TimeoutError:
        return f"no result in {job.cap:.0f} s"
    if runs[0].seconds < _QUICK:
        runs += [run(1000) for _ in range(_REPEATS - 1)]
    warm = process.median(runs)
    size = float(warm.printed.split()[-1])
    rate = size / warm.seconds
    return (
        f"{rate:,.1f} ESS/s (ESS {size:,.0f} in {warm.seconds:.1f} s); ours {our_rate / rate:.1f}×"
    )


def _compare(job: Job, folder: Path) -> Iterator[tuple[str, str]]:
    rate, figure = _ours(job, folder)
    yield f"{job.label}, workbench", figure
    # The peers are handed the design ready-made, so that all three fit the same columns.
    rows = build_model(load_spec({"family": job.family, "formula": job.formula}), job.path).rows
    design = pd.DataFrame(rows.design[:, 1:]).add_prefix("x").assign(y=rows.response)
    path = simulated.write_csv(design, folder / "design.csv")
    for peer in job.peers:
        yield f"{job.label}, {peer}", _peer(peer, job, path, rate)


def measure(files: tuple[Job, ...] = (), *, only: str = "") -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as name:
        for job in chain(files, _simulated_jobs(Path(name))):
            if only in job.label:
                yield from _compare(job, Path(name))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers")
    parser.add_argument(
        "--file",
        nargs=3,
        action="append",
        default=[],
        metavar=("PATH", "FAMILY", "FORMULA"),
        help="the family is gaussian or bernoulli, and the formula has an intercept",
    )
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="run the jobs whose names hold this"
    )
    given = parser.parse_args()
    files = tuple(Job(Path(p).name, str(Path(p).resolve()), *rest) for p, *rest in given.file)
    for label, figure in measure(files, only=given.only):
        print(f"{label}: {figure}", flush=True)
