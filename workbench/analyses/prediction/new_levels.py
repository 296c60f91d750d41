"""Latent values for the levels of a grouping factor that the model was not fitted on."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.data.grouping import MEAN
from workbench.model.links import LOG
from workbench.model.model import Model
from workbench.model.rows import Covariates
from workbench.model.terms.group import Group
from workbench.model.variables import NamedDraws
from workbench.spec.expressions import LOG_UNITS

_POWER_IN_VARIANCE = {"sigma": 2, "alpha": -1}


def has_new_levels(model: Model, rows: Covariates) -> bool:
    return any(np.any(t.codes(rows.encoded[t.name]) >= len(t.levels)) for t in model.groups)


def stratified_levels(model: Model, count: int, rng: np.random.Generator) -> dict[str, Array]:
    """One new level of each term, as (count, 1, columns): evenly spread Normals, shuffled."""
    scores = special.ndtri((np.arange(count) + 0.5) / count)
    scores /= scores.std() or 1
    return {
        term.name: rng.permuted(np.tile(scores[:, None, None], len(term.columns)), axis=0)
        for term in model.groups
    }


def moment_errors(
    model: Model, values: NamedDraws, weights: Array, level: dict[str, Array], rows: Covariates
) -> Array:
    """How far these draws of a new level put the logs of each row's moments.

    Those are its mean, its epistemic and aleatoric sds, and the sd of a logged response itself.
    Under a log link an effect is a log-normal factor, whose moments are known for each draw of its
    sd. A sample seldom reaches them, and its own spread does not show that.
    """

    def error(parameter: str, power: float) -> Array:
        effect = variance = np.zeros((len(weights), len(rows)))
        for term in model.groups:
            own, encoded = term.grouping.columns_of(parameter), rows.encoded[term.name]
            design = encoded[:, 1:][:, own] * (term.codes(encoded) >= len(term.levels))[:, None]
            loadings = power * design @ term.factor(values)[..., own, own]
            effect = effect + np.matvec(loadings, level[term.name][:, 0, own])
            variance = variance + np.sum(loadings**2, axis=-1)
        drawn, known = (special.logsumexp(x, 0, weights[:, None]) for x in (effect, variance / 2))
        return np.abs(drawn - known)

    errors, is_poisson = np.zeros((4, len(rows))), model.family.discrete and not model.auxiliary
    if unit := LOG_UNITS.get(model.encoding.response_transform or ""):
        errors[3] = error(MEAN, 2 * unit) / 2
    if model.mean.link is LOG:
        errors[:2] = error(MEAN, 1), error(MEAN, 2) / 2
        errors[2] = errors[0 if is_poisson else 1] * (model.family.link is LOG)
    for name in model.coupled[1:]:
        if power := _POWER_IN_VARIANCE.get(name):
            errors[2] = np.maximum(errors[2], error(name, power) / 2)
    if model.family.direct_is_linked:  # its mean is an exponential of sigma's square
        errors[0] = np.maximum(errors[0], error("sigma", 2))
    return errors


def with_one_new_level(
    model: Model, values: NamedDraws, rows: Covariates, level: dict[str, Array]
) -> tuple[NamedDraws, Covariates]:
    """For each row's own distribution, where one level can stand for every new one."""
    return _covering(model, values, rows, lambda t, shape: level[t.name].repeat(shape[1], axis=1))


def with_drawn_levels(
    model: Model, values: NamedDraws, rows: Covariates, rng: np.random.Generator
) -> tuple[NamedDraws, Covariates]:
    """For joint draws, where each new level has its own effects, once for all its rows."""
    return _covering(model, values, rows, lambda term, shape: rng.standard_normal(shape))


def _covering(
    model: Model,
    values: NamedDraws,
    rows: Covariates,
    latent_of: Callable[[Group, tuple[int, ...]], Array],
) -> tuple[NamedDraws, Covariates]:
    """The latent values of just these rows' levels, and the rows coded to match."""
    for term in model.groups:
        encoded, latent = rows.encoded[term.name], values[term.latent.name]
        levels, places = np.unique(codes := term.codes(encoded), return_inverse=True)
        if not (count := int(np.sum(levels >= len(term.levels)))):
            continue
        new = latent_of(term, (len(latent), count, len(term.columns)))
        known = latent[:, levels[:-count]].repeat(len(new) // len(latent), axis=0)  # for a point
        values = values | {term.latent.name: np.hstack([known, new])}
        recoded = np.column_stack([np.where(codes < 0, codes, places), encoded[:, 1:]])
        rows = replace(rows, encoded=rows.encoded | {term.name: recoded})
    return values, rows
