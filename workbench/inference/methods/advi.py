"""ADVI (Kucukelbir et al., 2017), mean-field and full-rank.

The ELBO is averaged over one fixed set of draws, as in Giordano, Ingram and Broderick (2024), so
L-BFGS applies and there is no learning rate. Convergence is then measured, not assumed: it is the
gradient that remains on a fresh set of draws.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtri
from scipy.stats import qmc

from workbench.arrays import Array, random_stream
from workbench.fits.fit import Answer
from workbench.fits.normal import NormalApproximation
from workbench.inference.frame import log_volume
from workbench.inference.importance import log_weights
from workbench.inference.problem import Problem
from workbench.spec.methods import AdviOptions
from workbench.verdicts import Check, grade

_CONVERGED_BELOW = 0.05  # the move that remains, in sds for a mean and as a share for an sd
_MOST_ROUNDS = 3


@dataclass(frozen=True)
class _Elbo:
    """Takes the mean in whitened coordinates, then log scales, then any entries below them."""

    problem: Problem
    full_rank: bool
    base: Array  # the root at which the scale parameters are all 0

    @property
    def size(self) -> int:
        return len(self.base)

    def start(self) -> Array:
        return np.zeros(2 * self.size + self.full_rank * self.size * (self.size - 1) // 2)

    def approximation(self, x: Array) -> NormalApproximation:
        frame, d = self.problem.frame, self.size
        factor = np.diag(np.exp(x[d : 2 * d]))
        if self.full_rank:
            factor[np.tril_indices(d, -1)] = x[2 * d :]
        return NormalApproximation(frame.centre + frame.root @ x[:d], self.base @ factor)

    def __call__(self, x: Array, draws: Array) -> tuple[float, Array]:
        d = self.size
        values, gradients = self.problem.density.at_many(self.approximation(x).at(draws))
        in_factor = self.base.T @ (gradients.T @ draws) / len(draws)
        parts = [
            self.problem.frame.root.T @ gradients.mean(axis=0),
            np.diag(in_factor) * np.exp(x[d : 2 * d]) + 1,
            in_factor[np.tril_indices(d, -1)] if self.full_rank else np.empty(0),
        ]
        entropy = log_volume(self.base) + x[d : 2 * d].sum() + d / 2
        return float(values.mean() + entropy), np.concatenate(parts)


def fit(problem: Problem, options: AdviOptions, seed: int) -> Answer:
    return _fit(problem, options, seed, full_rank=False)


def _fit(problem: Problem, options: AdviOptions, seed: int, *, full_rank: bool) -> Answer:
    root, d = problem.frame.root, problem.frame.size
    # Mean-field scales start from each parameter's sd with the others held fixed.
    base = root if full_rank else np.diag(1 / np.linalg.norm(np.linalg.inv(root), axis=0))
    elbo, rng = _Elbo(problem, full_rank, base), random_stream(seed, "advi")
    count = problem.affordable(max(512, 4 * d), least=max(64, 2 * d + 2), budget=1e8)
    x, trace = elbo.start(), list[float]()
    for round_number in range(_MOST_ROUNDS):
        x = _climb(elbo, x, _balanced_draws(count, d, rng), options.steps, trace)
        gradient = elbo(x, _balanced_draws(2 * count, d, rng))[1]
        remaining = float(max(np.abs(gradient[:d]).max(), np.abs(gradient[d : 2 * d]).max() / 2))
        too_costly = count * problem.density.cost > 2e9 and round_number
        if remaining < _CONVERGED_BELOW / 2 or len(trace) > options.steps or too_costly:
            break
        count *= 4
    approximation = elbo.approximation(x)
    return Answer(
        approximation,
        checks=(_convergence(remaining, len(trace) - 1, options.steps),),
        details={"elbo": trace[-1], "steps": len(trace) - 1},
        traces={"elbo": np.array(trace), "log_weights": log_weights(problem, approximation, seed)},
    )


def fit_full_rank(problem: Problem, options: AdviOptions, seed: int) -> Answer:
    return _fit(problem, options, seed, full_rank=True)


def _balanced_draws(count: int, size: int, rng: np.random.Generator) -> Array:
    """Quasi-random Normal draws with exactly the right mean and covariance.

    For a Normal posterior the ELBO over them has no Monte Carlo error at all.
    """
    half = ndtri(qmc.Sobol(size, rng=rng).random(count // 2).clip(1e-12, 1 - 1e-12))
    left, _, right = np.linalg.svd(half, full_matrices=False)
    half = left @ right * np.sqrt(len(half))
    return np.vstack([half, -half])


def _climb(elbo: _Elbo, x: Array, draws: Array, most_steps: int, trace: list[float]) -> Array:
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


def _convergence(remaining: float, steps: int, most_steps: int) -> Check:
    verdict = grade(remaining, warn_above=_CONVERGED_BELOW, fail_above=5 * _CONVERGED_BELOW)
    message = "The optimiser converged: more steps would not change this fit."
    if verdict != "pass":
        fix = "Raise `steps`, or use `nuts`." if steps >= most_steps else "Use `nuts`."
        message = f"The optimiser did not converge: it is {remaining:.2g} sds short. {fix}"
    return Check("convergence", verdict, remaining, _CONVERGED_BELOW, message)
