"""Conflict between a prior and the data (Evans and Moshonov, 2006).

Each parameter's estimate from the data alone is placed in its prior predictive distribution: the
prior, blurred by the estimate's own sampling error.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.analyses.priors.data_alone import (
    LARGEST_SHAPE,
    MIDDLE,
    ONE_SD,
    SCORES,
    DataAlone,
    Regression,
)
from workbench.arrays import Array
from workbench.model.links import IDENTITY
from workbench.model.model import Model
from workbench.model.variables import Parameter
from workbench.priors.prior import CoefficientPrior, NormalInverseWishart, Prior
from workbench.reference import linear
from workbench.reference.density import draw_prior
from workbench.verdicts import Verdict

# The chance that data simulated from the priors are flagged, over all the parameters together.
FALSE_WARNING, _FALSE_FAILURE = 0.005, 1e-6
# How far the posterior lies from the data's own estimate, in that estimate's standard errors.
_HARMLESS_PULL, _HARMFUL_PULL, _SHRINKAGE_PULL = 0.5, 2.0, 6.0
_NOISE_STRIDE = 6
_JOINT_DRAWS, _JOINT_MARGIN = 300, 1.5
_WEIGHTS = special.softmax(-(SCORES**2) / 2)


@dataclass(frozen=True)
class Comparison:
    parameter: Parameter
    prior: Prior  # of this parameter alone
    estimate: float
    error: float
    least: float | None  # a 97.5% lower limit, where the rows set no upper one
    fitted: float | None  # with the priors
    probability: float  # two-sided, of an estimate so far out

    @property
    def pull(self) -> float:
        if self.fitted is None or self.least is not None:
            return math.nan
        return abs(self.fitted - self.estimate) / self.error

    def verdict(self, tests: int) -> Verdict:
        if self.probability >= FALSE_WARNING / tests:
            return "pass"
        is_gross = self.probability < _FALSE_FAILURE / tests
        # A shrinkage prior expects its few large coefficients to lie far out in its tails.
        if self.parameter.penalty:
            return "pass"  # `joint_excess` catches one that removes most of the signal
        if self.prior.distribution == "Laplace" and self.pull <= _SHRINKAGE_PULL:
            return "pass"
        if is_gross:
            return "fail" if self.pull > _HARMFUL_PULL else "warn"
        return "pass" if self.pull < _HARMLESS_PULL else "warn"


def compare(model: Model, alone: DataAlone, fitted: Array | None) -> list[Comparison]:
    """One for each parameter that has a proper prior and an estimate. `fitted` is a theta."""
    comparisons = []
    for j, prior, ends, sigma in _cases(model, alone):
        if not prior.kind.proper:
            continue
        central = ends[len(ends) // 2]
        estimate, error = central[MIDDLE], (central[MIDDLE + ONE_SD] - central[MIDDLE - ONE_SD]) / 2
        value = None if fitted is None else float(fitted[j])
        if fitted is not None and j == 0 and model.centre is not None:
            value = float(fitted[: model.coefficient_count] @ model.centre)
        probability = _probability(prior, ends, sigma)
        least = None
        if j >= model.coefficient_count and model.names[j] in _shapes(model):
            if central[MIDDLE + 2 * ONE_SD] > LARGEST_SHAPE / 2:
                least, error = float(central[MIDDLE - 2 * ONE_SD]), math.inf
            # A large shape only says that the family is near its Gaussian or Poisson limit.
            if model.parameters[j].is_default and prior.cdf(estimate) > 0.5:
                continue
        if math.isfinite(probability) and error > 0:
            numbers = float(estimate), float(error), least, value, probability
            comparisons.append(Comparison(model.parameters[j], prior, *numbers))
    return comparisons


def _shapes(model: Model) -> set[str]:
    return {aux.name for aux in model.family.auxiliary} - {"sigma"}


def _cases(model: Model, alone: DataAlone) -> Iterator[tuple[int, Prior, Array, Array | None]]:
    """A parameter's position and prior; its interval ends, a row for each sigma; those sigmas."""
    if isinstance(model.joint_prior, NormalInverseWishart):
        yield from _multivariate_cases(model, model.joint_prior, alone)
        return
    if regression := alone.regression:
        inverse, estimates = linear.invert_triangle(regression.root), regression.coefficients.copy()
        if model.centre is not None:
            inverse[0], estimates[0] = model.centre @ inverse, model.centre @ estimates
        noise = regression.noise[::_NOISE_STRIDE, None]
        if noise[-1, 0] < 1.5 * noise[0, 0]:  # as good as known
            noise = regression.noise[[MIDDLE], None]
        errors = np.linalg.norm(inverse, axis=1)
        for j, prior in enumerate(_coefficient_priors(model)):
            ends = estimates[j] + errors[j] * noise * SCORES
            yield j, prior, (model.family.link if model.direct else IDENTITY).invert(ends), noise
    for name, ends in alone.scalars.items():
        j = model.names.index(name)
        if own := model.parameters[j].prior:
            yield j, own, ends[None], None


def _coefficient_priors(model: Model) -> list[Prior]:
    if isinstance(joint := model.joint_prior, CoefficientPrior):
        sds = np.linalg.norm(linear.invert_triangle(joint.root), axis=1).tolist()
        return [
            Prior("Normal", {"mu": mean, "sigma": sd}).times_noise(joint.noise_power)
            for mean, sd in zip(joint.mean.tolist(), sds, strict=True)
        ]
    return [p.prior for p in model.parameters[: model.coefficient_count] if p.prior]


def _multivariate_cases(
    model: Model, joint: NormalInverseWishart, alone: DataAlone
) -> Iterator[tuple[int, Prior, Array, Array | None]]:
    shape = (joint.nu - len(joint.mu) + 1) / 2
    for j, response in enumerate(model.encoding.responses):
        if (name := f"cov[{response}, {response}]") not in alone.scalars:
            continue
        variance = alone.scalars[name]
        sigma = np.sqrt(variance[::_NOISE_STRIDE, None])
        ends = alone.scalars[model.names[j]] + sigma * SCORES / math.sqrt(model.row_count)
        yield (
            j,
            Prior("Normal", {"mu": joint.mu[j], "sigma": joint.kappa**-0.5}).times_noise(1),
            ends,
            sigma,
        )
        prior = Prior("InverseGamma", {"alpha": shape, "beta": joint.psi[j][j] / 2})
        yield model.names.index(name), prior, variance[None], None


def _probability(prior: Prior, ends: Array, sigma: Array | None) -> float:
    weights = _WEIGHTS[::_NOISE_STRIDE] if len(ends) > 1 else np.ones(1)
    below = float(weights @ prior.cdf(ends, {"sigma": sigma}) @ _WEIGHTS / weights.sum())
    probability = max(2 * min(below, 1 - below), 0.0)
    if probability < FALSE_WARNING and math.isfinite(prior.support[0]):
        # Near a bound that the density does not fall towards, as a tiny sigma is under an
        # Exponential, an estimate is in the tail of the probability but is no surprise.
        middle, (lower, upper) = len(ends) // 2, prior.support
        estimate, bound = ends[middle, MIDDLE], lower if below < 0.5 else upper
        if math.isfinite(bound) and lower <= estimate <= upper:
            points = np.array([estimate, (estimate + bound) / 2])
            here, nearer = prior.log_density(
                points, {} if sigma is None else {"sigma": sigma[middle]}
            )
            if here > -np.inf and nearer >= here:
                return 1.0
    return probability


def joint_excess(
    model: Model, regression: Regression, fitted: Array, rng: np.random.Generator
) -> float | None:
    """The predictors' combined effect over the most that the priors allow, if that is a conflict.

    With correlated predictors no single estimate need be surprising, though their sum is.
    """
    first, width = int(model.encoding.has_intercept), model.coefficient_count
    slopes = model.parameters[first:width]
    if not slopes or any(p.prior and not p.prior.kind.proper for p in slopes):
        return None
    # The intercept comes first, so the rest of the triangle describes centred predictors.
    root, estimates = regression.root[first:, first:], regression.coefficients[first:]
    explained = float(np.linalg.norm(root @ estimates))
    if np.linalg.norm(root @ (estimates - fitted[first:width])) < explained / 2:
        return None
    noise = float(regression.noise[MIDDLE + 3 * ONE_SD])  # generous, as sigma is itself estimated
    intercept = (Parameter("Intercept", Prior("Normal", {"mu": 0.0, "sigma": 1.0})),) * first
    given_noise = model.with_priors(
        parameters=intercept + slopes, known={"sigma": noise}, centre=None
    )
    simulated = draw_prior(given_noise, _JOINT_DRAWS, rng)[:, first:] @ root.T
    simulated += noise * rng.standard_normal(simulated.shape)
    excess = explained / float(np.linalg.norm(simulated, axis=1).max())
    return excess if excess > _JOINT_MARGIN else None
