"""Coordinates in which a multilevel posterior is nearly a product: outer ones, and a Normal.

The outer parameters are the scales and any bounded coefficients, unconstrained. Given them, the
effects and the other coefficients are close to the `JointNormal`, whose coordinates are `standard`.
"""

from itertools import islice

import numpy as np

from workbench.arrays import Array
from workbench.model.model import Model
from workbench.priors.densities import LOG_2PI
from workbench.reference import newton
from workbench.reference.density import log_prior
from workbench.reference.multilevel.joint import FreeCoefficients, JointNormal, JointSystem, laplace
from workbench.reference.multilevel.levels import (
    Levels,
    Quadratics,
    common_model,
    in_level_order,
    largest_first,
)
from workbench.reference.newton import Peak
from workbench.reference.peaks import integrand_of, is_log_concave, starts

_MOST_ROUNDS = 12


def find_transports(model: Model) -> list[tuple["Transport", Peak]]:
    """One for each start, with the peak of its outer parameters. The heaviest is first."""
    model = in_level_order(model)
    integrand, found = integrand_of(common_model(model)), []
    most = 1 if is_log_concave(model) else None
    for position, root in islice(starts.following_data_or_priors(integrand), most):
        transport = Transport(model, integrand.theta_of_z(position[None])[0], root)
        if peak := transport.settle():
            found.append((transport, peak))
    return sorted(found, key=lambda pair: -pair[1].log_mass)


class Transport:
    """Points lie along the first axis. A normal is None where it could not be factorised."""

    def __init__(self, model: Model, start: Array, root: Array) -> None:
        self.model, self.common = model, common_model(model)
        self.levels = [Levels(model, term) for term in largest_first(model)]
        self.count = len(model.variables[0].parameters)
        self.is_free = ~self.common.space.transformed & (np.arange(len(start)) < self.count)
        self.theta = np.pad(start, (0, len(model.names) - len(start)))
        self.basis = np.linalg.qr(root[self.is_free].T, mode="r").T
        self.step: Array | None = None

    def settle(self) -> Peak | None:
        """Fit the quadratics at the mode and climb the outer parameters, in turn."""
        effects, peak = JointSystem(self.model, self.levels[0]), None
        root = np.eye(np.sum(~self.is_free)) / 10
        for _ in range(_MOST_ROUNDS):
            self.theta = laplace(effects, self.theta, tolerance=0.1)[1]
            here = self.theta[None]
            for _ in range(1 if peak else 3):
                near = self.quadratics(here, self.rows_at(here)[0])
            self.refit(near, self.theta)
            start = self.outer_of(here)[0]
            if not (peak := newton.climb(self._heights, start, peak.root if peak else root, 0.3)):
                return None
            normal = self.normal(peak.position)
            assert normal is not None
            moved = normal.standardise(self.vectors_of(here)[0])[len(self.system.places) :]
            self.theta = self._along(peak.position[None])[0][0]
            last = normal.lower[len(normal.lower) - len(moved) :, len(normal.lower) - len(moved) :]
            self.basis = self.basis @ np.linalg.inv(last).T
            if max(peak.distance(start), np.abs(moved).max(initial=0)) < 0.5:
                break
        return peak

    def quadratics(self, theta: Array, total: Array) -> Quadratics:
        near = Quadratics.at(self.model, self.model.named(theta), total, self.step)
        self.step = near.step.mean(axis=0, keepdims=True)
        return near

    def refit(self, near: Quadratics, theta: Array) -> None:
        """To these quadratics, and to the coefficients' prior within an sd of `theta`."""
        self.origin = origin = theta[: len(self.is_free)].copy()
        steps = np.zeros((len(origin), len(self.basis)))
        steps[self.is_free] = self.basis
        score, precision = np.zeros(0), np.zeros((0, 0))
        if steps.size:
            heights = newton.heights_around(lambda at: log_prior(self.common, at), origin, steps)
            falls = log_prior(self.common, origin) - heights
            score, precision = newton.slope_and_curvature(falls, len(self.basis))
            values, vectors = np.linalg.eigh(precision)
            precision = vectors * np.abs(values) @ vectors.T
        free = FreeCoefficients(steps[: self.count], precision, score)
        self.near, self.system = near, JointSystem(self.model, self.levels[0], free)
        fixed = self.common.mean.evaluate(self.common.named(origin), self.model.rows.encoded)
        self.system.weigh(near.weights[0], near.slopes_at(fixed)[0])
        self.held = np.flatnonzero(~self.is_free[: self.count])
        self.lost = self.system.lost_score(near.weights.T * self.system.linear[:, self.held])
        self.factors = [(levels, levels.information(near.weights)) for levels in self.levels]
        self.steps = self.basis

    def outer_of(self, theta: Array) -> Array:
        return self.common.space.unconstrain(theta[:, : len(self.is_free)])[:, ~self.is_free]

    def vectors_of(self, theta: Array) -> Array:
        offsets = (theta[:, : len(self.origin)] - self.origin)[:, self.is_free]
        return np.hstack([theta[:, self.system.places], np.linalg.solve(self.steps, offsets.T).T])

    def _unconstrained(self, outer: Array) -> Array:
        found = np.tile(self.origin, (len(outer), 1))
        found[:, ~self.is_free] = outer
        return found

    def normal(self, outer: Array) -> JointNormal | None:
        theta = self.common.space.constrain(self._unconstrained(outer[None]))
        score = self.system.score - self.lost @ (theta[0] - self.origin)[self.held]
        try:
            return JointNormal(self.system, self.common.named(theta), score)
        except np.linalg.LinAlgError:
            return None

    def theta_at(self, outer: Array, normals: list[JointNormal | None], standard: Array) -> Array:
        pairs, places = zip(normals, standard, strict=True), self.system.places
        vectors = np.array([normal.at(own) if normal else own * np.nan for normal, own in pairs])
        theta = np.empty((len(outer), len(self.theta)))
        theta[:, : len(self.origin)] = self.common.space.constrain(self._unconstrained(outer))
        theta[:, np.flatnonzero(self.is_free)] += vectors[:, len(places) :] @ self.steps.T
        theta[:, places] = vectors[:, : len(places)]
        return theta

    def rows_at(self, theta: Array) -> tuple[Array, Array]:
        """Each row's total of the mean's terms, and its log likelihood."""
        model, values = self.model, self.model.named(theta)
        total = model.mean.evaluate(values, model.rows.encoded)
        return total, model.log_likelihood_at(values, model.rows, total)

    def log_weights(
        self,
        theta: Array,
        outer: Array,
        normals: list[JointNormal | None],
        standard: Array,
        heights: Array,
    ) -> Array:
        """The log joint density of `outer` and `standard`, less the standard Normal's."""
        common, z = np.split(theta, [len(self.origin)], axis=1)
        found = heights.sum(axis=1) + log_prior(self.common, common)
        found += self.common.space.log_jacobian(self._unconstrained(outer))
        found += [normal.log_volume if normal else np.nan for normal in normals]
        found += (np.sum(standard**2, axis=1) - np.sum(z**2, axis=1)) / 2
        found += np.linalg.slogdet(self.steps)[1] + len(self.steps) * LOG_2PI / 2
        return np.where(found < np.inf, found, -np.inf)

    def _along(self, outer: Array, standard: Array | None = None) -> tuple[Array, Array]:
        """Theta and its log weight, by default at the Normal's centre."""
        if standard is None:
            standard = np.zeros((len(outer), len(self.system.score)))
        normals = [self.normal(each) for each in outer]
        theta = self.theta_at(outer, normals, standard)
        return theta, self.log_weights(theta, outer, normals, standard, self.rows_at(theta)[1])

    def _heights(self, outer: Array) -> Array:
        return np.concatenate([self._along(each[None])[1] for each in outer])

    def start_near(self, peak: Peak, rng: np.random.Generator) -> Array:
        outer = peak.position + peak.root @ rng.standard_normal(len(peak.root))
        theta, log_weight = self._along(outer[None], rng.normal(size=(1, len(self.system.score))))
        return theta[0] if np.isfinite(log_weight[0]) else self.theta
