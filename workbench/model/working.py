"""Simpler forms of a model's likelihood: with its offsets absorbed, or as least squares."""

from dataclasses import replace

import numpy as np

from workbench.arrays import Array
from workbench.model.family import Family
from workbench.model.links import IDENTITY
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.model.terms import Predictor
from workbench.model.terms.offset import Offset, total_offset


def without_offsets(model: Model) -> Model:
    """The same density of theta, with the offsets in the response or the exposure if they can be.

    It is for fitting only: it would predict without them.
    """
    mean, rows = model.mean, model.rows
    kept = tuple(term for term in mean.terms if not isinstance(term, Offset))
    if len(kept) == len(mean.terms) or mean.link is not model.family.link or model.groups:
        return model
    offset = np.asarray(total_offset(mean, rows.encoded))
    if (found := model.family.without_offset(rows.response, rows.size, offset)) is None:
        return model
    rows = replace(rows, response=found[0], size=found[1])
    return replace(model, mean=replace(mean, terms=kept), rows=rows)


def working_response(family: Family, mean: Predictor, rows: Rows) -> tuple[Array, Array] | None:
    """The family's, on the scale of the mean's link and less its offsets. None for y itself."""
    y, link = rows.response, mean.link
    working = family.working_response(y, rows.size)
    if link.is_clipped:  # level, as a slope could take some row out of range
        level = link.apply((y.sum() + 0.5 * family.discrete) / (rows.size.sum() + family.discrete))
        ends = link.to(family.link, level * (1 + np.array([-1e-9, 1e-9])))
        weights = (family.working_response(link.invert(level) * rows.size, rows.size) or (y,))[-1]
        working = np.full(len(y), level), weights * (np.diff(ends) / (2e-9 * level)) ** 2
    elif link is not family.link and link is not IDENTITY:
        if working is None:  # Normal noise around an exponential
            positive = np.maximum(y, 0.01 * np.abs(y).mean())
            working = np.log(positive), positive**2
        else:
            working = link.apply(family.link.invert(np.clip(working[0], -30, 30))), working[1]
    if not np.any(offset := total_offset(mean, rows.encoded)):
        return working
    values, weights = working or (y, np.ones(len(y)))
    return values - offset, weights
