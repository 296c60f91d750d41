"""Ordered categories: P(y ≤ k) = F(cutpoint[k] - η), with F the inverse of the link.

Here `eta` has an intercept, which is minus the first cutpoint, and `gaps` lead on to the others.
So the model is fitted like any regression, and the cutpoints cannot cross.
"""

from functools import cache
from typing import Any, ClassVar

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.category_family import CategoryFamily
from workbench.model.links import CLOGLOG, PROBIT, Link

_FAR = 1e9  # on the link's scale, as good as infinite


def _edges(gaps: Array) -> Array:
    """Of the categories, measured from the first cutpoint."""
    edges = np.zeros((*gaps.shape[:-1], gaps.shape[-1] + 3))
    edges[..., 0], edges[..., 2:-1], edges[..., -1] = -np.inf, np.cumsum(gaps, axis=-1), np.inf
    return edges


class Cumulative(CategoryFamily):
    name = "cumulative"
    title = "ordinal"
    equation = "Ordinal({mean}, cutpoints)"
    other_links = (PROBIT, CLOGLOG)
    ordered = True
    statistics: ClassVar[tuple[str, ...]] = ("parallel_slopes", "curvature")

    def adapted(self, link: Link, categories: tuple[str, ...]) -> "Cumulative":
        return _adapted(link, len(categories))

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

    @np.errstate(divide="ignore", invalid="ignore")
    def _log_between(self, lower: Array, upper: Array, eta: Array) -> Array:
        """The log of F(upper - eta) - F(lower - eta), as a product in which nothing cancels."""
        above, below = eta - upper, lower - eta
        larger = np.maximum(above, below)
        excess = np.maximum(larger - 40, 0)
        odds = (1 + np.exp(larger - excess)) * (1 + np.exp(np.minimum(above, below)))
        return np.log(-np.expm1(lower - upper)) - excess - np.log(odds)

    def log_chances(self, eta: Array, **auxiliary: Any) -> Array:
        edges = _edges(auxiliary["gaps"])[..., None, :]
        return self._log_between(edges[..., :-1], edges[..., 1:], eta[..., None])

    def chance(self, number: int, eta: Array, **auxiliary: Any) -> Array:
        edges = _edges(auxiliary["gaps"])[..., None]
        return np.exp(self._log_between(edges[..., number, :], edges[..., number + 1, :], eta))

    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        edges, k = _edges(auxiliary["gaps"]), y.astype(int)
        return self._log_between(edges[..., k], edges[..., k + 1], eta)

    def _pymc_edges(self, pt: Any, y: Array, gaps: Any) -> list[Any]:
        """Each row's lower and upper one. An end category's outer one is far out."""
        k, is_top = np.arange(self.count - 2), y == self.count - 1
        lower, upper = (pt.dot(1.0 * (y[:, None] > k + shift), gaps) for shift in (1, 0))
        return [lower - _FAR * (y == 0), upper + _FAR * is_top]

    def pymc_log_density(self, pt: Any, y: Array, eta: Any, size: Array, **auxiliary: Any) -> Any:
        lower, upper = self._pymc_edges(pt, y, gaps := auxiliary["gaps"])
        width = pt.dot(1.0 * (y[:, None] == np.arange(1, self.count - 1)), pt.log1mexp(-gaps))
        return width - pt.softplus(eta - upper) - pt.softplus(lower - eta)

    def _pymc_tails(self, pt: Any, x: Any) -> tuple[Any, Any]:
        """F(x) and 1 - F(x)."""
        return pt.sigmoid(x), pt.sigmoid(-x)

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        # As `pm.OrderedLogistic`, whose differences of F lose every digit in the upper tail.
        x = pt.concatenate([[0.0], pt.cumsum(auxiliary["gaps"])]) - eta[:, None]
        below, above = self._pymc_tails(pt, x)
        between = pt.where(x[:, 1:] < 0, below[:, 1:] - below[:, :-1], above[:, :-1] - above[:, 1:])
        return {"p": pt.concatenate([below[:, :1], between, above[:, -1:]], axis=1)}


class CumulativeProbit(Cumulative):
    title = "ordinal probit"
    link = PROBIT

    @np.errstate(divide="ignore", invalid="ignore")
    def _log_between(self, lower: Array, upper: Array, eta: Array) -> Array:
        # F is symmetric, and its lower tail keeps its digits.
        top = special.log_ndtr(np.minimum(upper - eta, eta - lower))
        return top + np.log(-np.expm1(special.log_ndtr(np.minimum(lower - eta, eta - upper)) - top))

    def pymc_log_density(self, pt: Any, y: Array, eta: Any, size: Array, **auxiliary: Any) -> Any:
        lower, upper = (edge - eta for edge in self._pymc_edges(pt, y, auxiliary["gaps"]))
        scale = pt.where(lower + upper > 0, 1.0, -1.0) / np.sqrt(2)
        return pt.log(abs(pt.erfc(scale * lower) - pt.erfc(scale * upper)) / 2)

    def _pymc_tails(self, pt: Any, x: Any) -> tuple[Any, Any]:
        return pt.erfc(-x / np.sqrt(2)) / 2, pt.erfc(x / np.sqrt(2)) / 2


class CumulativeCloglog(Cumulative):
    """Proportional hazards, with the categories as intervals of time."""

    title = "ordinal cloglog"
    link = CLOGLOG

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def _log_between(self, lower: Array, upper: Array, eta: Array) -> Array:
        hazard = np.exp(upper - eta) * -np.expm1(lower - upper)
        return np.log(-np.expm1(-hazard)) - np.exp(lower - eta)

    def pymc_log_density(self, pt: Any, y: Array, eta: Any, size: Array, **auxiliary: Any) -> Any:
        lower, upper = self._pymc_edges(pt, y, auxiliary["gaps"])
        hazard = pt.exp(pt.minimum(upper - eta, 50.0)) * -pt.expm1(lower - upper)
        return pt.log(-pt.expm1(-hazard)) - pt.exp(lower - eta)

    def _pymc_tails(self, pt: Any, x: Any) -> tuple[Any, Any]:
        return -pt.expm1(-pt.exp(x)), pt.exp(-pt.exp(x))


@cache
def _adapted(link: Link, count: int) -> Cumulative:
    return {PROBIT: CumulativeProbit, CLOGLOG: CumulativeCloglog}.get(link, Cumulative)(count)


FAMILY = Cumulative()
