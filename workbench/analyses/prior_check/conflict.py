"""Conflict between a prior and the data (Evans and Moshonov, 2006).

Each parameter's estimate from the data alone is placed in its prior predictive distribution: the
prior, blurred by the estimate's own sampling error.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from workbench.analyses.parameters import central_value, marginal_priors
from workbench.analyses.prior_check.data_alone import (
    LARGEST_SHAPE,
    MIDDLE,
    ONE_SD,
    SCORES,
    DataAlone,
    Regression,
    data_alone,
)
from workbench.analyses.prior_check.likelihood_peak import interval_ends
from workbench.arrays import Array
from workbench.fits.fit import Fit
from workbench.formatting import first_few, format_value, significant
from workbench.model.glm import Glm, as_glm
from workbench.model.model import Model
from workbench.model.variables import Parameter
from workbench.priors.prior import NormalInverseWishart, Prior
from workbench.reference import linear
from workbench.reference.density import draw_prior
from workbench.verdicts import BEST_TO_WORST, Check, Verdict
from workbench.verify.analysis import Analysis

# The chance that data simulated from the priors are flagged, over all the parameters together.
FALSE_WARNING, _FALSE_FAILURE = 0.005, 1e-6
_HARMLESS_SHIFT, _HARMFUL_SHIFT, _SHRINKAGE_SHIFT = 0.5, 2.0, 6.0
_NOISE_STRIDE = 6
_MOST_NAMED = 4
_JOINT_DRAWS, _JOINT_MARGIN = 300, 1.5
_WEIGHTS = special.softmax(-(SCORES**2) / 2)


@dataclass(frozen=True)
class ConflictTest:
    parameter: Parameter
    is_centred: bool  # the prior is on the prediction at the predictors' means
    prior: Prior  # of this parameter alone
    estimate: float
    error: float
    least: float | None  # a 97.5% lower limit, where the rows set no upper one
    fitted: float | None  # with the priors
    probability: float  # two-sided, of an estimate so far out
    exists: bool  # whether the data alone have an estimate, or `estimate` only stands in for one

    @property
    def title(self) -> str:
        return self.parameter.name + " at the predictors' means" * self.is_centred

    @property
    def prior_text(self) -> str:
        rounded = {name: significant(value, 5) for name, value in self.prior.arguments.items()}
        return str(self.parameter.penalty or replace(self.prior, arguments=rounded))

    @property
    def in_words(self) -> str | None:
        """What the data alone give, if that is not a number."""
        if not self.exists:
            return "no finite estimate"
        return None if self.least is None else f"at least {self.least:.3g}"

    @property
    def shift(self) -> float:
        """How far the posterior lies from the data's own estimate, in its standard errors."""
        if self.fitted is None or self.least is not None:
            return math.nan
        return abs(self.fitted - self.estimate) / self.error

    def verdict(self, tests: int) -> Verdict:
        if self.probability >= FALSE_WARNING / tests:
            return "pass"
        is_gross = self.probability < _FALSE_FAILURE / tests
        # A shrinkage prior expects its few large coefficients to lie far out in its tails.
        if self.parameter.penalty:
            return "pass"  # `_joint_check` catches one that removes most of the signal
        if self.prior.kind.kinked and self.shift <= _SHRINKAGE_SHIFT:
            return "pass"
        if is_gross:
            return "fail" if self.shift > _HARMFUL_SHIFT else "warn"
        return "pass" if self.shift < _HARMLESS_SHIFT else "warn"


def check_conflict(
    analysis: Analysis, fit: Fit | None, rng: np.random.Generator
) -> tuple[list[ConflictTest], Check]:
    """Each parameter's test, and the verdict on them all. `fit` is one that used the priors."""
    model = analysis.model
    if learned := model.names_of("hyperparameter"):
        message = f"The priors were not set against the data alone, as they depend on {learned[0]}."
        return [], Check("prior_conflict", "unchecked", None, None, message)
    if isinstance(glm := as_glm(model), str):
        tests = list(_each_by_itself(model, interval_ends(analysis, rng), fit))
        return tests, _separate_check(model, worst_first(tests))
    alone, fitted = data_alone(glm), None
    if fit is not None and fit.parameters:
        fitted = np.array([central_value(fit.parameters[name]) for name in glm.names])
    tests = compare(glm, alone, fitted)
    check = _separate_check(glm, worst_first(tests))
    if check.verdict == "pass" and alone.regression and fitted is not None:
        check = _joint_check(glm, alone.regression, fitted, rng) or check
    return tests, check


def _each_by_itself(
    model: Model, alone: dict[str, Array], fit: Fit | None
) -> Iterator[ConflictTest]:
    priors, sigma = marginal_priors(model), None
    for name, power in (("sigma", 1), ("sigma2", 0.5)):
        sigma = alone[name][[MIDDLE], None] ** power if name in alone else sigma
    for name, ends in alone.items():
        prior = priors.get(name)
        if prior is None or not prior.kind.proper:
            continue
        if sigma is None and prior.noise_power:
            continue
        value = central_value(fit.parameters[name]) if fit and fit.parameters else None
        error = float(ends[MIDDLE + ONE_SD] - ends[MIDDLE - ONE_SD]) / 2
        numbers = float(ends[MIDDLE]), error, None, value, _probability(prior, ends[None], sigma)
        yield ConflictTest(model.parameters[model.names.index(name)], False, prior, *numbers, True)


def worst_first(tests: list[ConflictTest]) -> list[ConflictTest]:
    return sorted(tests, key=lambda t: (-BEST_TO_WORST.index(t.verdict(len(tests))), t.probability))


def compare(model: Glm, alone: DataAlone, fitted: Array | None) -> list[ConflictTest]:
    """One for each parameter that has a proper prior and an estimate. `fitted` is a theta."""
    tests = []
    for j, prior, ends, sigma in _cases(model, alone):
        if not prior.kind.proper:
            continue
        central = ends[len(ends) // 2]
        estimate, error = central[MIDDLE], (central[MIDDLE + ONE_SD] - central[MIDDLE - ONE_SD]) / 2
        value = None if fitted is None else float(fitted[j])
        is_centred = j == 0 and model.centre is not None
        if fitted is not None and is_centred:
            value = float(fitted[: model.coefficient_count] @ model.centre)
        probability = _probability(prior, ends, sigma)
        least = None
        if j >= model.coefficient_count and model.names[j] in alone.limiting:
            if central[MIDDLE + 2 * ONE_SD] > LARGEST_SHAPE / 2:
                least, error = float(central[MIDDLE - 2 * ONE_SD]), math.inf
            # A large shape only says that the family is near its Gaussian or Poisson limit.
            if model.parameters[j].is_default and prior.cdf(estimate) > 0.5:
                continue
        if math.isfinite(probability) and error > 0:
            numbers = float(estimate), float(error), least, value, probability
            exists = alone.exists or j >= model.coefficient_count
            tests.append(ConflictTest(model.parameters[j], is_centred, prior, *numbers, exists))
    return tests


def _cases(model: Glm, alone: DataAlone) -> Iterator[tuple[int, Prior, Array, Array | None]]:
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
        errors, priors = np.linalg.norm(inverse, axis=1), marginal_priors(model)
        for j, name in enumerate(model.names_of("coefficient")):
            ends = estimates[j] + errors[j] * noise * SCORES
            ends = model.family.link.invert(ends) if model.direct else ends
            yield j, priors[name], ends, noise
    for name, ends in alone.scalars.items():
        j = model.names.index(name)
        if own := model.parameters[j].prior:
            yield j, own, ends[None], None


def _multivariate_cases(
    model: Glm, joint: NormalInverseWishart, alone: DataAlone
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


def _separate_check(model: Model, ranked: list[ConflictTest]) -> Check:
    count = len(ranked)
    if not count:
        message = (
            "No prior could be set against the data. That takes a proper prior, and rows that "
            "give an estimate without it."
        )
        return Check("prior_conflict", "unchecked", None, None, message)
    first, threshold = ranked[0], FALSE_WARNING / count
    if (verdict := first.verdict(count)) == "pass":
        message = "No prior conflicts with the data."
        if first.probability < threshold:
            message = (
                f"The data put {first.title} far out in its prior's tail, but the prior moves it "
                "little, or no more than is usual for shrinkage."
            )
        return Check("prior_conflict", verdict, first.probability, threshold, message)
    estimate, error = significant(first.estimate, 4), significant(first.error, 2)
    alone = first.in_words or f"{format_value(estimate)} ± {format_value(error)}"
    message = (
        f"The prior of {first.title}, {first.prior_text}, conflicts with the data, which alone "
        f"give {alone}."
    )
    if first.fitted is not None:
        message += f" With the priors it is {format_value(significant(first.fitted, 4))}."
    message += f" {_remedy(model, first.parameter)}"
    if others := [test.parameter.name for test in ranked[1:] if test.verdict(count) != "pass"]:
        message += f" Also in conflict: {first_few(others, _MOST_NAMED)}."
    return Check("prior_conflict", verdict, first.probability, threshold, message)


def _remedy(model: Model, parameter: Parameter) -> str:
    if parameter.is_default:
        return "This is the default prior: write a wider one."
    if model.family.multivariate:
        return "Check the units, then change mu_cov or leave it out for the default."
    if parameter.prior is None:
        return "The new rows disagree with the earlier run's: check that they belong together."
    return "Check the units, then widen the prior or leave it out for the default."


def _joint_check(
    model: Glm, regression: Regression, fitted: Array, rng: np.random.Generator
) -> Check | None:
    """A warning if the predictors' combined effect is more than the priors allow.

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
    if not excess > _JOINT_MARGIN:
        return None
    remedy = "Widen those priors, or leave them out for the defaults."
    if penalty := next((p.penalty for p in slopes if p.penalty), None):
        remedy = f"Unless that much shrinkage is meant, use {penalty.kind}(auto)."
    message = (
        f"The priors of {first_few([p.name for p in slopes], _MOST_NAMED)} conflict with the "
        f"data: the predictors' combined effect is {excess:.3g} times the largest simulated from "
        f"them, and the fit keeps less than half of it. {remedy}"
    )
    return Check("prior_conflict", "warn", excess, 1.0, message)
