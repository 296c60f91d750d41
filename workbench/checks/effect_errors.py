"""A fit's group effects, with Monte Carlo errors from batch means."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.arrays import Array
from workbench.fits.estimates import Draws, Estimate
from workbench.model.model import Model
from workbench.model.terms.group import Group

BATCHES = 40


@dataclass(frozen=True)
class ColumnEffects:
    """The effects on one column by one factor. The levels are the last axis."""

    term: Group
    column: str
    summary: Array  # mean, sd, lower and upper
    # What each batch of draws makes of the mean, in sds, and of the log sd, less what they all do.
    # The shape is (2, chains, batches, levels). An exact answer has two batches of zeros.
    batches: Array
    draws: int

    def name(self, level: int | None) -> str:
        factor = self.term.factor_name
        if level is None:
            return f"the {self.column} effects of {factor} as a whole"
        return f"the {self.column} effect of {factor} = {self.term.levels[level]}"

    @property
    def batch_count(self) -> int:
        return self.batches.shape[1] * self.batches.shape[2]

    @cached_property
    def variances(self) -> Array:
        """Of each level's mean and log sd, as estimates."""
        return self.batches.var(axis=(1, 2), ddof=1) / self.batch_count

    def variance_of(self, moment: int, weights: Array) -> float:
        """Of a weighted sum over the levels, however their errors are correlated."""
        return float(np.var(self.batches[moment] @ weights, ddof=1) / self.batch_count)


def column_effects(
    model: Model, estimate: Estimate | None, summaries: dict[str, Array]
) -> tuple[ColumnEffects, ...]:
    """`summaries` are as in `Fit.group_effects`."""
    found = []
    for term in model.groups if summaries else ():
        batches, draws = np.zeros((2, 1, 2, *term.latent.shape)), 0
        if isinstance(estimate, Draws):
            batches, draws = _batches(model, term, estimate.whole), len(estimate.flat)
        for c, column in enumerate(term.columns):
            summary = summaries[term.factor_name][..., c]
            found.append(ColumnEffects(term, column, summary, batches[..., c], draws))
    return tuple(found)


def _batches(model: Model, term: Group, theta: Array) -> Array:
    each = min(2 * max(BATCHES // 2 // len(theta), 1), max(theta.shape[1], 2))
    parts = (term.effects(model.named(part)) for part in np.array_split(theta, each, axis=1))
    means, variances = np.stack([(x.mean(axis=1), x.var(axis=1)) for x in parts], axis=2)
    means -= means.mean(axis=(0, 1))
    variances += means**2
    with np.errstate(all="ignore"):
        whole = variances.mean(axis=(0, 1))
        return np.stack([means / np.sqrt(whole), (variances / whole - 1) / 2])
