"""A polynomial surrogate for the log likelihood of many rows, over the posterior's range.

The likelihood is smooth whatever the priors are, so a few Chebyshev nodes pin it down, and the
more rows there are the fewer it takes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import chebyshev

from workbench.arrays import Array
from workbench.reference.integrand import MOST_WORK, Integrand
from workbench.reference.newton import Peak

_FEWEST_ROWS = 25
_SIZES = (6, 8, 11, 15, 20, 27, 36, 48, 64, 96)  # nodes on an axis
_TOLERANCE = 1e-4  # on the last two terms, in log density
_NEGLIGIBLE = 19.0  # the fall in log density from the peak to every face of the box
_TERMS_A_ROW = 250  # terms that cost as much as one row's likelihood
_BLOCK = 2048


@dataclass(frozen=True)
class _Box:
    """A series in x, which runs from -1 to 1 on each axis; z is `centre + axes @ x`."""

    centre: Array
    axes: Array
    series: Array

    def locate(self, z: Array) -> tuple[Array, Array]:
        x = (z - self.centre) @ np.linalg.inv(self.axes).T
        return x, np.all(np.abs(x) <= 1, axis=1)

    def at(self, x: Array) -> Array:
        values = np.empty(len(x))
        for start in range(0, len(x), _BLOCK):
            block, sizes = x[start : start + _BLOCK].T, self.series.shape
            terms = np.moveaxis(chebyshev.chebvander(block, max(sizes) - 1), -1, 1)
            total = self.series.reshape(-1, sizes[-1]) @ terms[-1, : sizes[-1]]
            for axis in range(len(sizes) - 2, -1, -1):
                total = total.reshape(-1, sizes[axis], total.shape[-1])
                total = np.einsum("ijn,jn->in", total, terms[axis, : sizes[axis]])
            values[start : start + _BLOCK] = total[0]
        return values


def surrogate(integrand: Integrand, peaks: list[Peak]) -> Callable[[Array], Array] | None:
    """None where the rows are few, or the posterior too far from Normal for it to pay."""
    if integrand.pass_work < _FEWEST_ROWS:
        return None
    boxes: list[_Box] = []
    for peak in peaks:
        if not any(box.locate(peak.position[None])[1][0] for box in boxes):
            if (box := _fit(integrand, peak)) is None:
                return None
            boxes.append(box)

    def log_likelihood(z: Array) -> Array:
        values = np.full(len(z), -np.inf)
        for box in boxes:
            x, inside = box.locate(z)
            integrand.spend(inside.sum() * box.series.size / _TERMS_A_ROW)
            values[inside] = box.at(x[inside])
        return values

    return log_likelihood


def _grid(axes: list[Array]) -> Array:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)


def _fit(integrand: Integrand, peak: Peak) -> _Box | None:
    size = len(peak.position)
    # Auxiliary parameters vary along one axis each, being the likeliest to need a long one.
    root = np.linalg.qr(peak.root[::-1].T, mode="r").T[::-1, ::-1]
    reach, levels = np.full((size, 2), 7.0), np.zeros(size, int)
    most_nodes = min(_TERMS_A_ROW * integrand.pass_work, MOST_WORK / 3 / integrand.pass_work)
    for _ in range(40):
        if levels.max() >= len(_SIZES):
            return None
        nodes = [chebyshev.chebpts2(_SIZES[level]) for level in levels]
        if math.prod(map(len, nodes)) > max(most_nodes, _SIZES[0] ** size):
            return None
        centre = peak.position + root @ (reach[:, 1] - reach[:, 0]) / 2
        box = _Box(centre, root * reach.mean(axis=1), np.empty(0))
        x = _grid(nodes)
        z = box.centre + x.reshape(-1, size) @ box.axes.T
        values = integrand.log_likelihood(integrand.theta_of_z(z)).reshape(x.shape[:-1])
        if not np.isfinite(values).all():
            return None
        box = replace(box, series=_series(values, nodes))
        tails = [np.abs(np.moveaxis(box.series, k, 0)[-2:]).max() for k in range(size)]
        excess = np.array(tails) / max(_TOLERANCE, 1e-14 * abs(peak.height))
        if excess.max() <= 1:
            x = _grid([np.linspace(-1, 1, 29)] * size)
            values = box.at(x.reshape(-1, size)).reshape(x.shape[:-1])
        open_faces = _face_heights(integrand, peak, box, x, values) > -_NEGLIGIBLE
        if open_faces.any():
            reach[open_faces] *= 1.4
        elif excess.max() > 1:
            levels += (excess > 1).astype(int) + (excess > 1000)
        else:
            return box
    return None


def _series(values: Array, nodes: list[Array]) -> Array:
    for axis, x in enumerate(nodes):
        inverse = np.linalg.inv(chebyshev.chebvander(x, len(x) - 1))
        values = np.moveaxis(np.tensordot(inverse, values, (1, axis)), 0, axis)
    return np.ascontiguousarray(values)


def _face_heights(
    integrand: Integrand, peak: Peak, box: _Box, x: Array, likelihood: Array
) -> Array:
    """The highest log density on each face, from the peak's, weighted as a variance would be."""
    size = x.shape[-1]
    z = box.centre + x.reshape(-1, size) @ box.axes.T
    heights = integrand.log_prior(integrand.u_of_z(z), integrand.theta_of_z(z)) - peak.height
    for j in range(integrand.linear, size):
        prior = integrand.model.parameters[j].prior
        if prior and math.isinf(prior.support[1]) and prior.tail_index > 2:
            heights += 2 * np.maximum(z[:, j] - peak.position[j], 0)
    heights = np.nan_to_num(heights.reshape(likelihood.shape) + likelihood, nan=-np.inf)
    return np.array([[heights.take(end, axis).max() for end in (0, -1)] for axis in range(size)])
