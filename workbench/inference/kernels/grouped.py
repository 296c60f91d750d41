"""The kernel of a GLM that also has group terms, offsets or known standard errors."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.inference.kernels import groups
from workbench.inference.kernels.blocks import padded_length
from workbench.inference.kernels.linear import KernelLikelihood, LinearDensity
from workbench.model.glm import Glm
from workbench.model.model import Model
from workbench.model.terms import Predictor
from workbench.model.terms.offset import Offset

_COST_OF_AN_ENTRY = 6  # of Z, in multiplications


@dataclass(frozen=True)
class GroupedRows:
    """What the rows hold besides the GLM's own columns."""

    codes: list[Array]  # for each group term
    columns: list[Array]  # likewise, each (rows, varying columns)
    offsets: Array
    errors: Array | None = None  # the known sds

    @classmethod
    def of(cls, model: Model) -> "GroupedRows":
        encoded, noise = model.rows.encoded, model.auxiliary.get("sigma")
        offsets = (encoded[term.name] for term in model.mean.terms if isinstance(term, Offset))
        return cls(
            [term.codes(encoded[term.name]) for term in model.groups],
            [encoded[term.name][:, 1:] for term in model.groups],
            sum(offsets, np.zeros(model.row_count)),
            noise.evaluate({}, encoded) if isinstance(noise, Predictor) else None,
        )


# It may stand fewer rows in place of those that it is given.
type ByRow = Callable[[Glm, GroupedRows], tuple[KernelLikelihood, GroupedRows]]


class GroupedDensity(LinearDensity):
    """`glm` is the model's linear part, and `by_row` comes from its family's kernel."""

    def __init__(self, model: Model, glm: Glm, by_row: ByRow) -> None:
        found, rows = by_row(glm, GroupedRows.of(model))
        super().__init__(glm, lambda glm, factor: found, model)
        self._count = model.common_count
        scales = model.names_of("group_scale")
        self._own = len(self._linked) - len(scales)
        self._offsets = np.zeros(padded_length(len(rows.offsets)))
        self._offsets[: len(rows.offsets)] = rows.offsets
        self._groups = [
            (
                groups.entries_of(term, lambda name: self._own + scales.index(name)),
                codes.astype(np.uint32),
                np.ascontiguousarray(columns.T),
                model.spans[term.latent.name],
            )
            for term, codes, columns in zip(model.groups, rows.codes, rows.columns, strict=True)
        ]
        self.cost += _COST_OF_AN_ENTRY * sum(columns.size for columns in rows.columns)

    def __call__(self, u: Array) -> tuple[float, Array]:
        linked, score, work = self._link(u[: self._count])
        totals, own = self._offsets.copy(), self._own
        for entries, codes, columns, span in self._groups:
            groups.add_term(entries, codes, columns, linked, u[span], totals)
        value = self._likelihood(linked[:own], score[:own], totals)
        gradient = np.zeros(len(u))
        if self.target.with_prior:
            z = u[self._count :]
            gradient[self._count :] = -z
            value -= (z @ z + len(z) * math.log(2 * math.pi)) / 2
        for entries, codes, columns, span in self._groups:
            groups.add_term_gradient(
                entries, codes, columns, linked, u[span], totals, score, gradient[span]
            )
        prior, gradient[: self._count] = self._priors(linked, score, work)
        return value + prior, gradient
