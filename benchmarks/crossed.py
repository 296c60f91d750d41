"""A large Gaussian model with crossed factors: our posteriors, and lme4's maximum likelihood."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import process, simulated
from benchmarks.jobs import Job

_REPEATS = 3
_LME4 = (
    "given <- commandArgs(TRUE); rows <- read.csv(given[1]); invisible(loadNamespace('lme4'));"
    "cat(system.time(lme4::lmer(as.formula(given[2]), rows, REML = FALSE))[['elapsed']])"
)


def _compare(job: Job, folder: Path) -> Iterator[tuple[str, str]]:
    def ours(method: str, *, weigh: bool = False) -> process.Timing:
        return process.run_spec(folder, job.spec, "--methods", method, "--no-report", weigh=weigh)

    exact, theirs = [], []
    for _ in range(_REPEATS):
        exact.append(ours("exact"))
        if rscript := shutil.which("Rscript"):
            theirs.append(process.timed([rscript, "-e", _LME4, job.path, job.formula]))
    run = process.median(exact)
    fit = run.results["fits"]["exact"]
    figure = f"{run.seconds:.1f} s, of which the fit {fit['seconds']:.1f} s; {fit['verdict']}"
    yield f"{job.label}, exact", figure
    figure = "not run, as it needs R and its package lme4"
    if theirs:
        run = process.median(theirs)
        figure = f"{run.seconds:.1f} s, of which the fit {float(run.printed.split()[-1]):.1f} s"
    yield f"{job.label}, lme4", figure
    yield f"{job.label}, nuts", ours("nuts", weigh=True).summary()


def measure(files: Sequence[Job] = ()) -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as name:
        if not files:
            rows = simulated.grouped("gaussian", 73_421, 2972, 1128)
            label = "73,421 rows, 2,972 × 1,128 levels"
            files = [Job.saved(label, "gaussian", "y ~ x0 + (1 | a) + (1 | b)", rows, Path(name))]
        for job in files:
            yield from _compare(job, Path(name))
