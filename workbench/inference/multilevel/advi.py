"""ADVI with group terms: the usual fit to the common parameters, and mean-field on the effects.

The effects are taken in their standardised coordinates, so their spread follows the sds (Tan,
2021). The two parts are fitted in turn, on the same ELBO.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.fits.fit import Answer
from workbench.fits.normal import NormalApproximation
from workbench.inference.methods import advi
from workbench.inference.multilevel.problem import CommonDensity, MultilevelProblem
from workbench.inference.multilevel.simulation import simulate
from workbench.inference.multilevel.standardisation import Standardisation
from workbench.inference.preconditioner import Preconditioner
from workbench.inference.problem import Problem
from workbench.spec.methods import AdviOptions, MeanFieldOptions

_MOST_TURNS, _STEPS_A_TURN = 6, 2
_SETTLED = 0.02  # the root mean square of the effects' moves, in sds


class _MeanField(CommonDensity):
    """log p(θ, z) - log q(z), with a draw of z to go with each θ."""

    def __init__(self, problem: MultilevelProblem, whitening: Standardisation) -> None:
        density, count = problem.density, whitening.size - len(whitening.centre)
        self.mean, self.sd = np.zeros(count), np.ones(count)
        self._constant = whitening.log_widening + count * math.log(2 * math.pi) / 2
        whole = whitening.of_effects(density)
        super().__init__(problem.model, whole, self.mean[None], density.cost)

    def _pairs(self, points: Array) -> Iterator[tuple[int, Array, float, Array]]:
        """The second half of the points, which mirror the first, get the mirrored draws."""
        rng, half = random_stream(len(points), "effects"), -(-len(points) // 2)
        for first in range(half):
            draw = rng.standard_normal(len(self.mean))
            for i, noise in zip(range(first, len(points), half), (draw, -draw), strict=False):
                yield i, noise, *self.whole(np.append(points[i], self.mean + self.sd * noise))

    def at_many(self, points: Array) -> tuple[Array, Array]:
        values, gradients = np.empty(len(points)), np.empty(points.shape)
        for i, noise, value, gradient in self._pairs(points):
            values[i], gradients[i] = value + noise @ noise / 2, gradient[: points.shape[1]]
        return values + np.log(self.sd).sum() + self._constant, gradients

    def improve(self, points: Array) -> float:
        """One Newton step on the effects' means and sds, whose size is returned."""
        slope, bend = np.zeros((2, len(self.mean)))
        for _, noise, _, gradient in self._pairs(points):
            # Less q's own, which leaves no noise where q is exact (Roeder et al., 2017).
            excess = np.nan_to_num(gradient[points.shape[1] :] * self.sd + noise) / len(points)
            slope += excess.clip(-1, 1)
            bend += (excess * noise).clip(-1, 1)
        precision = (1 - bend).clip(0.5, 4)
        move = (slope / precision).clip(-1, 1)
        self.mean += self.sd * move
        self.sd /= np.sqrt(precision)
        return math.sqrt(move @ move / max(len(move), 1))


class _CommonProblem(Problem):
    def __init__(self, density: _MeanField, whitening: Standardisation) -> None:
        super().__init__(density.model)
        self.density, self._whitening = density, whitening

    @property
    def preconditioner(self) -> Preconditioner:
        return Preconditioner.linear(self._whitening.centre, self._whitening.root)


def fit(problem: MultilevelProblem, options: MeanFieldOptions, seed: int) -> Answer:
    is_textbook = options.coordinates == "model"
    whitening = problem.whitening.unstretched() if is_textbook else problem.whitening
    return _fit(problem, whitening, advi.fit, options, seed)


def fit_full_rank(problem: MultilevelProblem, options: AdviOptions, seed: int) -> Answer:
    return _fit(problem, problem.whitening.unstretched(), advi.fit_full_rank, options, seed)


def _fit(
    problem: MultilevelProblem,
    whitening: Standardisation,
    fit_common: Callable[[Problem, Any, int], Answer],
    options: AdviOptions,
    seed: int,
) -> Answer:
    density = _MeanField(problem, whitening)
    count = problem.affordable(512, least=64, budget=2e8) // 2
    half = random_stream(seed, "advi effects").standard_normal((count, len(whitening.centre)))
    common: Any = NormalApproximation(whitening.centre, whitening.root)
    answer = None
    for _ in range(_MOST_TURNS):
        points = common.at(np.vstack([half, -half]))
        remaining = max(density.improve(points) for _ in range(_STEPS_A_TURN))
        if answer and remaining < _SETTLED:
            break
        answer = fit_common(_CommonProblem(density, whitening), options, seed)
        common = answer.estimate
    assert answer is not None
    checks = answer.checks
    if remaining > (checks[0].value or 0):
        checks = (advi.convergence(remaining, 0, options.steps),)
    draws = simulate(problem.model, whitening, common, seed, (density.mean, density.sd))
    return replace(answer, estimate=draws, checks=checks)
