"""Centres, scales and orthogonal polynomials, from statistics that merge across chunks.

A column is summarised by its Gauss quadrature rule (Golub and Welsch, 1969): m weighted points
with the same moments as the data up to degree 2m - 1. Rules merge by pooling their points.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array

_EXHAUSTED = 1e-10


@dataclass(frozen=True)
class Moments:
    """Points are relative to `origin`, so that a large offset costs no digits."""

    degree: int
    origin: float
    points: Array
    weights: Array

    @classmethod
    def of(cls, values: Array, degree: int) -> Moments:
        origin = float(values[len(values) // 2])
        return cls(degree, origin, values - origin, np.ones(len(values)))

    def merged(self, later: Moments) -> Moments:
        points = np.concatenate([self.points, later.points + (later.origin - self.origin)])
        weights = np.concatenate([self.weights, later.weights])
        return Moments(self.degree, self.origin, points, weights).compressed()

    def compressed(self) -> Moments:
        centres, spreads = self.recurrence()
        points, vectors = np.linalg.eigh(np.diag(centres) + np.diag(spreads, -1))
        return Moments(self.degree, self.origin, points, self.weights.sum() * vectors[0] ** 2)

    def recurrence(self) -> tuple[list[float], list[float]]:
        """The Lanczos coefficients: degree + 1 centres and `degree` spreads.

        There are fewer if the data has no more than `degree` distinct values.
        """
        size = float(np.abs(self.points).max()) or 1.0
        points = self.points / size
        basis = [np.sqrt(self.weights / self.weights.sum())]
        centres: list[float] = []
        spreads: list[float] = []
        while True:
            vector = points * basis[-1]
            centres.append(float(np.sum(vector * basis[-1])) * size)
            if len(spreads) == self.degree:
                return centres, spreads
            for earlier in basis * 2:  # a second sweep removes the first one's rounding
                vector -= np.sum(vector * earlier) * earlier
            length = float(np.sqrt(np.sum(vector**2)))
            if length <= _EXHAUSTED:
                return centres, spreads
            spreads.append(length * size)
            basis.append(vector / length)

    def basis(self) -> Basis:
        centres, spreads = self.recurrence()
        rows = round(float(self.weights.sum()))
        return Basis(rows, self.origin, tuple(centres[: self.degree]), tuple(spreads))


@dataclass(frozen=True)
class Basis:
    """What center(), scale(), poly() or a spline learned. The mean is `origin + centres[0]`."""

    rows: int
    origin: float
    centres: tuple[float, ...]
    spreads: tuple[float, ...]
    knots: tuple[float, ...] = ()
    heights: tuple[float, ...] = ()  # of a smooth's bending columns, knot by knot

    @property
    def sd(self) -> float:
        return self.spreads[0] * (self.rows / (self.rows - 1)) ** 0.5

    def center(self, values: Array) -> Array:
        return (values - self.origin) - self.centres[0]

    def scale(self, values: Array) -> Array:
        return self.center(values) / self.sd

    def poly(self, values: Array) -> Array:
        """Columns of unit length on the training rows, as in R."""
        shifted = values - self.origin
        columns = [np.zeros(len(values)), np.full(len(values), self.rows**-0.5)]
        for centre, spread, last in zip(
            self.centres, self.spreads, (0, *self.spreads), strict=False
        ):
            columns.append(((shifted - centre) * columns[-1] - last * columns[-2]) / spread)
        return np.column_stack(columns[2:])
