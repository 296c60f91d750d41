"""A likelihood that passes over the rows, once for each point or once for many."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.cores import in_threads
from workbench.inference.kernels.linear import KernelLikelihood, LogTerm

_WORTH_SHARING = 100_000  # multiplications in one evaluation
_STRETCH, _POINTS_AT_ONCE = 32, 16  # the first in blocks; together they stay in the cache
_LEAST_TASKS = 8


@dataclass(frozen=True)
class RowPasses:
    row_terms: Callable[[Array, Array, Array, Array], float]  # a kernel's sum over some blocks
    blocks: Array
    width: int  # of the design
    rest: LogTerm  # the part that needs no row

    def likelihood(self, cost_of_a_value: int = 1) -> KernelLikelihood:
        cost = cost_of_a_value * self.blocks.size
        return KernelLikelihood(self._at, cost, self._at_many if cost > _WORTH_SHARING else None)

    def _at(self, linked: Array, score: Array, totals: Array) -> float:
        return self.rest(linked, score) + self.row_terms(self.blocks, linked, score, totals)

    def _at_many(self, linked: Array, scores: Array, with_gradient: bool) -> Array:
        """The points share each stretch of rows, whose predictors are then one matrix product."""
        values = np.array(list(map(self.rest, linked, scores)))
        stretches = np.array_split(self.blocks, -(-len(self.blocks) // _STRETCH))
        parts = min(_LEAST_TASKS // len(stretches), len(linked) // _POINTS_AT_ONCE) or 1
        groups = np.array_split(np.arange(len(linked)), parts)
        tasks = [(stretch, group) for stretch in stretches for group in groups]
        found = in_threads(lambda task: self._pass(task[0], linked[task[1]], with_gradient), tasks)
        for (_, group), (value, score) in zip(tasks, found, strict=True):
            values[group] += value
            scores[group] += score
        return values

    def _pass(self, blocks: Array, linked: Array, with_gradient: bool) -> tuple[Array, Array]:
        width, values, scores = self.width, np.empty(len(linked)), np.zeros(linked.shape)
        design, others = np.hstack([*blocks[:, :width]]), np.ascontiguousarray(blocks[:, width:])
        for start in range(0, len(linked), _POINTS_AT_ONCE):
            some = slice(start, start + _POINTS_AT_ONCE)
            totals = linked[some, :width] @ design
            for i, total in enumerate(totals, start):
                values[i] = self.row_terms(others, linked[i, width:], scores[i, width:], total)
            if with_gradient:
                scores[some, :width] = totals @ design.T
        return values, scores
