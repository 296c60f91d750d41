"""How often a link that can overshoot holds a fitted row's mean at the end of its range."""

import numpy as np

from workbench.arrays import random_stream
from workbench.data.grouping import MEAN
from workbench.fits.estimates import affordable_draws
from workbench.verify.analysis import Analysis

_DRAWS, _MOST_CELLS = 400, 4_000_000
_RARE = 0.025


def compute(analysis: Analysis) -> float | None:
    """The posterior probability that some row's is, unless that is small."""
    model, fit = analysis.model, analysis.best
    if not (model.mean.link.is_clipped and fit and fit.estimate):
        return None
    link, rng = model.mean.link, random_stream(analysis.seed, "clipping")
    theta = fit.estimate.draw(model, affordable_draws(model, _DRAWS), rng)
    parts = np.array_split(theta, min(1 + len(theta) * len(model.rows) // _MOST_CELLS, len(theta)))
    means = (link.invert(model.total(MEAN, model.named(part), model.rows)) for part in parts)
    share = float(np.concatenate([np.isin(each, link.domain).any(axis=1) for each in means]).mean())
    return share if share > _RARE else None
