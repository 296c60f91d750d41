"""ADVI (Kucukelbir et al., 2017), mean-field and full-rank.

PyMC's engine runs `pm.fit`. On a kernel, the ELBO is averaged over one fixed set of draws, as in
Giordano, Ingram and Broderick (2024), so L-BFGS applies and there is no learning rate. Either way
convergence is measured, not assumed: it is the gradient that remains on a fresh set of draws.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtri
from scipy.stats import qmc

from workbench.arrays import Array, random_stream
from workbench.fits.fit import Answer
from workbench.inference.elbo import Elbo
from workbench.inference.importance import log_weights
from workbench.inference.preconditioner import Preconditioner, diagonal_root
from workbench.inference.problem import Problem
from workbench.spec.methods import AdviOptions, MeanFieldOptions
from workbench.verdicts import Check, grade

_CONVERGED_BELOW = 0.05  # the move that remains, in sds for a mean and as a share for an sd
_MOST_ROUNDS = 3
_SKEWED_ABOVE = 0.01  # the ELBO's slope in any parameter's skew
_DRAWS_TO_SKEW = 4  # for each parameter; with fewer, a skew would be fitted to their noise
_SKEWED = (
    "The posterior is skewed, so each parameter was also given a skew and tails of its own, "
    "fitted by L-BFGS on the same ELBO."
)


def fit(problem: Problem, options: MeanFieldOptions, seed: int) -> Answer:
    root = problem.preconditioner.root
    if options.coordinates == "decorrelated":
        # Triangular, so that a shape or a noise scale has an axis to itself.
        axes = np.linalg.qr(root[::-1].T, mode="r").T[::-1]
        return _fit(Elbo(problem, axes, axes), options, seed, may_skew=True)
    return _fit(Elbo(problem, root, diagonal_root(root)), options, seed)


def fit_full_rank(problem: Problem, options: AdviOptions, seed: int) -> Answer:
    root = problem.preconditioner.root
    return _fit(Elbo(problem, root, root, full_rank=True), options, seed)


def _fit(elbo: Elbo, options: AdviOptions, seed: int, *, may_skew: bool = False) -> Answer:
    problem, d, rng = elbo.problem, elbo.size, random_stream(seed, "advi")
    count = problem.affordable(max(512, 4 * d), least=max(64, 2 * d + 2), budget=1e8)
    if problem.uses_pymc_routines:
        x, trace = _by_pymc(elbo, options.steps, seed)
        value, remaining = elbo.measure(x, _balanced_draws(8 * count, d, rng))
        trace.append(value)
    else:
        trace = []
        x, remaining = _by_fixed_draws(elbo, elbo.start(), options.steps, count, rng, trace)
    notes: tuple[str, ...] = ()
    if may_skew and count >= _DRAWS_TO_SKEW * d:
        skewed, start = replace(elbo, skewed=True), np.append(x, np.zeros(2 * d))
        lean = skewed(start, _balanced_draws(2 * count, d, rng))[1][2 * d : 3 * d]
        if np.abs(lean).max() > _SKEWED_ABOVE:
            elbo, steps, notes = skewed, len(trace) + options.steps, (_SKEWED,)
            x, remaining = _by_fixed_draws(elbo, start, steps, count, rng, trace)
    approximation = elbo.approximation(x)
    return Answer(
        approximation,
        checks=(convergence(remaining, len(trace) - 1, options.steps),),
        notes=notes,
        details={"elbo": trace[-1], "steps": len(trace) - 1},
        traces={"elbo": np.array(trace), "log_weights": log_weights(problem, approximation, seed)},
    )


def _by_pymc(elbo: Elbo, steps: int, seed: int) -> tuple[Array, list[float]]:
    from workbench.inference.pymc_engine.routines import fit_advi

    problem, below = elbo.problem, np.tril_indices(elbo.size, -1)
    centre, root = problem.preconditioner.centre, elbo.axes
    # In the model's own coordinates z is shifted and scaled, but not rotated.
    root_in_z = np.eye(elbo.size) if elbo.base is root else root / np.diag(elbo.base)[:, None]
    found = fit_advi(
        problem.density,
        Preconditioner.linear(centre, elbo.base),
        root_in_z,
        full_rank=elbo.full_rank,
        steps=steps,
        draws=problem.affordable(16, least=4, budget=3e7),
        seed=int(random_stream(seed, "pm.fit").integers(2**30)),
    )
    parts = [np.linalg.solve(root_in_z, found.mean), np.log(np.diag(found.factor))]
    x = np.concatenate([*parts, found.factor[below] if elbo.full_rank else []])
    return x, (found.elbo + np.linalg.slogdet(elbo.base)[1]).tolist()


def _by_fixed_draws(
    elbo: Elbo, x: Array, steps: int, count: int, rng: np.random.Generator, trace: list[float]
) -> tuple[Array, float]:
    for round_number in range(_MOST_ROUNDS):
        x = _climb(elbo, x, _balanced_draws(count, elbo.size, rng), steps, trace)
        remaining = elbo.measure(x, _balanced_draws(2 * count, elbo.size, rng))[1]
        too_costly = count * elbo.problem.density.cost > 2e9 and round_number
        if remaining < _CONVERGED_BELOW / 2 or len(trace) > steps or too_costly:
            break
        count *= 4
    return x, remaining


def _balanced_draws(count: int, size: int, rng: np.random.Generator) -> Array:
    """Quasi-random Normal draws with exactly the right mean and covariance.

    For a Normal posterior the ELBO over them has no Monte Carlo error at all.
    """
    half = ndtri(qmc.Sobol(size, rng=rng).random(count // 2).clip(1e-12, 1 - 1e-12))
    left, _, right = np.linalg.svd(half, full_matrices=False)
    half = left @ right * np.sqrt(len(half))
    return np.vstack([half, -half])


def _climb(elbo: Elbo, x: Array, draws: Array, most_steps: int, trace: list[float]) -> Array:
    start = elbo(x, draws)[0]
    for _ in range(20):  # shrink until no draw overflows
        if np.isfinite(start):
            break
        x[elbo.size : 2 * elbo.size] -= 0.5
        start = elbo(x, draws)[0]
    if not trace:
        trace.append(start)

    def loss(point: Array) -> tuple[float, Array]:
        value, gradient = elbo(point, draws)
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return 1e10, np.zeros(len(point))
        return start - value, -gradient

    return minimize(
        loss,
        x,
        jac=True,
        method="L-BFGS-B",
        callback=lambda intermediate_result: trace.append(start - intermediate_result.fun),
        options={"maxiter": most_steps + 1 - len(trace), "gtol": 1e-4, "ftol": 1e-9},
    ).x


def convergence(remaining: float, steps: int, most_steps: int) -> Check:
    verdict = grade(remaining, warn_above=_CONVERGED_BELOW, fail_above=5 * _CONVERGED_BELOW)
    message = "The optimiser converged: more steps would not change this fit."
    if verdict != "pass":
        fix = "Raise `steps`, or use `nuts`." if steps >= most_steps else "Use `nuts`."
        message = f"The optimiser did not converge: it is {remaining:.2g} sds short. {fix}"
    return Check("convergence", verdict, remaining, _CONVERGED_BELOW, message)
