"""Each row's score in a multilevel model, where many rows sway their own level's effects."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from workbench.analyses.comparison.integration import Integrated, Integrator
from workbench.analyses.comparison.pointwise import (
    MOST_UNSCREENED_ROWS,
    RowScorer,
    RowScores,
    smoothed,
)
from workbench.arrays import Array, random_stream
from workbench.fits.fit import Fit
from workbench.model.model import Model
from workbench.model.rows import Rows

HARD_K = 0.5  # beyond it the weights have no variance
_INFLUENTIAL = 0.5  # the variance of a row's log likelihood over the posterior
_LEAST_SUPPORT = 0.1  # as a share of the draws
_MOST_HARD_ROWS, _HARDEST = 2000, 50
_LARGEST_LEVEL = 200  # rows. One of so many does not fix their effects.
_FEWEST_DRAWS, _INTEGRATED_CELLS = 500, 250_000
_SCREENED_CELLS = 200_000_000


def scorer_for(model: Model, fit: Fit, rng: np.random.Generator) -> RowScorer:
    return (GroupedScorer if model.groups else RowScorer).of(model, fit, rng)


@dataclass(frozen=True)
class GroupedScorer(RowScorer):
    @cached_property
    def _integrator(self) -> Integrator:
        return Integrator(self.model, random_stream(0, "integrated rows"))

    def score(self, rows: Rows) -> RowScores:
        if self.model.row_count <= MOST_UNSCREENED_ROWS:
            found = self._smooth(rows)
            hardness = found[2] / HARD_K
        else:
            found, influence = self._plain(rows)
            hardness = influence / _INFLUENTIAL
            top = np.argsort(hardness)[-_HARDEST:]
            found[:, top] = self._smooth(rows.take(top))
        return self._mended(rows, found, hardness + self.is_alone(rows), held_out=False)

    def score_held_out(self, rows: Rows) -> RowScores:
        found = self._plain(rows)[0]
        return self._mended(rows, found, _LEAST_SUPPORT * self._screened / found[3], held_out=True)

    @property
    def _screened(self) -> int:
        return min(
            max(_SCREENED_CELLS // self.model.row_count, _FEWEST_DRAWS // 2), len(self.theta)
        )

    def _plain(self, rows: Rows) -> tuple[Array, Array]:
        """The fields of `RowScores` with no smoothing, and each row's influence."""
        found = []
        for block in self._log_likelihoods(self.spaced(self._screened), rows):
            middle = block.mean(axis=0)
            density = np.exp(np.clip(block - middle, -300, 300))
            lpd = special.logsumexp(block, axis=0, b=1 / len(block))
            support = density.sum(axis=0) ** 2 / np.sum(density**2, axis=0)
            elpd = middle - np.log(np.mean(1 / density, axis=0))
            found.append((elpd, lpd, middle * np.nan, support, block.var(axis=0)))
        return np.hstack(found)[:4], np.hstack(found)[4]

    def _sizes(self, rows: Rows) -> Array:
        """For each term and row, how many rows its level has for each of its effects."""
        levels, terms = self._integrator.levels, self.model.groups
        return np.array(
            [levels[t.name].counts[t.codes(rows.encoded[t.name])] / len(t.columns) for t in terms]
        )

    def is_alone(self, rows: Rows) -> Array:
        """Whether a level's effects can follow the row wherever it lies, which k often misses."""
        return (self._sizes(rows).min(axis=0) <= 1) & self.model.has_all_rows

    def draws_for(self, rows: int) -> Array:
        return self.spaced(max(_INTEGRATED_CELLS // max(rows, 1), _FEWEST_DRAWS))

    def integrated(self, theta: Array, row: Rows, *, held_out: bool = False) -> Integrated | None:
        """Of one row, given the others in its smallest level. None if that cannot help."""
        model = self.model
        term = model.groups[int(self._sizes(row).argmin())]
        members = self._integrator.levels[term.name].rows_of(term.codes(row.encoded[term.name])[0])
        if len(members) > _LARGEST_LEVEL or not model.has_all_rows:
            return None
        others = model.rows.take(members)
        left = others.counts - (others.ids == row.ids[0]) * row.counts[0]
        others = (others if row.weights is None else replace(others, weights=left)).take(left > 0)
        found = self._integrator.integrate(
            theta, others.followed_by(row), len(others), len(others) + (not held_out)
        )
        return found if found.is_accurate else None

    def _mended(self, rows: Rows, found: Array, hardness: Array, *, held_out: bool) -> RowScores:
        """Of very many hard rows, the hardest are mended, and a sample stands for the rest."""
        hard = np.argsort(-hardness)[: np.count_nonzero(~(hardness < 1))]
        share = len(rows) / max(self.model.row_count, len(rows))
        rest = random_stream(0, "hard rows").permutation(hard[_HARDEST:])
        sample, others = np.split(rest, [max(math.ceil(_MOST_HARD_ROWS * share), _HARDEST)])
        chosen, score = np.append(hard[:_HARDEST], sample), int(held_out)
        theta, before = self.draws_for(math.ceil(len(chosen) / share)), found[score, sample]
        for j in chosen:
            row = rows.take(slice(j, j + 1))
            if (own := self.integrated(theta, row, held_out=held_out)) is None:
                found[:, j] = self._smooth(row)[:, 0]
            else:
                fields = [1, 3] if held_out else [0, 2]
                found[fields, j] = np.array(smoothed(own.log_density, self.efficiency))[fields]
        if not len(others):
            return RowScores(found[0], found[1], found[2], found[3])
        changes = found[score, sample] - before
        found[score, others] += changes.mean()
        found[2:, others] = np.nan
        variance = len(others) * len(rest) * changes.var(ddof=1) / len(sample)
        return RowScores(found[0], found[1], found[2], found[3], len(others), float(variance))
