"""Hold draws of a user's own PyMC model against the importance reference on its log density."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.checks import joint
from workbench.cores import available_cores
from workbench.errors import NoAnswerError, WorkbenchError
from workbench.fits.estimates import Draws
from workbench.fits.fit import Answer, Fit, Reference
from workbench.fits.marginals import Marginal, Sampled
from workbench.fits.summary import summarise_marginals
from workbench.inference.methods import nuts
from workbench.inference.pymc_engine import pymc_settings
from workbench.inference.pymc_engine.foreign import ForeignModel
from workbench.model.variables import Variable
from workbench.reference import importance
from workbench.reference.peaks import MOST_PARAMETERS
from workbench.reference.peaks.search import start_among
from workbench.reference.peaks.unstructured import search_from
from workbench.spec.methods import ImportanceOptions
from workbench.verify import judges
from workbench.verify.importance import answer_of

_PRIOR_POINTS, _HINT_DRAWS, _MOST_HINTS = 150, 300, 8
_FEWEST_DRAWS = 10


@dataclass(frozen=True)
class Audit:
    variables: tuple[Variable, ...]
    reference: Reference
    fits: dict[str, Fit]
    marginals: dict[str, dict[str, Marginal]]  # by method, then by parameter
    interval: float
    was_fitted: bool  # here, and not by the user


def audit(model: Any, trace: Any, *, seed: int, interval: float) -> Audit:
    with pymc_settings():
        foreign, start = ForeignModel(model), time.perf_counter()
        given = _given(foreign, trace) if trace is not None else _fitted(foreign, seed)
        assert isinstance(given.estimate, Draws)
        answers, seconds = {"nuts": given}, {"nuts": time.perf_counter() - start}
        try:
            answers = {"importance": _importance(foreign, given.estimate.theta, seed)} | answers
        except NoAnswerError as error:
            reference = Reference("none", str(error))
        seconds["importance"] = time.perf_counter() - start - seconds["nuts"]
    names = [parameter.name for variable in foreign.variables for parameter in variable.parameters]
    theta = {name: a.estimate.theta for name, a in answers.items() if isinstance(a.estimate, Draws)}
    # An entry such as a correlation matrix's diagonal is no parameter.
    every = np.vstack([values.reshape(-1, len(names)) for values in theta.values()])
    varies = np.flatnonzero(np.ptp(every, axis=0) > 1e-14 * np.abs(every).max(axis=0))
    fits, marginals, standard = {}, {}, None
    for method, answer in answers.items():
        own: dict[str, Marginal] = {names[j]: Sampled(theta[method][..., j]) for j in varies}
        fit = Fit(method, parameters=summarise_marginals(own, interval), **vars(answer))
        fit = judges.draws(fit, list(own), theta[method][..., varies], standard, interval)
        if method == "nuts":
            further = judges.without_reference(standard, reference)
            if standard and standard.peaks == 1:  # with more, the moments are already checked
                size = min(numbers["ess_tail"] for numbers in fit.parameters.values())
                further += joint.moments(own, size, standard, interval)
            if standard and len(varies) > 1:
                values, true = (theta[each][..., varies] for each in (method, "importance"))
                further += (joint.dependence(values, true, standard, interval),)
            fit = replace(fit, checks=fit.checks + further)
        elif fit.verdict != "pass":
            reference = Reference("none", judges.shortfall(fit))
            continue
        else:
            standard, reference = judges.as_standard(fit, own), judges.as_reference(fit)
        fits[method], marginals[method] = replace(fit, seconds=seconds[method]), own
    return Audit(foreign.variables, reference, fits, marginals, interval, trace is None)


def _fitted(foreign: ForeignModel, seed: int) -> Answer:
    for target in nuts.TARGETS[:2]:
        trace = foreign.sample(target, nuts.sampler_seed(seed), available_cores())
        if not trace["sample_stats"]["diverging"].any():
            break
    return replace(_given(foreign, trace), details={"target_accept": target})


def _given(foreign: ForeignModel, trace: Any) -> Answer:
    if not hasattr(trace, "keys"):
        raise WorkbenchError(
            f"audit: the trace is a {type(trace).__name__}. Give what pm.sample returns, or a dict "
            "from each variable's name to its draws, with the chains along the first axis."
        )
    theta = foreign.theta_of(trace.get("posterior", trace))
    if not len(theta) or theta.shape[1] < _FEWEST_DRAWS:
        raise WorkbenchError(
            f"audit: the trace has {len(theta)} chains of {theta.shape[1]} draws, and each needs "
            f"at least {_FEWEST_DRAWS}. The chains come first, then the draws."
        )
    statistics = nuts.statistics_of(trace["sample_stats"]) if "sample_stats" in trace else {}
    if any(values.shape != theta.shape[:2] for values in statistics.values()):
        statistics = {}  # the draws were cut or thinned without them
    return Answer(Draws(theta, statistics), engine="pymc")


def _importance(foreign: ForeignModel, chains: Array, seed: int) -> Answer:
    if foreign.size > MOST_PARAMETERS:
        raise NoAnswerError(
            f"Importance sampling takes up to {MOST_PARAMETERS} parameters, and this model has "
            f"{foreign.size:,}."
        )
    rng, step = random_stream(seed, "importance reference"), max(chains.shape[1] // _HINT_DRAWS, 1)
    # The chains only add starts, so that no peak of theirs is missed. They shape no weight.
    hints = (start_among(foreign.unconstrain(chain[::step])) for chain in chains[:_MOST_HINTS])
    gradient = foreign.gradient if foreign.has_gradient else None
    with importance.declining():
        starts = foreign.prior_points(_PRIOR_POINTS, rng)
        search = search_from(foreign.log_density, gradient, foreign.initial, starts, hints, rng)
        draws = ImportanceOptions().draws
        found = importance.sample_from(search, foreign.log_density, draws, foreign.cost, rng)
    return answer_of(replace(found, theta=foreign.constrain(found.theta)), foreign.is_normalised)
