"""On everyday models of every family: how many have a reference, pass wrongly or fail."""

import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.everyday import Job, jobs, simulate
from benchmarks.sampler_verdicts import share
from workbench.api.preparation import prepare
from workbench.api.running import run_prepared
from workbench.arrays import Array
from workbench.checks.standard import Standard
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Draws, Point
from workbench.fits.fit import Fit
from workbench.fits.summary import summarise
from workbench.inference.newton import maximise
from workbench.inference.preconditioner import Preconditioner, precondition
from workbench.inference.problem import Problem
from workbench.inference.sampling import sample
from workbench.inference.starts import Start, find_starts
from workbench.quiet import quiet
from workbench.reference.density import log_joint
from workbench.spec.load import load_spec
from workbench.spec.methods import NutsOptions
from workbench.store.record import Run
from workbench.verify import judges

_WRONG_MEAN, _WRONG_END, _WRONG_HEIGHT = 0.3, 0.5, 0.1  # in sds, and in log density
_GAMMA_SIZES = (2, 8, 30)  # in one set alone, as PyMC compiles each model for a minute


@dataclass(frozen=True)
class Outcome:
    job: Job
    reference: str
    verdicts: dict[str, str]
    failed: list[str]  # fits, and checks of the model or of an analysis
    wrong: list[str]  # the fits that passed, and that the long run contradicts
    planted: dict[str, bool]  # whether each fault passed


def _draws(problem: Problem, around: Preconditioner, draws: int) -> Draws:
    options = NutsOptions(draws=draws, target_accept=0.85)
    z = sample(around.whitened(problem.density), around.size, options, 2)[0]
    return Draws(problem.model.space.constrain(around.unwhiten(z)))


def _peak_of_truth(problem: Problem, truth: dict[str, float]) -> Preconditioner:
    """The one start that no search can have."""
    model, found = problem.model, problem.preconditioner
    if set(model.names) <= truth.keys():
        u = model.space.unconstrain(np.array([truth[name] for name in model.names]))
        with suppress(NoAnswerError):
            return precondition(problem.density, Start(u, found.root))
    return found


def _is_wrong(fit: Fit, run: Run, long: dict[str, dict[str, float]], top: Array) -> bool:
    if isinstance(fit.estimate, Point):
        found, best = log_joint(run.model, np.array([fit.estimate.theta, top]))
        return bool(found < best - _WRONG_HEIGHT)
    limits = {"mean": _WRONG_MEAN, "lower": _WRONG_END, "upper": _WRONG_END}
    return any(
        abs(fit.parameters[name][key] - true[key]) > limit * true["sd"]
        for name, true in long.items()
        for key, limit in limits.items()
    )


def _faults(run: Run, problem: Problem, right: Preconditioner) -> Iterator[tuple[str, Array]]:
    draws = run.fits["nuts"].estimate
    if isinstance(draws, Draws):
        first, only = draws.theta[..., :1], np.eye(draws.theta.shape[-1])[0]
        yield "one mean shifted by 0.3 sd", draws.theta + 0.3 * first.std() * only
        yield "one spread cut by a quarter", draws.theta - 0.25 * (first - first.mean()) * only
    naive = precondition(problem.density, find_starts(problem.density)[0])
    if naive.log_mass < right.log_mass - 10:
        theta = _draws(problem, naive, 1000).theta
        # Chains that all found their own way over to the right peak are not at fault.
        offsets = run.model.space.unconstrain(np.median(theta, axis=1)) - right.centre
        if np.abs(np.linalg.solve(right.root, offsets.T)).max() > 3:
            yield "chains on the peak at least squares", theta


def _passes(run: Run, theta: Array) -> bool:
    model, posterior = run.model, run.reference.posterior
    standard = None
    if posterior is not None:
        standard = Standard("the exact answer", posterior.marginals(model))
        if run.reference.kind in run.fits:
            standard = judges.as_standard(run.fits[run.reference.kind], standard.marginals)
    faulty = replace(run.fits["nuts"], estimate=Draws(theta), checks=())
    grounds = judges.Grounds(model, run.reference, standard, run.interval)
    return judges.sampler(faulty, grounds).verdict == "pass"


def outcome(job: Job) -> Outcome:
    spec, frame, truth = simulate(job)
    run = run_prepared(prepare(load_spec(spec), frame))
    model, problem = run.model, Problem(run.model)
    with quiet():
        of_truth = _peak_of_truth(problem, truth)
        right = max(of_truth, problem.preconditioner, key=lambda peak: peak.log_mass)
        long = summarise(model, _draws(problem, right, 2000), run.interval)
        top = maximise(problem.density.without_jacobian(), of_truth.centre, of_truth.root).u
        passed = (fit for fit in run.fits.values() if fit.verdict == "pass")
        wrong = [f.method for f in passed if _is_wrong(f, run, long, model.space.constrain(top))]
        planted = {name: _passes(run, theta) for name, theta in _faults(run, problem, right)}
    others = [*run.model_checks, *(c for study in run.studies.values() for c in study.checks)]
    verdicts = {name: fit.verdict for name, fit in run.fits.items()}
    failed = [name for name in verdicts if verdicts[name] == "fail"]
    failed += [check.name for check in others if check.verdict == "fail"]
    return Outcome(job, run.reference.kind, dict(verdicts), failed, wrong, planted)


def _chosen(sets: int) -> list[Job]:
    return [
        job
        for job in jobs(sets)
        if job.family != "gamma" or (job.number == 0 and job.size in _GAMMA_SIZES)
    ]


def figures(found: list[Outcome]) -> list[tuple[str, str]]:
    correct = [each for each in found if each.job.is_well_specified]
    kinds = Counter(each.reference for each in found)
    passes = sum(verdict == "pass" for each in found for verdict in each.verdicts.values())
    planted = Counter(name for each in found for name in each.planted)
    missed = Counter(name for each in found for name, passed in each.planted.items() if passed)
    verdicts = Counter(pair for each in correct for pair in each.verdicts.items())
    return [
        ("Models with a reference", share(len(found) - kinds["none"], len(found))),
        ("Kinds of reference", ", ".join(f"{kind} {count}" for kind, count in kinds.items())),
        ("Wrong fits among those that pass", share(sum(len(e.wrong) for e in found), passes)),
        *((f"Planted and passed: {name}", share(missed[name], n)) for name, n in planted.items()),
        ("Correct runs with any fail", share(sum(bool(e.failed) for e in correct), len(correct))),
        *((f"Correct runs: {m} {v}", str(count)) for (m, v), count in sorted(verdicts.items())),
        *((f"Failed: {each.job}", ", ".join(each.failed)) for each in correct if each.failed),
        *((f"Wrong: {each.job}", ", ".join(each.wrong)) for each in found if each.wrong),
    ]


def measure(sets: int = 2) -> list[tuple[str, str]]:
    """Default runs on this many data sets of each family, kind and size."""
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        return figures(list(pool.map(outcome, _chosen(sets))))
