"""The prior predictive check: do the priors imply data of a believable size?"""

import math
from dataclasses import dataclass, replace

import numpy as np

from workbench.analyses.replicates import DATA_SETS_SHOWN, Ecdfs, Frequencies, StatisticHistogram
from workbench.arrays import Array
from workbench.data.grouping import MEAN
from workbench.formatting import first_few, format_value, significant
from workbench.model.assign_priors import DEFAULT_WIDTH
from workbench.model.family import NOISE, Family, ResponseScale
from workbench.model.links import IDENTITY, LOG, LOGIT
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.model.terms.group import Group
from workbench.model.terms.linear import Linear
from workbench.model.variables import Variable
from workbench.reference.density import draw_prior
from workbench.verdicts import Check

_DRAWS, _MOST_ROWS = 300, 200
_MOST_VALUES = 300_000  # draws × parameters
_LEAST_DRAWS = 40
_ABSURD_FACTOR = 100.0
_WIDER_THAN_DEFAULT = 3.0
_ONE_SD = 0.68
_MOST_NAMED, _MOST_RESPONSES = 4, 3
_LOWEST_SHOWN = 1e-6  # on a log axis, as a share of the smallest observed value


@dataclass(frozen=True)
class PriorPredictive:
    check: Check
    rows: int
    # By response; for a binary one, of its share of successes. Empty if a prior is improper.
    distributions: dict[str, Ecdfs | Frequencies | StatisticHistogram]
    is_log: bool = False  # the distributions are for a log axis, with 1 added to counts


@dataclass(frozen=True)
class _Simulation:
    rows: Rows
    theta: Array
    responses: Array  # (draw, row, response)


def prior_predictive(model: Model, rng: np.random.Generator) -> PriorPredictive:
    if not model.is_proper:
        improper = [p.name for p in model.parameters if p.prior and not p.prior.kind.proper]
        message = (
            f"The prior of {first_few(improper, _MOST_NAMED)} is improper, so it cannot be "
            "checked: no data can be simulated from it."
        )
        return PriorPredictive(Check("prior_predictive", "unchecked", None, None, message), 0, {})
    simulation, family = _simulate(model, rng), model.family
    observed = simulation.rows.response.reshape(len(simulation.rows), -1)
    if (censoring := simulation.rows.censoring) is not None and not censoring.all():
        observed = observed[censoring == 0]
    is_log = (family.discrete and not family.categories) or family.link is LOG
    distributions = {
        name: _distribution(model, observed[:, j], simulation.responses[..., j], is_log)
        for j, name in enumerate(model.encoding.responses[:_MOST_RESPONSES])
    }
    check = _judge(model, simulation, rng)
    return PriorPredictive(check, len(simulation.rows), distributions, is_log)


def _simulate(model: Model, rng: np.random.Generator) -> _Simulation:
    rows = model.rows.observations(_MOST_ROWS, rng)
    draws = max(min(_DRAWS, _MOST_VALUES // len(model.names)), _LEAST_DRAWS)
    theta = draw_prior(model, draws, rng)
    if model.family.multivariate:
        # Each response by itself: a vague prior's covariances are too near singular to factorise.
        mean, variance = model.predict(model.named(theta), rows).moments()
        return _Simulation(rows, theta, mean + np.sqrt(variance) * rng.standard_normal(mean.shape))
    return _Simulation(rows, theta, _responses(model, theta, rows, rng)[..., None])


def _responses(
    model: Model, theta: Array, rows: Rows, rng: np.random.Generator, eta: float | None = None
) -> Array:
    """Infinite for a draw that overflowed. `eta`, if given, replaces the linear predictor."""
    usable = np.isfinite(theta).all(axis=1)
    for variable in model.auxiliary.values():
        if isinstance(variable, Variable):
            usable &= (theta[:, model.spans[variable.name]] > 0).all(axis=1)
    distribution = model.predict(model.named(theta[usable]), rows)
    if eta is not None:
        distribution = replace(distribution, eta=np.full_like(distribution.eta, eta))
    responses = np.full((len(theta), len(rows)), np.inf)
    responses[usable] = distribution.simulate(rng)
    return responses


def _distribution(
    model: Model, observed: Array, simulated: Array, is_log: bool
) -> Ecdfs | Frequencies | StatisticHistogram:
    if categories := model.data.categories:
        return Frequencies.at(np.arange(len(categories)), observed, simulated)
    if model.family.binary:
        edges = np.linspace(0, 1, min(len(observed) + 1, 20) + 1)
        return StatisticHistogram.over(edges, observed.mean(), simulated.mean(axis=1))
    simulated = np.clip(np.nan_to_num(simulated[:DATA_SETS_SHOWN]), -1e100, 1e100)
    if model.family.discrete:
        observed, simulated = observed + 1, simulated + 1
    low, high = np.quantile(simulated, [0.03, 0.97])
    shown = observed
    if is_log and not model.family.discrete:
        shown = observed[observed > 0] if observed.any() else np.ones(1)
        low = max(low, _LOWEST_SHOWN * shown.min())
    spaced = np.geomspace if is_log else np.linspace
    x = spaced(min(low, shown.min()), max(high, shown.max()), 150)
    return Ecdfs.at(np.union1d(x, np.quantile(shown, np.linspace(0, 1, 30))), observed, simulated)


def _size(values: Array, level: float, axis: int | tuple[int, ...] | None = None) -> Array:
    """A quantile of the absolute values, in which what overflowed counts as the largest float."""
    sizes = np.nan_to_num(np.abs(values), nan=np.finfo(float).max)
    return np.quantile(sizes, level, axis=axis, method="lower")


def _linked(family: Family, y: Array) -> Array:
    """A hurdle's zeros say nothing of the link's scale."""
    return family.link.apply(y[y != 0] if family.extra_zeros and y.any() else y)


def _excess(model: Model, simulation: _Simulation) -> tuple[float, ResponseScale]:
    """The factor by which a typical simulated row is out, and the data's scale on the link's."""
    family, y, size = model.family, model.rows.response, model.rows.size
    if family.link is IDENTITY:
        sizes = np.sqrt(np.mean(y.reshape(len(y), -1) ** 2, axis=0))
        sizes = np.maximum(sizes, model.known.get(NOISE.name, 0.0))
        factors = _size(simulation.responses, 0.5, (0, 1)) / np.where(sizes > 0, sizes, np.inf)
        return float(factors.max()), ResponseScale(0.0, float(sizes[0]))
    if family.categories:
        eta = model.predict(model.named(simulation.theta), simulation.rows).eta
        # An ordinal model's eta is measured from its first cutpoint, which may well lie far out.
        eta = eta - eta.mean(axis=1, keepdims=True) * family.ordered
        return float(np.exp(_size(eta, 0.5))), ResponseScale(0.0, 1.0)
    if family.discrete:
        # A count can be 0, so it is its mean that is judged, against half an event more.
        mean = (y.sum() + 0.5) / (size.sum() + (family.link is LOGIT))
        centre = float(family.link.apply(mean))
        simulated = model.predict(model.named(simulation.theta), simulation.rows).eta
    else:
        centre = float(np.median(_linked(family, y)))
        simulated = _linked(family, simulation.responses)
    y = family.scaling_values(y)
    spread = family.response_scale(y.mean(), y.std(), size.mean(), len(y)).spread or 1.0
    return float(np.exp(_size(simulated - centre, 0.5))), ResponseScale(centre, spread)


def _judge(model: Model, simulation: _Simulation, rng: np.random.Generator) -> Check:
    factor, scale = _excess(model, simulation)
    advice = _advice(model, simulation, scale, rng) if factor > _ABSURD_FACTOR else None
    if advice is None:
        message = "Data simulated from the priors are of a believable size."
        if factor > _ABSURD_FACTOR:
            message = (
                "Data simulated from the priors range widely, but no written prior is much wider "
                "than its default."
            )
        return Check("prior_predictive", "pass", factor, _ABSURD_FACTOR, message)
    times = format_value(significant(factor, 2)) if factor < 1e9 else "over a billion"
    if model.family.link is IDENTITY:
        what = f"a typical simulated value is {times} times the size of those observed"
    elif model.family.link is LOGIT:
        what = f"a typical row's odds differ from those observed by a factor of {times}"
    elif model.family.discrete:
        what = f"a typical row's rate differs from that observed by a factor of {times}"
    else:
        what = f"a typical simulated value differs from those observed by a factor of {times}"
    message = f"The priors imply absurd data: {what}. {advice}"
    return Check("prior_predictive", "warn", factor, _ABSURD_FACTOR, message)


def _advice(
    model: Model, simulation: _Simulation, scale: ResponseScale, rng: np.random.Generator
) -> str | None:
    """What to do about the written prior that is most to blame, if one is."""
    if model.family.multivariate:
        advice = "Raise kappa or nu in mu_cov, or put psi on the data's scale."
        return None if model.parameters[0].is_default else advice
    effects, uncentred = _mean_effects(model, simulation, scale.centre)
    effects |= _noise_effects(model, simulation, scale, rng)
    for variable in reversed(model.parents_first):
        for p in variable.parameters:
            if p.prior and p.prior.has_hyperparameters and p.name in effects:
                for parent in p.prior.parents.values():
                    effects[parent] = max(effects.get(parent, 0.0), effects[p.name])
    # A weak penalty, or an earlier run's posterior, was never meant as a belief about the data.
    written = [
        p
        for p in model.parameters
        if p.name in effects and p.name in model.reported_names and p.prior
        if not (p.is_default or p.penalty)
    ]
    # In a tie the last wins, which is a hyperparameter rather than what it governs.
    worst = max(reversed(written), key=lambda p: effects[p.name], default=None)
    if worst is None or effects[worst.name] < _WIDER_THAN_DEFAULT * DEFAULT_WIDTH * scale.spread:
        return None
    advice = (
        f"The main cause is {worst.name} ~ {worst.prior}. Put it on the data's scale, or leave it "
        "out for the default."
    )
    if worst.name in uncentred:
        advice += " The predictor is far from 0, so center() it too."
    return advice


def _mean_effects(
    model: Model, simulation: _Simulation, centre: float
) -> tuple[dict[str, float], set[str]]:
    """How far each parameter moves the linear predictor, and those whose column is far from 0."""
    values, uncentred = model.named(simulation.theta), set()
    effects: dict[str, float] = {}
    for term in model.mean.terms:
        encoded = simulation.rows.encoded[term.name]
        if isinstance(term, Group):
            own = term.grouping.columns_of(MEAN)
            for sd, column in zip(term.sds[own], encoded[:, 1:].T[own], strict=True):
                effects[sd.name] = float(
                    _size(values[sd.name], _ONE_SD) * np.sqrt(np.mean(column**2))
                )
            continue
        if not isinstance(term, Linear):
            whole = float(_size(term.evaluate(values, encoded), _ONE_SD))
            governed = (v for v in term.variables if v.role != "hyperparameter")
            effects |= {p.name: whole for variable in governed for p in variable.parameters}
            continue
        variable = term.coefficients
        draws = values[variable.name].copy()
        if model.direct:
            draws = model.family.link.apply(draws)
        if term.encoding.has_intercept:
            draws[:, 0] -= centre
        columns = encoded if variable.centre is None else encoded - variable.centre
        sizes = _size(draws, _ONE_SD, 0) * np.sqrt(np.mean(columns**2, axis=0))
        for p, size, column in zip(variable.parameters, sizes, columns.T, strict=True):
            effects[p.name] = float(size)
            if abs(column.mean()) > 3 * column.std() > 0:
                uncentred.add(p.name)
    return effects, uncentred


def _noise_effects(
    model: Model, simulation: _Simulation, scale: ResponseScale, rng: np.random.Generator
) -> dict[str, float]:
    """How far the auxiliary parameters scatter a continuous response, on the link's scale."""
    family, theta = model.family, simulation.theta
    if isinstance(noise := model.auxiliary.get(NOISE.name), Variable):
        size = float(_size(model.named(theta)[NOISE.name], _ONE_SD))
        # A huge sigma also widens every prior that is scaled by it.
        return {noise.name: math.inf if size > _ABSURD_FACTOR * scale.spread else size}
    if family.discrete or NOISE in family.auxiliary:
        return {}
    responses = _responses(model, theta, simulation.rows, rng, eta=scale.centre)
    size = float(_size(_linked(family, responses) - scale.centre, _ONE_SD))
    return dict.fromkeys(model.names_of("auxiliary"), size)
