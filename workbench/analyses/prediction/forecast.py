"""One fit's predictive distribution at given rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from workbench.analyses.prediction.components import (
    Components,
    Nodes,
    predict_within_limits,
)
from workbench.analyses.prediction.new_levels import (
    has_new_levels,
    moment_errors,
    with_drawn_levels,
)
from workbench.analyses.prediction.transforms import transform_of
from workbench.arrays import Array, random_stream
from workbench.fits.estimates import Draws, Estimate, Lattice, Point, affordable_draws
from workbench.model.links import IDENTITY, LOG, Link
from workbench.model.model import Model
from workbench.model.rows import Covariates
from workbench.model.variables import NamedDraws
from workbench.quantiles import Cdf, continuous_quantile, count_quantile
from workbench.reference.density import is_possible
from workbench.reference.predictive import (
    NOISE_NODES,
    HasPredictive,
    NormalComponents,
    Predictive,
)

_NODES = 4000
_MOST_LATTICE_CELLS = 200_000_000  # nodes × rows, up to which a lattice keeps every node
_MOST_FULL_CELLS = 2_000_000  # nodes × rows, up to which quantiles are solved on every node
_CHUNK_CELLS = 100_000  # with more, the allocator keeps handing the arrays back to the system
_FEW_NODES = 200
# A condensed mixture is accurate only where the noise smooths over the uncertainty in eta.
_MOST_EPISTEMIC_RATIO = 0.2
_WIDEST_LINK_VARIANCE = 0.25
_ROUGH_MOMENT, _LOST_MOMENT = 0.05, 0.25  # errors in the log of a mean or an sd


def epistemic_share(epistemic: float, aleatoric: float) -> float | None:
    """Of the whole variance. None unless that is finite and above zero."""
    total = epistemic + aleatoric
    return float(epistemic / total) if 0 < total < np.inf else None


def quantile_function(
    cdf: Cdf, centre: Array, spread: Array, link: Link | None
) -> Callable[[float], Array]:
    """Solved on the `link`'s scale, which keeps the digits near a bound. Counts have no link."""
    if link is None:
        return lambda probability: count_quantile(cdf, probability, centre, spread)
    middle = link.apply(centre)
    width = spread if link is IDENTITY else np.fmin(link.apply(centre + spread) - middle, 1)

    def quantile(probability: float) -> Array:
        guess, wanted = (
            middle + width * special.ndtri(probability),
            np.full(len(middle), probability),
        )
        if link is LOG and len(wanted):  # a hurdle's quantile may be among its zeros
            wanted[cdf(np.zeros(len(wanted)), np.arange(len(wanted))) >= probability] = 0.0
        return link.invert(
            continuous_quantile(lambda u, rows: cdf(link.invert(u), rows), wanted, guess, width)
        )

    return quantile


class Forecaster:
    """Predicts from one fit.

    Args:
        model: The model that was fitted.
        estimate: The fit's answer.
        seed: The run's seed.
        row_count: The rows to come, which set how finely it can afford to work.
        exact: The model's exact posterior. Draws always have moments, so it is asked which exist.
        rough: Whether the accuracy of a figure is enough.
    """

    def __init__(
        self,
        model: Model,
        estimate: Estimate,
        seed: int,
        row_count: int,
        *,
        exact: Estimate | None = None,
        rough: bool = False,
    ) -> None:
        self.model, self.estimate, self.transform = model, estimate, transform_of(model)
        self._exact = None if isinstance(estimate, Point) else exact
        self._seed, self._row_count, self._rough = seed, row_count, rough

    @cached_property
    def _nodes(self) -> Nodes:
        most, estimate = _NODES // 4 if self._rough else _NODES, self.estimate
        if isinstance(estimate, Lattice) and not self._rough:
            affordable = len(estimate.weights) * self._row_count <= _MOST_LATTICE_CELLS
            most = len(estimate.weights) if affordable else most
        return Nodes.of(self.model, estimate, most, random_stream(self._seed, "prediction"))

    @cached_property
    def _nodes_for_new_levels(self) -> Nodes:
        return self._nodes.for_new_levels(_NODES // 2, random_stream(self._seed, "new levels"))

    def _chunks(self, count: int) -> list[slice]:
        is_exact = isinstance(self.estimate, HasPredictive)
        nodes = 2 * NOISE_NODES if is_exact else len(self._nodes.weights)
        step = max(_CHUNK_CELLS // (max(nodes, _NODES // 4) if self.model.groups else nodes), 8)
        return [slice(start, start + step) for start in range(0, max(count, 1), step)]

    def forecast(self, rows: Covariates, response: int = 0) -> Predictive:
        """At `rows`, of the response with this position, on the scale that the formula gives it."""
        if isinstance(self.estimate, HasPredictive):
            return self.estimate.predictive(self.model, rows, response)
        found = self._mixture(rows, response)
        if not isinstance(self._exact, HasPredictive):
            return found
        exact = self._exact.predictive(self.model, rows, response)
        return replace(
            found,
            mean=np.where(np.isfinite(exact.mean), found.mean, np.nan),
            epistemic=np.where(np.isfinite(exact.epistemic), found.epistemic, np.inf),
            aleatoric=np.where(np.isfinite(exact.aleatoric), found.aleatoric, np.inf),
        )

    def _mixture(self, rows: Covariates, response: int) -> Predictive:
        family, is_new = self.model.family, has_new_levels(self.model, rows)
        nodes = self._nodes_for_new_levels if is_new else self._nodes
        count = len(nodes.weights)
        costly = count > _FEW_NODES and (self._rough or count * self._row_count > _MOST_FULL_CELLS)
        moments, condensed = [], []
        for chunk in self._chunks(len(rows)):
            parts = nodes.at(rows.take(chunk), response)
            moments.append(parts.moments())
            if costly and nodes.group_starts is not None and not family.binary:
                condensed.append(parts.condensed(nodes.group_starts))
        centre, mean, epistemic, aleatoric, noise = np.hstack(moments)
        spread = np.sqrt(epistemic + noise)

        def on_every_node(y: Array, which: Array) -> Array:
            chunks = self._chunks(len(which))
            return np.concatenate(
                [nodes.at(rows.take(which[c]), response).cdf(y[c]) for c in chunks]
            )

        cdf: Cdf = on_every_node
        if family.binary:
            cdf = _binary_cdf(centre)
        elif condensed:
            few = condensed[0].at(np.hstack([c.each.eta for c in condensed]), rows.size)
            cdf = _condensed_cdf(few, epistemic <= _MOST_EPISTEMIC_RATIO * noise, cdf)
        solved = quantile_function(cdf, centre, spread, None if family.discrete else family.link)

        def quantile(probability: float) -> Array:
            own = nodes.at(rows, response).each.quantile(probability) if count == 1 else None
            return solved(probability) if own is None else own[0]

        def normals(chunk: slice) -> NormalComponents:
            return nodes.at(rows.take(chunk), response).as_normals()

        if_normal = normals if family.normal else None
        found = Predictive(
            mean, epistemic, aleatoric, centre, spread, cdf, quantile, if_normal, family.link
        )
        if not is_new:
            return found
        given = self.model, nodes.values, nodes.weights, nodes.new_level
        errors = np.hstack([moment_errors(*given, rows.take(c)) for c in self._chunks(len(rows))])
        caveat = (
            "Groups differ so much that a new one's mean or sd rests on a few extreme draws, and "
            "may be too low. Use the median and the interval."
        )
        is_lost = errors > _LOST_MOMENT
        return replace(
            found,
            mean=np.where(is_lost[0], np.nan, mean),
            epistemic=np.where(is_lost[1], np.inf, epistemic),
            aleatoric=np.where(is_lost[2], np.inf, aleatoric),
            caveats=(caveat,) if np.any(errors > _ROUGH_MOMENT) else (),
        )

    def on_original_scale(self, forecast: Predictive) -> Predictive:
        """One of this fit's forecasts, carried back through the response's transform."""
        back = self.transform
        if back is None:
            return forecast
        moments, tail_matters = np.full((3, len(forecast.mean)), np.nan), False
        ends = [high for _, high in self._auxiliary_supports().values()]
        unbounded = not ends or np.isinf(ends).any()
        if forecast.normals:
            for chunk in self._chunks(len(forecast.mean)):
                parts = forecast.normals(chunk)
                moments[:, chunk] = back.moments(parts)
                if unbounded and not tail_matters:
                    tail_matters = back.misses_tail(parts, moments[:, chunk])
        caveat = (
            f"The mean or sd of {self.model.encoding.response_column} itself may be too low: it "
            "depends on values of sigma larger than any that the fit reached. Use the median and "
            "the interval."
        )
        low, high = (back.invert(forecast.centre + z * forecast.spread) for z in (-1, 1))
        return Predictive(
            moments[0],
            moments[1],
            moments[2],
            back.invert(forecast.centre),
            np.where(high > low, (high - low) / 2, back.invert(forecast.spread)),
            lambda y, rows: forecast.cdf(back.apply(y), rows),
            lambda probability: back.invert(forecast.quantile(probability)),
            link=back.link,
            caveats=(caveat,) if tail_matters else (),
        )

    def _auxiliary_supports(self) -> dict[str, tuple[float, float]]:
        free = self.model.names_of("auxiliary")
        return {p.name: p.support for p in self.model.parameters if p.name in free}

    def draws(self, rows: Covariates, count: int, rng: np.random.Generator) -> Array:
        """Shape (count, rows), or (count, rows, responses). A draw has one theta for every row."""
        each = self.joint_draws(rows, count, rng)
        return np.concatenate([predict_within_limits(self.model, *at).simulate(rng) for at in each])

    def joint_draws(
        self, rows: Covariates, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[NamedDraws, Covariates]]:
        """Values that cover any new levels and the rows to go with them, in batches that fit."""
        step = affordable_draws(self.model, count)
        for start in range(0, count, step):
            values = self.model.named(self.parameter_draws(min(step, count - start), rng))
            yield with_drawn_levels(self.model, values, rows, rng)

    def parameter_draws(self, count: int, rng: np.random.Generator) -> Array:
        theta = self.estimate.draw(self.model, count, rng)
        while (strays := ~is_possible(self.model, self.estimate, theta)).any():
            theta[strays] = self.estimate.draw(self.model, int(strays.sum()), rng)
        return theta

    def caveats(self) -> list[str]:
        """What the moments leave out at every row, where strictly they do not exist."""
        model, supports = self.model, self._auxiliary_supports()
        lowest = {
            each.name: supports.get(each.name, (0.0,))[0]
            for each in model.family.auxiliary
            if each.name not in model.known
        }
        caveat = None if isinstance(self.estimate, Point) else model.family.moment_caveat(lowest)
        found = [caveat] if caveat else []
        draws = self.estimate
        if isinstance(draws, Draws) and draws.thinned is not None and len(draws.flat) < _NODES:
            found.append(
                f"To save time and memory, only {len(draws.flat):,} draws of the group effects "
                "were kept, so the ends of the intervals are rough."
            )
        return found


def _binary_cdf(chance: Array) -> Cdf:
    return lambda y, rows: np.where(y >= 1, 1.0, (y >= 0) * (1 - chance[rows]))


def _condensed_cdf(few: Components, smooth: Array, full: Cdf) -> Cdf:
    eta, size = few.each.eta, few.each.size
    if few.each.family.link is not IDENTITY:
        variance = few.weights @ (eta - few.weights @ eta) ** 2
        smooth = smooth & (variance <= _WIDEST_LINK_VARIANCE)

    def cdf(y: Array, rows: Array) -> Array:
        quick, below = smooth[rows], np.empty(len(rows))
        below[quick] = few.at(eta[:, rows[quick]], size[rows[quick]]).cdf(y[quick])
        below[~quick] = full(y[~quick], rows[~quick])
        return below

    return cdf
