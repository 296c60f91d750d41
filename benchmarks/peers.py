"""The smallest bulk ESS for each second of the whole process, against Bambi and plain PyMC."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import process, simulated
from benchmarks.jobs import Job

_BAMBI = ("bambi_pymc", "bambi_nutpie")
_BY_HAND = ("gaussian", "poisson", "bernoulli")
_BAMBI_NAMES = {"betabinomial": "beta_binomial", "studentt": "t"}
_CAP = 180  # seconds for each peer
_CROSSED = "y ~ x0 + x1 + x2 + x3 + x4 + (1 | a) + (1 | b)"


def _simulated_jobs(folder: Path) -> Iterator[Job]:
    shapes = [
        ("Linear, 434 × 4", "gaussian", "y ~ flag * score", simulated.with_interaction),
        ("Linear, 1,000 × 21", "gaussian", None, lambda: simulated.regression(1000, 20)),
        ("Linear, 5,000 × 25, collinear", "gaussian", None, simulated.collinear),
        (
            "Logistic, 20,000 × 21",
            "bernoulli",
            None,
            lambda: simulated.regression(20_000, 20, binary=True),
        ),
    ]
    for label, family, formula, make in shapes:
        yield Job.saved(label, family, formula, make(), folder)
    for label, family, formula, *sizes in (
        ("Varying slopes, 180 rows, 18 levels", "gaussian", "y ~ x0 + (x0 | a)", 180, 18),
        ("Gaussian, 12,573 rows, 386 levels", "gaussian", "y ~ x0 + x1 + (1 | a)", 12_573, 386),
        ("Poisson, 236 rows, 59 levels", "poisson", "y ~ x0 + x1 * x2 + (1 | a)", 236, 59),
        ("Logistic, 316 × 24 levels, crossed", "bernoulli", _CROSSED, 7584, 316, 24),
    ):
        yield Job.saved(label, family, formula, simulated.grouped(family, *sizes), folder)


def _peer(peer: str, job: Job) -> tuple[float, str]:
    def run(draws: int) -> process.Timing:
        family = _BAMBI_NAMES.get(job.family, job.family)
        arguments = ["-m", "benchmarks.peer", peer, family, job.path, job.formula, draws]
        return process.python(arguments, cap=_CAP)

    try:
        run(5)  # warms the peer's cache
        warm = run(1000)
    except TimeoutError:
        return 0.0, f"no result in {_CAP} s"
    size = float(warm.printed.split()[-1])
    rate = size / warm.seconds
    return rate, f"{rate:,.1f} ESS/s (ESS {size:,.0f} in {warm.seconds:.1f} s)"


def compare(job: Job, folder: Path) -> Iterator[tuple[str, str]]:
    """Ours runs before and after each peer, as the machine's speed drifts. Its median counts."""

    def ours() -> process.Timing:
        return process.run_spec(folder, job.spec, "--methods", "nuts", "--no-report")

    ours()  # warms the cache
    runs, rates = [ours()], {}
    for peer in _BAMBI + ("pymc",) * (job.family in _BY_HAND):
        rates[peer], figure = _peer(peer, job)
        yield f"{job.label}, {peer}", figure
        runs.append(ours())
    warm = process.median(runs)
    fit = warm.results["fits"]["nuts"]
    size = min(numbers["ess_bulk"] for numbers in fit["parameters"].values())
    rate = size / warm.seconds
    best = {"Bambi": max(rates[peer] for peer in _BAMBI), "PyMC": rates.get("pymc")}
    leads = "".join(f"; {rate / theirs:.1f}× {name}" for name, theirs in best.items() if theirs)
    figure = f"{rate:,.0f} ESS/s (ESS {size:,.0f} in {warm.seconds:.1f} s; {fit['verdict']}){leads}"
    yield f"{job.label}, workbench", figure


def measure(files: Sequence[Job] = ()) -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as name:
        for job in files or _simulated_jobs(Path(name)):
            yield from compare(job, Path(name))
