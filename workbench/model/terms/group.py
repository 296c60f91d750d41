"""Coefficients that vary by the levels of a grouping factor.

As in lme4 (Bates et al., 2015), a level's effects are `factor @ z`, where the latent `z` is
standard Normal, so the model stays regular at an sd of 0. The correlations are built from partial
correlations on a C-vine, which under an LKJ prior are independent Beta variables stretched to
(-1, 1) (Lewandowski, Kurowicka and Joe, 2009).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.arrays import Array
from workbench.data.evaluation import RawColumns
from workbench.data.grouping import MEAN, Grouping
from workbench.data.training import Input
from workbench.model.terms import Term
from workbench.model.variables import NamedDraws, Variable

if TYPE_CHECKING:
    from scipy.sparse import csr_array

POPULATION = -1  # the code of a row that has no effect of this factor


@dataclass(frozen=True)
class Group(Term):
    """Every term of one grouping factor. An encoded row is its level's code, then its columns.

    The variables are each block's sds and vine entries, all scalars, and last the latent `z`. It
    is listed among the mean's terms, though some blocks may add to other parameters' predictors:
    a level's effects are fitted, integrated out and reported together.
    """

    grouping: Grouping
    # If set, these are taken off the columns, so the sds and correlations that have the priors are
    # those at the columns' means. What is reported is carried back to the formula's own origin.
    centres: Array | None = None

    @property
    def factor_name(self) -> str:
        return self.grouping.name

    @property
    def levels(self) -> tuple[str, ...]:
        return self.grouping.levels

    @property
    def columns(self) -> tuple[str, ...]:
        return self.grouping.columns

    @property
    def mean_width(self) -> int:
        """How many of the first columns add to the mean of a response that has one predictor."""
        return sum(not target.prefix for target in self.grouping.column_targets)

    @property
    def latent(self) -> Variable:
        """With shape (levels, columns)."""
        return self.variables[-1]

    @cached_property
    def sds(self) -> tuple[Variable, ...]:
        """One for each column."""
        entries = zip(self.variables, self.grouping.entries, strict=False)
        return tuple(variable for variable, (i, j) in entries if i == j)

    @cached_property
    def vine(self) -> dict[tuple[int, int], Variable]:
        """For columns i > j, (1 + r) / 2, where r is their correlation given those before j."""
        entries = zip(self.variables, self.grouping.entries, strict=False)
        return {(i, j): variable for variable, (i, j) in entries if i != j}

    @property
    def inputs(self) -> Mapping[str, Input]:
        return self.grouping.inputs

    @property
    def dims(self) -> Mapping[str, tuple[str, ...]]:
        return {f"{self.name}_column": (self.factor_name, *self.columns)}

    def encode(self, columns: RawColumns) -> Array:
        design = self.grouping.design_of(columns)
        design = design if self.centres is None else design - self.centres
        return np.column_stack([self.grouping.codes_of(columns), design])

    def codes(self, encoded: Array) -> Array:
        return encoded[:, 0].astype(np.intp)

    def design(self, encoded: Array) -> "csr_array":
        """Z, whose columns follow the latent variable's entries. For rows of known levels."""
        from scipy.sparse import csr_array

        count, width = len(encoded), len(self.columns)
        places = self.codes(encoded)[:, None] * width + np.arange(width)
        parts = encoded[:, 1:].ravel(), places.ravel(), np.arange(count + 1) * width
        return csr_array(parts, shape=(count, len(self.levels) * width))

    def factor(self, values: NamedDraws) -> Array:
        """The Cholesky factor of a level's covariance, with shape (..., columns, columns)."""
        sds = np.stack([values[sd.name] for sd in self.sds], axis=-1)
        partial = np.zeros((*sds.shape, sds.shape[-1]))
        for (i, j), variable in self.vine.items():
            partial[..., i, j] = 2 * values[variable.name] - 1
        left = np.cumprod(np.sqrt(1 - partial**2), axis=-1)
        before = np.concatenate([np.ones_like(left[..., :1]), left[..., :-1]], axis=-1)
        return sds[..., None] * (partial + np.eye(sds.shape[-1])) * before

    @cached_property
    def uncentring(self) -> Array:
        """The matrix that takes effects on the encoded columns to those on the formula's."""
        matrix = np.eye(len(self.columns))
        if self.centres is not None:
            for span in self.grouping.spans:
                matrix[span[0], span] -= self.centres[span]
        return matrix

    def is_centred(self, column: int) -> bool:
        """Whether it is an intercept whose priors hold at other columns' means."""
        return bool(np.count_nonzero(self.uncentring[column]) > 1)

    def effects(self, values: NamedDraws) -> Array:
        """Each level's departure from the common coefficients, as (..., levels, columns)."""
        return values[self.latent.name] @ (self.uncentring @ self.factor(values)).mT

    @cached_property
    def reported_names(self) -> dict[str, str]:
        names = map(self.grouping.entry_name, self.grouping.entries)
        return {v.name: name for v, name in zip(self.variables, names, strict=False)}

    def reported(self, values: NamedDraws) -> dict[str, Array]:
        root = self.uncentring @ self.factor(values)
        covariance = root @ root.mT
        sds = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
        with np.errstate(invalid="ignore"):  # an sd of 0 leaves its correlations undefined
            correlations = np.clip(covariance / sds[..., None] / sds[..., None, :], -1, 1)
        return {
            variable.name: sds[..., i] if i == j else correlations[..., i, j]
            for variable, (i, j) in zip(self.variables, self.grouping.entries, strict=False)
        }

    def log_vine_jacobian(self, values: NamedDraws) -> Array | float:
        """The log density of the vine's variables, less that of the correlations that they make."""
        total: Array | float = 0.0
        for (i, j), variable in self.vine.items():
            share = values[variable.name]
            power = (self.grouping.block_of(i).stop - 2 - j) / 2
            total = total + np.log(2) + (power * np.log(4 * share * (1 - share)) if power else 0)
        return total

    def evaluate(self, values: NamedDraws, encoded: Array, parameter: str = MEAN) -> Array:
        """For rows of new levels, the latent values must have been lengthened to cover them."""
        own, codes = self.grouping.columns_of(parameter), self.codes(encoded)
        latent, root = values[self.latent.name][..., own], self.factor(values).mT[..., own, own]
        design = encoded[:, 1:][:, own] * (codes != POPULATION)[:, None]
        if len(codes) < latent.shape[-2]:
            effects = latent[..., codes, :] @ root
        else:
            effects = (latent @ root)[..., codes, :]
        return np.einsum("...rc,rc->...r", effects, design)

    def to_pymc(
        self, pt: Any, values: Mapping[str, Any], encoded: Any, parameter: str = MEAN
    ) -> Any:
        latent, codes = values[self.latent.name], encoded[:, 0].astype("int64")
        parts = []
        for i, sd in list(enumerate(self.sds))[self.grouping.columns_of(parameter)]:
            mixed, left = 0.0, 1.0
            for j in (j for row, j in self.vine if row == i):
                partial = 2 * values[self.vine[i, j].name] - 1
                mixed, left = mixed + left * partial * latent[:, j], left * pt.sqrt(1 - partial**2)
            effects = values[sd.name] * (mixed + left * latent[:, i])
            parts.append(effects[codes] * encoded[:, 1 + i])
        return sum(parts[1:], parts[0]) if parts else 0.0
