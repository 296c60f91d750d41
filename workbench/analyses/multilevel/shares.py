"""The share of each grouping factor in the variance that the predictors leave.

It is on the link's scale. A factor's variance is that of its whole term, slopes included, averaged
over the rows (Johnson, 2014). The noise is carried to that scale by the delta method (Nakagawa et
al., 2017), as one over the rows' mean precision. That is sigma² for a Gaussian, and with known
errors it is close to the typical variance behind Higgins and Thompson's I².
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.fits.estimates import summarise_effects
from workbench.fits.summary import interval_ends
from workbench.model.model import Model
from workbench.model.terms.group import Group

_MOST_CELLS = 2_000_000  # draws × rows, for the noise
_STEP = 1e-4


@dataclass(frozen=True)
class VarianceShares:
    """Each as in results.json: a mean, an sd and an interval, or one estimate."""

    groups: dict[str, dict[str, float]]
    noise: dict[str, float]


def variance_shares(
    model: Model, terms: Sequence[Group], theta: Array, interval: float, rng: np.random.Generator
) -> VarianceShares:
    values, rows = model.named(theta), model.rows.sample(_MOST_CELLS // len(theta), rng)
    total = model.mean.evaluate(values, rows.encoded)
    step = _STEP * (model.mean.link.unit(total) + _STEP * np.abs(total))
    low, high = (model.predict(values, rows, total + h).moments()[0] for h in (-step, step))
    precision = ((high - low) / (2 * step)) ** 2 / model.predict(values, rows, total).moments()[1]
    # A row of no trials, or of infinite variance, has none.
    precision = np.nan_to_num(precision, posinf=0).mean(axis=1)
    ratios = []
    for term in terms:
        design = model.rows.encoded[term.name][:, 1 : 1 + term.mean_width]
        root = term.factor(values)[:, : term.mean_width]
        squares = design.T @ design / len(design)
        ratios.append(precision * np.einsum("dik,ij,djk->d", root, squares, root))
    shares = np.column_stack([*ratios, np.ones(len(theta))])
    shares /= shares.sum(axis=1, keepdims=True)
    is_point = len(theta) == 1
    keys = ("estimate",) if is_point else ("mean", "sd", "lower", "upper")
    numbers = shares if is_point else summarise_effects(shares, interval_ends(interval))
    *groups, noise = (dict(zip(keys, column, strict=True)) for column in numbers.T.tolist())
    return VarianceShares(dict(zip((t.factor_name for t in terms), groups, strict=True)), noise)
