"""Ordered categories: P(y ≤ k) = F(cutpoint[k] - η), with F logistic or Normal.

Here `eta` has an intercept, which is minus the first cutpoint, and `gaps` lead on to the others.
So the model is fitted like any regression, and the cutpoints cannot cross.
"""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.category_family import CategoryFamily
from workbench.model.links import PROBIT, Link


def _steps(gaps: Array) -> Array:
    """From the first cutpoint to each."""
    return np.cumsum(np.insert(gaps, 0, 0.0, axis=-1), axis=-1)


class Cumulative(CategoryFamily):
    name = "cumulative"
    title = "ordinal"
    equation = "Ordinal({mean}, cutpoints)"
    other_links = (PROBIT,)
    ordered = True
    statistics: ClassVar[tuple[str, ...]] = ("parallel_slopes", "curvature")

    def adapted(self, link: Link, categories: tuple[str, ...]) -> "Cumulative":
        return _PROBIT if link is PROBIT else self

    def working_response(self, y: Array, size: Array) -> tuple[Array, Array]:
        return y - 0.5, np.full(len(y), 0.3)  # as if every gap were 1

    def margins(self, design: Array, y: Array) -> tuple[Array, Array]:
        top, width = int(y.max()), design.shape[1]
        cuts = np.eye(top)[:, 1:]
        below, above = y < top, y > 0
        rows = [
            np.column_stack([-design[below], cuts[y[below].astype(int)]]),
            np.column_stack([design[above], -cuts[y[above].astype(int) - 1]]),
        ]
        return np.vstack(rows), np.pad(np.arange(width), (0, top - 1))

    def _log_between(self, lower: Array, upper: Array) -> Array:
        log_cdf = special.log_ndtr if self.link is PROBIT else special.log_expit
        # F is symmetric, and its lower tail keeps its digits.
        low, high = np.minimum(lower, -upper), np.minimum(upper, -lower)
        with np.errstate(divide="ignore", invalid="ignore"):
            top = log_cdf(high)
            return top + np.log(-np.expm1(log_cdf(low) - top))

    def _edges(self, gaps: Array) -> Array:
        steps = _steps(gaps)
        return np.insert(steps, [0, steps.shape[-1]], [-np.inf, np.inf], axis=-1)

    def log_chances(self, eta: Array, **auxiliary: Any) -> Array:
        edges = self._edges(auxiliary["gaps"])[..., None, :] - eta[..., None]
        return self._log_between(edges[..., :-1], edges[..., 1:])

    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        edges, k = self._edges(auxiliary["gaps"]), y.astype(int)
        return self._log_between(edges[..., k] - eta, edges[..., k + 1] - eta)

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        # As `pm.OrderedLogistic`, whose differences of F lose every digit in the upper tail.
        x = pt.concatenate([[0.0], pt.cumsum(auxiliary["gaps"])]) - eta[:, None]
        below, above = (
            pt.erfc(-each / np.sqrt(2)) / 2 if self.link is PROBIT else pt.sigmoid(each)
            for each in (x, -x)
        )
        between = pt.where(x[:, 1:] < 0, below[:, 1:] - below[:, :-1], above[:, :-1] - above[:, 1:])
        return {"p": pt.concatenate([below[:, :1], between, above[:, -1:]], axis=1)}


class CumulativeProbit(Cumulative):
    title = "ordinal probit"
    link = PROBIT


FAMILY, _PROBIT = Cumulative(), CumulativeProbit()
