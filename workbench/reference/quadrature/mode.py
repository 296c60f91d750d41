"""The joint mode of theta, which may sit on a bound or on a Laplace prior's kink."""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from workbench.arrays import Array
from workbench.fits.estimates import Point
from workbench.model.model import Model
from workbench.reference.density import log_prior
from workbench.reference.integrand import Integrand
from workbench.reference.newton import Peak, climb
from workbench.reference.optimality import newton_decrement
from workbench.reference.peaks.starts import has_noise_funnel

_NEAR = 8.0  # sds from a peak, within which a bound or a kink is tried
_LARGEST_DECREMENT = 1e-4  # posterior sds
_NODES_SEARCHED = 20_000
_TIE = 1e-6  # in log density


def joint_mode(integrand: Integrand, peaks: list[Peak], nodes: Array) -> Point | None:
    """None unless it is unique, of finite density, and meets the optimality conditions."""
    model = integrand.model
    if _may_be_unbounded(model):
        return None
    highest = max(peak.height for peak in peaks)
    tops = [_top_near(integrand, peak) for peak in peaks if peak.height > highest - 20]
    # Without the Jacobian there can be a further peak close to a bound, which the nodes will show.
    nodes = nodes[:: len(nodes) // _NODES_SEARCHED + 1]
    heights = np.nan_to_num(integrand.at_u(nodes) - model.space.log_jacobian(nodes), nan=-np.inf)
    if heights.max() > max(value for value, _ in tops):
        start = integrand.z_of_u(nodes)[heights.argmax()]
        tops.append(_top_near(integrand, replace(peaks[0], position=start)))
    height, theta = max(tops, key=lambda top: top[0])
    sds = np.ptp(_theta_range(integrand, peaks[0], 0.5), axis=0)
    rivals = [
        at for value, at in tops if value > height - _TIE and np.any(abs(at - theta) > sds / 100)
    ]
    if rivals or not math.isfinite(height):
        return None
    at_ends = (
        n for n, x, ends in zip(model.names, theta, integrand.bounds, strict=True) if x in ends
    )
    point = Point(theta, on_boundary=tuple(at_ends))
    return point if newton_decrement(model, point, with_prior=True) < _LARGEST_DECREMENT else None


def _may_be_unbounded(model: Model) -> bool:
    return has_noise_funnel(model) or any(
        np.any(p.prior.log_density(np.array(p.prior.support), {"sigma": 1.0}) == np.inf)
        for p in model.parameters
        if p.prior
    )


def _theta_range(integrand: Integrand, peak: Peak, sds: float) -> Array:
    reach = sds * np.linalg.norm(peak.root, axis=1)
    return integrand.theta_of_z(peak.position + np.outer([-1, 1], reach))


def _top_near(integrand: Integrand, peak: Peak) -> tuple[float, Array]:
    """The best of every way to hold some parameters at bounds or kinks and free the rest."""
    low, high = _theta_range(integrand, peak, _NEAR)
    choices = []
    for j, parameter in enumerate(integrand.model.parameters):
        places = [end for end in integrand.bounds[j] if math.isfinite(end)]
        if parameter.prior and parameter.prior.kink is not None:
            places = [parameter.prior.kink]
        slack = (high[j] - low[j]) / 10
        choices.append([*(x for x in places if low[j] - slack <= x <= high[j] + slack), math.nan])
    best = -math.inf, peak.position
    for held in product(*choices):
        found = _top_holding(integrand, peak, np.array(held))
        # A free parameter that has crept up to its kink must not displace the exact value.
        if found[0] > best[0] + 1e-10 + 1e-15 * abs(found[0]):
            best = found
    return best


def _top_holding(integrand: Integrand, peak: Peak, held: Array) -> tuple[float, Array]:
    """`held` is NaN for the parameters that are free."""
    free = np.isnan(held)

    def theta_at(z: Array) -> Array:
        return np.where(free, integrand.theta_of_z(z), held)

    def density(z: Array) -> Array:
        theta = theta_at(z)
        total = log_prior(integrand.model, theta) + integrand.log_likelihood(theta)
        return np.where(total < np.inf, total, -np.inf)

    order, count = np.argsort(free, kind="stable"), int(np.sum(~free))
    root = np.linalg.qr(peak.root[order].T, mode="r").T
    shifts = np.where(np.arange(len(held)) < integrand.linear, held - peak.position, 0.0)[order][
        :count
    ]
    moved = root[:, :count] @ np.linalg.solve(root[:count, :count], shifts)
    start, root = peak.position + moved[np.argsort(order)], root[np.argsort(order), count:]
    if density(start[None])[0] == -np.inf:
        start = peak.position
    for step in (0.03, 1e-3) if free.any() else ():
        if top := climb(density, start, root, step):
            start, root = top.position, top.root
    return float(density(start[None])[0]), theta_at(start[None])[0]
