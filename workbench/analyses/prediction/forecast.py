"""One fit's predictive distribution at given rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np
from scipy import special

from workbench.analyses.prediction.components import (
    Components,
    capped_auxiliary,
    is_possible,
    rule_for,
)
from workbench.analyses.prediction.counts import exact_count_cdf
from workbench.analyses.prediction.quantiles import Cdf, continuous_quantile, count_quantile
from workbench.analyses.prediction.transforms import transform_of
from workbench.arrays import Array, random_stream
from workbench.fits.estimates import Estimate, Lattice, Point
from workbench.model.links import IDENTITY
from workbench.model.model import Model
from workbench.reference.predictive import Predictive

_NODES = 4000
_MOST_LATTICE_CELLS = 200_000_000  # nodes × rows, up to which a lattice keeps every node
_MOST_FULL_CELLS = 2_000_000  # nodes × rows, up to which quantiles are solved on every node
_CHUNK_CELLS = 250_000
_FEW_NODES = 200
_NEGLIGIBLE = 1e-9
# A condensed mixture is accurate only where the noise smooths over the doubt about eta.
_MOST_EPISTEMIC_RATIO = 0.2
_WIDEST_LINK_VARIANCE = 0.25


@runtime_checkable
class _HasPredictive(Protocol):
    def predictive(self, model: Model, design: Array) -> Predictive: ...


@dataclass(frozen=True)
class Forecast:
    """One value for each row. A moment that does not exist is NaN or infinite."""

    mean: Array
    epistemic: Array  # variances
    aleatoric: Array
    centre: Array  # a rough location and scale, which always exist
    spread: Array
    cdf: Cdf
    quantile: Callable[[float], Array]
    caveats: tuple[str, ...] = ()  # about the moments at these rows

    @property
    def sd(self) -> Array:
        return np.sqrt(self.epistemic + self.aleatoric)


def epistemic_share(epistemic: float, aleatoric: float) -> float | None:
    """Of the whole variance. None unless that is finite and above zero."""
    total = epistemic + aleatoric
    return float(epistemic / total) if 0 < total < np.inf else None


class Predictor:
    """Predicts from one fit. `row_count`, the rows to come, sets how finely it can afford to.

    Draws always have moments, so the `exact` posterior is asked which of them exist.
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
        self._exact_posterior = None if isinstance(estimate, Point) else exact
        most = _NODES // 4 if rough else _NODES
        if isinstance(estimate, Lattice) and not rough:
            affordable = len(estimate.weights) * row_count <= _MOST_LATTICE_CELLS
            most = len(estimate.weights) if affordable else most
        self._rule = rule_for(model, estimate, most, random_stream(seed, "prediction"))
        nodes = len(self._rule.weights)
        self._step = max(_CHUNK_CELLS // nodes, 8)
        self._condenses = nodes > _FEW_NODES and (rough or nodes * row_count > _MOST_FULL_CELLS)

    def _chunks(self, count: int) -> list[slice]:
        return [slice(start, start + self._step) for start in range(0, max(count, 1), self._step)]

    def forecast(self, design: Array, size: Array, response: int = 0) -> Forecast:
        """On the scale of the formula's response."""

        def cdf(y: Array, rows: Array) -> Array:
            parts = (
                self._rule.at(design[rows[c]], size[rows[c]], response).cdf(y[c])
                for c in self._chunks(len(rows))
            )
            return np.concatenate(list(parts))

        if isinstance(self.estimate, _HasPredictive):
            return self._exact(self.estimate, design, response, cdf)
        found = self._mixture(design, size, response, exact_count_cdf(self.estimate, size, cdf))
        if not isinstance(self._exact_posterior, _HasPredictive):
            return found
        exact = self._exact(self._exact_posterior, design, response, cdf)
        return replace(
            found,
            mean=np.where(np.isfinite(exact.mean), found.mean, np.nan),
            epistemic=np.where(np.isfinite(exact.epistemic), found.epistemic, np.inf),
            aleatoric=np.where(np.isfinite(exact.aleatoric), found.aleatoric, np.inf),
        )

    def _exact(self, posterior: _HasPredictive, design: Array, response: int, cdf: Cdf) -> Forecast:
        exact = posterior.predictive(self.model, design)

        def pick(values: Array) -> Array:
            return values[:, response] if values.ndim == 2 else values

        def quantile(probability: float) -> Array:
            return pick(exact.quantile(probability))

        mean, epistemic, aleatoric = map(
            pick, (exact.mean, exact.epistemic_variance, exact.aleatoric_variance)
        )
        centre, spread = mean, np.sqrt(epistemic + aleatoric)
        if not np.isfinite(centre + spread).all():
            centre, spread = quantile(0.5), (quantile(0.84) - quantile(0.16)) / 2
        return Forecast(mean, epistemic, aleatoric, centre, spread, cdf, quantile)

    def _mixture(self, design: Array, size: Array, response: int, cdf: Cdf) -> Forecast:
        family, starts = self.model.family, self._rule.group_starts
        moments, condensed = [], []
        for chunk in self._chunks(len(design)):
            parts = self._rule.at(design[chunk], size[chunk], response)
            moments.append(parts.moments())
            if self._condenses and starts is not None and not family.binary:
                condensed.append(parts.condensed(starts))
        centre, epistemic, aleatoric = np.hstack(moments)
        noise = aleatoric if family.discrete else (parts.weights @ parts.auxiliary["sigma"]) ** 2
        spread = np.sqrt(epistemic + noise)
        if family.binary:
            cdf = _binary_cdf(centre)
        elif condensed:
            few = replace(condensed[0], eta=np.hstack([c.eta for c in condensed]), size=size)
            cdf = _condensed_cdf(few, epistemic <= _MOST_EPISTEMIC_RATIO * noise, cdf)

        def quantile(probability: float) -> Array:
            if family.discrete:
                return count_quantile(cdf, probability, centre, spread)
            if len(parts.weights) == 1:
                nu = np.ravel(parts.auxiliary.get("nu", np.inf))
                return centre + spread * special.stdtrit(nu, probability)
            return continuous_quantile(cdf, probability, centre, spread)

        mean = centre
        if "nu" in parts.auxiliary:
            nu, weights = parts.auxiliary["nu"][:, 0], parts.weights
            if weights @ (nu <= 1) > _NEGLIGIBLE:
                mean = np.full(len(centre), np.nan)
            if weights @ (nu <= 2) <= _NEGLIGIBLE:
                variances = parts.auxiliary["sigma"][:, 0] ** 2 * nu / (nu - 2)
                aleatoric = np.full(len(centre), weights[nu > 2] @ variances[nu > 2])
        return Forecast(mean, epistemic, aleatoric, centre, spread, cdf, quantile)

    def on_original_scale(self, forecast: Forecast, design: Array, size: Array) -> Forecast:
        """The forecast at these rows, carried back through the response's transform."""
        back = self.transform
        if back is None:
            return forecast
        found, tail_matters = [], False
        for chunk in self._chunks(len(design)):
            parts = self._rule.at(design[chunk], size[chunk], 0)
            found.append(back.moments(parts))
            if not tail_matters and self._stops_short_of_tail(parts):
                unsteady = np.isnan(back.moments(parts.with_noise_tail()))
                tail_matters = bool(np.any(unsteady & np.isfinite(found[-1])))
        moments = np.hstack(found)
        caveat = (
            f"The mean or sd of {self.model.encoding.response_column} itself may be too low: it "
            "depends on values of sigma larger than any that the fit reached. Use the median and "
            "the interval."
        )
        low, high = (back.invert(forecast.centre + z * forecast.spread) for z in (-1, 1))
        return Forecast(
            moments[0],
            moments[1],
            moments[2],
            back.invert(forecast.centre),
            np.where(high > low, (high - low) / 2, back.invert(forecast.spread)),
            lambda y, rows: forecast.cdf(back.apply(y), rows),
            lambda probability: back.invert(forecast.quantile(probability)),
            (caveat,) if tail_matters else (),
        )

    def _stops_short_of_tail(self, parts: Components) -> bool:
        """Draws and lattices end where exp(sigma²) may still be growing. Exact fits go on."""
        if not (parts.family.name == "gaussian" and self.transform and self.transform.exponential):
            return False
        unbounded = any(np.isinf(high) for _, high in self._auxiliary_ranges().values())
        return unbounded and parts.doubt is None and np.ptp(parts.auxiliary["sigma"]) > 0

    def _auxiliary_ranges(self) -> dict[str, tuple[float, float]]:
        free = self.model.parameters[self.model.coefficient_count :]
        return {parameter.name: parameter.prior.support for parameter in free if parameter.prior}

    def draws(self, design: Array, size: Array, count: int, rng: np.random.Generator) -> Array:
        """Shape (count, rows), or (count, rows, responses). A draw has one theta for every row."""
        model, theta = self.model, self.parameter_draws(count, rng)
        eta = model.linear_predictor(theta, design)
        return model.family.simulate(rng, eta, size, **capped_auxiliary(model, theta))

    def parameter_draws(self, count: int, rng: np.random.Generator) -> Array:
        theta = self.estimate.draw(self.model, count, rng)
        while (strays := ~is_possible(self.model, self.estimate, theta)).any():
            theta[strays] = self.estimate.draw(self.model, int(strays.sum()), rng)
        return theta

    def caveats(self) -> list[str]:
        """What the moments leave out at every row, where strictly they do not exist."""
        nu = self._auxiliary_ranges().get("nu")
        if isinstance(self.estimate, Point) or nu is None or nu[0] > 2:
            return []
        return [
            "A Student t has no sd if nu is 2 or less, and no mean if it is 1 or less, and the "
            "prior allows that. Any mean or sd given holds only for the values of nu that the "
            "fit reached. The median and the interval always exist."
        ]


def _binary_cdf(chance: Array) -> Cdf:
    return lambda y, rows: np.where(y >= 1, 1.0, (y >= 0) * (1 - chance[rows]))


def _condensed_cdf(few: Components, smooth: Array, full: Cdf) -> Cdf:
    if few.family.link is not IDENTITY:
        variance = few.weights @ (few.eta - few.weights @ few.eta) ** 2
        smooth = smooth & (variance <= _WIDEST_LINK_VARIANCE)

    def cdf(y: Array, rows: Array) -> Array:
        quick, below = smooth[rows], np.empty(len(rows))
        below[quick] = few.take(rows[quick]).cdf(y[quick])
        below[~quick] = full(y[~quick], rows[~quick])
        return below

    return cdf
