"""Latent values for the levels of a grouping factor that the model was not fitted on."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.model import Model
from workbench.model.rows import Covariates
from workbench.model.terms.group import Group
from workbench.model.variables import NamedDraws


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
