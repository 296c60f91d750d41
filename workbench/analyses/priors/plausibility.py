"""Do the priors imply data of a believable size?"""

import math
from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.model.assign_priors import DEFAULT_WIDTH
from workbench.model.family import ResponseScale
from workbench.model.links import IDENTITY, LOGIT
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.reference.density import draw_prior
from workbench.verdicts import Check

_DRAWS, _MOST_ROWS = 300, 200
_MOST_VALUES = 300_000  # draws × parameters
_LEAST_DRAWS = 40
_ABSURD_FACTOR = 100.0
_WIDER_THAN_DEFAULT = 3.0
_ONE_SD = 0.68


@dataclass(frozen=True)
class Simulation:
    rows: Rows
    theta: Array
    responses: Array  # (draw, row, response)


def simulate(model: Model, rng: np.random.Generator) -> Simulation:
    rows = model.rows.sample(_MOST_ROWS, rng)
    draws = max(min(_DRAWS, _MOST_VALUES // len(model.names)), _LEAST_DRAWS)
    theta = draw_prior(model, draws, rng)
    if model.family.multivariate:
        # Each response by itself: a vague prior's covariances are too near singular to factorise.
        mean, variance = model.predict(model.named(theta), rows).moments()
        return Simulation(rows, theta, mean + np.sqrt(variance) * rng.standard_normal(mean.shape))
    responses = np.full((draws, len(rows)), np.inf)
    usable = np.isfinite(theta).all(axis=1) & (theta[:, model.coefficient_count :] > 0).all(axis=1)
    responses[usable] = model.predict(model.named(theta[usable]), rows).simulate(rng)
    return Simulation(rows, theta, responses[..., None])


def _sizes(values: Array) -> Array:
    """Absolute values, in which what overflowed counts as the largest float."""
    return np.nan_to_num(np.abs(values), nan=np.finfo(float).max)


def judge(model: Model, simulation: Simulation) -> Check:
    """The value is the factor by which a typical simulated row is out."""
    rows, link = simulation.rows, model.family.link
    if link is IDENTITY:
        observed = model.rows.response.reshape(len(model.rows), -1)
        sizes = np.maximum(np.sqrt(np.mean(observed**2, axis=0)), model.known.get("sigma", 0.0))
        gaps = np.quantile(_sizes(simulation.responses), 0.5, axis=(0, 1), method="lower")
        factor = float(np.max(gaps / np.where(sizes > 0, sizes, np.inf)))
        scale = ResponseScale(0.0, float(sizes[0]))
    else:
        rate = (model.rows.response.sum() + 0.5) / (model.rows.size.sum() + (link is LOGIT))
        scale = ResponseScale(float(link.apply(rate)), 1.0)
        gaps = _sizes(model.linear_predictor(simulation.theta, rows.design) - scale.centre)
        factor = float(np.exp(np.quantile(gaps, 0.5, method="lower")))
    advice = _advice(model, simulation, scale) if factor > _ABSURD_FACTOR else None
    if advice is None:
        message = "Data simulated from the priors are of a believable size."
        if factor > _ABSURD_FACTOR:
            message = (
                "Data simulated from the priors range widely, but no written prior is much wider "
                "than its default."
            )
        return Check("prior_predictive", "pass", factor, _ABSURD_FACTOR, message)
    times = f"{float(f'{factor:.2g}'):,.0f}" if factor < 1e9 else "over a billion"
    what = {
        "identity": f"a typical simulated value is {times} times the size of those observed",
        "logit": f"a typical row's odds differ from those observed by a factor of {times}",
    }.get(link.name, f"a typical row's rate differs from that observed by a factor of {times}")
    message = f"The priors imply absurd data: {what}. {advice}"
    return Check("prior_predictive", "warn", factor, _ABSURD_FACTOR, message)


def _advice(model: Model, simulation: Simulation, scale: ResponseScale) -> str | None:
    """What to do about the written prior that is most to blame, if one is."""
    if model.family.multivariate:
        advice = "Raise kappa or nu in mu_cov, or put psi on the data's scale."
        return None if model.parameters[0].is_default else advice
    theta, width = simulation.theta.copy(), model.coefficient_count
    if model.direct:
        theta[:, 0] = model.family.link.apply(theta[:, 0])
    if model.encoding.has_intercept:
        theta[:, 0] -= scale.centre
    design = simulation.rows.design
    if model.centre is not None:
        design = design - model.centre
    reach = np.quantile(_sizes(theta), _ONE_SD, axis=0, method="lower")
    effects = reach[:width] * np.sqrt(np.mean(design**2, axis=0))
    blame = dict(enumerate(effects / scale.spread))
    for j, name in enumerate(model.names[width:], width):
        if name in ("sigma", "sigma2"):
            blame[j] = (math.sqrt(reach[j]) if name == "sigma2" else reach[j]) / scale.spread
            if blame[j] > _ABSURD_FACTOR:
                blame[j] = math.inf  # it also widens every prior that is scaled by it
    # A weak penalty, or an earlier run's posterior, was never meant as a belief about the data.
    written = [
        j
        for j in blame
        if (p := model.parameters[j]).prior is not None and not (p.is_default or p.penalty)
    ]
    j = max(written, key=lambda j: (blame[j], j), default=-1)
    if j < 0 or blame[j] < _WIDER_THAN_DEFAULT * DEFAULT_WIDTH:
        return None
    parameter = model.parameters[j]
    advice = (
        f"The main cause is {parameter.name} ~ {parameter.prior}. Put it on the data's scale, or "
        "leave it out for the default."
    )
    if j < width and abs(design[:, j].mean()) > 3 * design[:, j].std() > 0:
        advice += " The predictor is far from 0, so center() it too."
    return advice
