"""Coordinates x that suit a proposal: marginals made Normal, and then the best peak whitened."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.reference.newton import Peak

_SPACING = 0.5
_SCORES = np.arange(-6, 7) * _SPACING
_FEWEST_IN_TAIL = 4  # effective points beyond the last knot
_LEAST_FREEDOM = 0.25  # a parameter's sd given the others, as a share of its own
_STRAIGHT_WITHIN = 0.2  # in sds
_STEEPENING = 2 * 4.0 ** np.arange(10)


@dataclass(frozen=True)
class Warp:
    """Piecewise linear, between one parameter's values and their Normal scores."""

    scores: Array
    values: Array

    @classmethod
    def through(cls, scores: Array, values: Array) -> "Warp":
        """Beyond these knots it steepens faster than any power law, so that no tail is missed."""
        steps, rises = _SPACING * np.arange(1, len(_STEEPENING) + 1), np.cumsum(_STEEPENING)
        low, high = np.diff(values)[[0, -1]]
        return cls(
            np.r_[scores[0] - steps[::-1], scores, scores[-1] + steps],
            np.r_[values[0] - low * rises[::-1], values, values[-1] + high * rises],
        )

    def _piece(self, knots: Array, x: Array) -> tuple[Array, Array]:
        """An inner knot of each point's piece, and its slope. The outer pieces have no end."""
        piece = np.searchsorted(knots[1:-1], x)
        return np.maximum(piece, 1), (np.diff(self.values) / np.diff(self.scores))[piece]

    def value(self, score: Array) -> tuple[Array, Array]:
        knot, slope = self._piece(self.scores, score)
        return self.values[knot] + slope * (score - self.scores[knot]), slope

    def score(self, value: Array) -> tuple[Array, Array]:
        knot, slope = self._piece(self.values, value)
        return self.scores[knot] + (value - self.values[knot]) / slope, slope


@dataclass(frozen=True)
class Coordinates:
    peaks: list[Peak]  # in the density's own coordinates, the heaviest first
    warps: dict[int, Warp] = field(default_factory=dict)

    def _scores(self, z: Array) -> tuple[Array, Array]:
        v, slopes = z.copy(), np.ones(z.shape)
        for j, warp in self.warps.items():
            v[:, j], slopes[:, j] = warp.score(z[:, j])
        return v, slopes

    @cached_property
    def _warped_peaks(self) -> tuple[Array, Array]:
        positions, slopes = self._scores(np.array([peak.position for peak in self.peaks]))
        roots = np.array([peak.root for peak in self.peaks]) / slopes[..., None]
        return positions, roots

    def of_peaks(self) -> tuple[Array, Array]:
        """Their positions and roots in x."""
        positions = self.x_of(np.array([peak.position for peak in self.peaks]))
        return positions, np.linalg.solve(self._warped_peaks[1][0], self._warped_peaks[1])

    def x_of(self, z: Array) -> Array:
        centre, root = (each[0] for each in self._warped_peaks)
        return np.linalg.solve(root, (self._scores(z)[0] - centre).T).T

    def z_of(self, x: Array) -> tuple[Array, Array]:
        """With the log of the Jacobian."""
        centre, root = (each[0] for each in self._warped_peaks)
        z, log_jacobian = centre + x @ root.T, np.full(len(x), np.linalg.slogdet(root)[1])
        for j, warp in self.warps.items():
            z[:, j], slopes = warp.value(z[:, j])
            log_jacobian += np.log(slopes)
        return z, log_jacobian

    def fitted(self, z: Array, weights: Array) -> "Coordinates":
        """Warp each parameter that is far from Normal, unless that would bend a narrow ridge."""
        root = self.peaks[0].root / np.linalg.norm(self.peaks[0].root, axis=1, keepdims=True)
        is_free = np.linalg.norm(np.linalg.inv(root), axis=0) < 1 / _LEAST_FREEDOM
        effective = 1 / (weights @ weights)
        scores = _SCORES[special.ndtr(-np.abs(_SCORES)) * effective >= _FEWEST_IN_TAIL]
        warps = {}
        for j in np.flatnonzero(is_free & (len(scores) > 2)).tolist():
            values = np.quantile(
                z[:, j], special.ndtr(scores), weights=weights, method="inverted_cdf"
            )
            line = np.polynomial.Polynomial.fit(scores, values, 1).convert()
            is_bent = np.abs(values - line(scores)).max() > _STRAIGHT_WITHIN * line.coef[-1]
            if (is_bent or j in self.warps) and np.all(np.diff(values) > 0):
                warps[j] = Warp.through(scores, values)
        return replace(self, warps=warps)
