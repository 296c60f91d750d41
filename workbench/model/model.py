"""The resolved model.

`theta` always means the free parameters on their natural scale, along the last axis, in the
order of `Model.parameters`: the coefficients, then the family's extras.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.data.dataset import DataSummary
from workbench.data.encoding import Encoding
from workbench.model.families import family_named
from workbench.model.family import Family
from workbench.model.rows import Rows, RowStream
from workbench.model.space import BoxSpace, CholeskySpace, Space
from workbench.spec.distributions import NormalInverseWishart, Penalty, Prior, format_number

_BLOCK_CELLS = 500_000  # keeps a block and its copies in cache


@dataclass(frozen=True)
class Parameter:
    name: str
    prior: Prior | None  # None where a joint prior covers it
    is_default: bool = False
    penalty: Penalty | None = None  # what was written, if the prior came from a penalty


@dataclass(frozen=True)
class CoefficientPrior:
    """Coefficients jointly Normal, with density ∝ exp(-‖root (w - mean)‖² / 2 s²).

    It is an earlier run's posterior. `root` is upper triangular; s is sigma ** noise_power.
    """

    mean: Array
    root: Array
    noise_power: int


@dataclass(frozen=True)
class Model:
    family_name: str
    encoding: Encoding
    parameters: tuple[Parameter, ...]
    rows: Rows  # all the rows, or a seeded sample of them where `row_count` is larger
    row_count: int
    data: DataSummary
    known: dict[str, float] = field(default_factory=dict)  # extras given as numbers
    # The one coefficient is the mean or rate itself (`p`, `mu`), not its logit or log.
    direct: bool = False
    # If set, the first parameter's prior is on `centre @ coefficients`, the prediction at the
    # predictors' means. `centre[0]` is 1.
    centre: Array | None = None
    joint_prior: NormalInverseWishart | CoefficientPrior | None = None
    size_column: str | None = None
    warnings: tuple[str, ...] = ()
    stream: RowStream | None = field(default=None, metadata={"saved": False})

    @property
    def family(self) -> Family:
        return family_named(self.family_name)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @property
    def coefficient_count(self) -> int:
        if self.family.multivariate:
            return len(self.encoding.responses)
        return len(self.encoding.columns)

    @property
    def has_variance_prior(self) -> bool:
        return "sigma2" in self.names[self.coefficient_count :]

    @property
    def reported_names(self) -> tuple[str, ...]:
        return self.names + (("sigma",) if self.has_variance_prior else ())

    def reported(self, theta: Array) -> Array:
        """`theta` with the derived parameters of `reported_names` appended."""
        if not self.has_variance_prior:
            return theta
        return np.concatenate([theta, np.sqrt(theta[..., [self.names.index("sigma2")]])], axis=-1)

    def described_priors(self) -> dict[str, str]:
        """Every prior in words, the defaults included, and the values that are known."""
        if isinstance(self.joint_prior, NormalInverseWishart):
            return {"mu_cov": str(self.joint_prior)}
        described = {p.name: str(p.prior or "an earlier run's posterior") for p in self.parameters}
        if self.centre is not None:
            described[self.names[0]] += " at the predictors' means"
        return described | {name: format_number(value) for name, value in self.known.items()}

    @property
    def is_proper(self) -> bool:
        """Whether the prior integrates to one, so that the evidence exists."""
        return all(p.prior is None or p.prior.signature.proper for p in self.parameters)

    @property
    def has_all_rows(self) -> bool:
        return len(self.rows) == self.row_count

    @cached_property
    def space(self) -> Space:
        if self.family.multivariate:
            return CholeskySpace(self.coefficient_count)
        everywhere = (-np.inf, np.inf)
        return BoxSpace(tuple(p.prior.support if p.prior else everywhere for p in self.parameters))

    def reduce[T](self, summarise: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        """Fold a mergeable summary over every row, wherever the rows are kept."""
        if self.stream is not None:
            return self.stream.reduce(summarise, merge)
        if not self.has_all_rows:
            raise ValueError(
                "A saved model that keeps only a sample of its rows cannot be refitted."
            )
        return reduce_rows(self.rows, summarise, merge)

    def linear_predictor(self, theta: Array, design: Array) -> Array:
        """Shape (..., rows), with a further axis of responses for a multivariate family."""
        coefficients = theta[..., : self.coefficient_count]
        if self.family.multivariate:
            return design * coefficients[..., None, :]
        if self.direct:
            with np.errstate(divide="ignore"):
                return self.family.link.apply(coefficients) * design[:, 0]
        return coefficients @ design.T

    def extras(self, theta: Array) -> dict[str, Any]:
        """The family's other parameters by name, shaped to broadcast against the rows."""
        if isinstance(self.space, CholeskySpace):
            return {"cov": self.space.covariance(theta)}
        first = self.coefficient_count
        values: dict[str, Any] = dict(self.known)
        values |= {name: theta[..., [j]] for j, name in enumerate(self.names[first:], first)}
        if "sigma2" in values:
            values["sigma"] = np.sqrt(values.pop("sigma2"))
        return values

    def log_likelihood(self, theta: Array, rows: Rows) -> Array:
        """Shape (..., rows). For references and studies; the backend has its own."""
        eta = self.linear_predictor(theta, rows.design)
        return self.family.log_likelihood(rows.response, eta, rows.size, **self.extras(theta))

    def moments(self, theta: Array, design: Array, size: Array) -> tuple[Array, Array]:
        """The response's mean and variance at each `theta` and row."""
        return self.family.moments(self.linear_predictor(theta, design), size, **self.extras(theta))

    def simulate(self, theta: Array, design: Array, size: Array, rng: np.random.Generator) -> Array:
        """One response for each `theta` and row."""
        eta = self.linear_predictor(theta, design)
        return self.family.simulate(rng, eta, size, **self.extras(theta))


def reduce_rows[T](rows: Rows, summarise: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
    width = rows.design.shape[1]
    step = max(_BLOCK_CELLS // width, 8 * width)
    blocks = (rows.take(slice(start, start + step)) for start in range(0, len(rows), step))
    return reduce(merge, map(summarise, blocks))
