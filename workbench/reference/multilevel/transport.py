"""Coordinates in which a hierarchy's posterior is nearly a product: outer ones, and a Normal.

The outer parameters are the scales and any bounded coefficients, unconstrained. Given them, the
effects and the other coefficients are close to the `JointNormal`, whose coordinates are `standard`.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from workbench.arrays import Array
from workbench.model.horseshoe import LOCAL
from workbench.model.hyperparameters import given_hyperparameters, typical_values
from workbench.model.model import Model
from workbench.priors.densities import LOG_2PI
from workbench.reference import newton
from workbench.reference.density import log_prior, log_prior_terms
from workbench.reference.learned import LearnedNormals
from workbench.reference.multilevel.joint import JointNormal, JointSystem, factoring_work, laplace
from workbench.reference.multilevel.levels import (
    Levels,
    Quadratics,
    common_model,
    in_level_order,
    largest_first,
)
from workbench.reference.newton import Peak
from workbench.reference.peaks import integrand_of, is_log_concave, starts

_MOST_ROUNDS, _MOST_PAIRS = 12, 200
_BLOCK_WORK = 100_000


def find_transports(model: Model) -> list[tuple["Transport", Peak]]:
    """One for each start, with the peak of its searched parameters. The heaviest is first."""
    model, found = in_level_order(model) if model.groups else model, []
    for start, root in _starts(model):
        transport = Transport(model, start, root)
        if peak := transport.settle():
            found.append((transport, peak))
    return sorted(found, key=lambda pair: -pair[1].log_mass)


def _starts(model: Model) -> Iterator[tuple[Array, Array]]:
    """Values of theta, each with a root of the covariance of the coupled coefficients."""
    typical, theta = typical_values(model), np.zeros(len(model.names))
    for name, value in typical.items():
        theta[model.spans[name]] = value
    integrand = integrand_of(common_model(given_hyperparameters(model, typical)))
    most, count = 1 if is_log_concave(model) else None, model.coupled_count
    for position, root in islice(starts.following_data_or_priors(integrand), most):
        theta[: len(position)] = integrand.theta_of_z(position[None])[0]
        yield theta.copy(), root[:count]
        # A learned scale may have one peak where its prior wants it, and one where the data do.
        wide = theta.copy()
        for prior, places in LearnedNormals(model).sets:
            if (name := prior.parents.get(scale := str(prior.kind.scale), "")) in typical:
                size = np.sqrt(np.mean(theta[places] ** 2)) / prior.arguments[scale]
                upper = model.parameters[model.spans[name].start].support[1]
                wide[model.spans[name]] = (
                    size if 3 * typical[name] < size < upper else typical[name]
                )
        if np.any(wide != theta):
            yield wide, root[:count]


class Transport:
    """Points lie along the first axis.

    Attributes:
        own: The places in theta of all but the group effects. `is_free` is about these.
        searched: Which outer parameters are not a horseshoe's local scales.
    """

    def __init__(self, model: Model, start: Array, root: Array) -> None:
        self.model, self.common, self.theta = model, common_model(model), start
        self.levels = [Levels(model, term) for term in largest_first(model)]
        self.own = np.r_[*(model.spans[variable.name] for variable in self.common.variables)]
        self.count, places = len(root), np.arange(len(self.own))
        self.is_free = ~self.common.space.transformed & (places < self.count)
        local = places[self.common.spans.get(LOCAL, slice(0))]
        self.searched = ~np.isin(places, local)[~self.is_free]
        self.learned = LearnedNormals(model)
        self.shrunk = np.searchsorted(places[self.is_free], self.learned.places)
        self.plain = np.setdiff1d(np.arange(self.is_free.sum()), self.shrunk)
        self._rebase(root[self.is_free[: self.count]])
        self.step: Array | None = None
        self.block = max(int(_BLOCK_WORK / (model.row_count + factoring_work(model))), 1)

    def _rebase(self, root: Array) -> None:
        """Learned priors stay diagonal, so that a scale near 0 costs the factor no digits."""
        self.basis = np.eye(len(root))
        self.basis[np.ix_(self.plain, self.plain)] = np.linalg.qr(root[self.plain].T, mode="r").T

    def settle(self) -> Peak | None:
        """Fit the quadratics at the mode and climb the outer parameters, in turn."""
        effects, peak = JointSystem(self.model), None
        root = np.eye(self.searched.sum()) / 10
        for _ in range(_MOST_ROUNDS):
            if self.levels:
                self.theta = laplace(effects, self.theta, tolerance=0.1)[1]
            here = self.theta[None]
            for _ in range(1 if peak else 3):
                near = self.quadratics(here, self.rows_at(here)[0])
            if not np.isfinite(near.curvatures).all():
                return None
            self.refit(near, self.theta)
            start = self.outer_of(here)[0, self.searched]
            if not (peak := newton.climb(self._heights, start, peak.root if peak else root, 0.3)):
                return None
            normal, free = self.normal(self._outer(peak.position[None])), len(self.basis)
            moved = normal.standardise(self.vectors_of(here))[0, len(self.system.places) :]
            self.theta = self.along(peak.position[None], np.zeros((1, len(self.system.score))))[0][
                0
            ]
            first = normal.lower.shape[1] - free
            self._rebase(self.steps @ np.linalg.inv(normal.lower[0, first:, first:]).T)
            if max(peak.distance(start), np.abs(moved).max(initial=0)) < 0.5:
                break
        return peak

    def quadratics(self, theta: Array, total: Array) -> Quadratics:
        near = Quadratics.at(self.model, self.model.named(theta), total, self.step)
        self.step = near.step.mean(axis=0, keepdims=True)
        return near

    def refit(self, near: Quadratics, theta: Array) -> None:
        """To these quadratics, and to the coefficients' fixed priors within an sd of `theta`."""
        self.origin, self.steps, self.near = theta[self.own], self.basis, near
        steps = np.zeros((len(self.own), len(self.steps)))
        steps[self.is_free] = self.steps
        self.prior = self._fixed_prior(steps[:, self.plain])
        model, linear = self.model, self.model.coupled_design()
        self.system = JointSystem(model, np.concatenate(linear @ steps[: self.count]))
        fixed = model.totals(self.common.named(self.origin), model.rows, with_groups=False)
        self.system.weigh(near.weights[0], near.slopes_at(fixed)[0])
        self.held = np.flatnonzero(~self.is_free[: self.count])
        changes = np.einsum("abr,brh->arh", near.weights[0], linear[..., self.held])
        self.lost = self.system.lost_score(np.vstack(changes))
        self.factors = [(levels, levels.information(near.weights)) for levels in self.levels]
        self._log_constant = np.linalg.slogdet(self.steps)[1] + len(self.steps) * LOG_2PI / 2

    def _fixed_prior(self, steps: Array) -> tuple[Array, Array]:
        """Its precision and score in the free coefficients."""
        precision, score = np.zeros(self.steps.shape), np.zeros(len(self.steps))
        learned = {self.model.names[j] for j in self.learned.places}

        def density(at: Array) -> Array:
            terms = log_prior_terms(self.common, at).items()
            return sum((x for name, x in terms if name not in learned), np.zeros(len(at)))

        if steps.size:
            falls = density(self.origin[None]) - newton.heights_around(density, self.origin, steps)
            score[self.plain], curvature = newton.slope_and_curvature(falls, len(self.plain))
            values, vectors = np.linalg.eigh(curvature)
            precision[np.ix_(self.plain, self.plain)] = vectors * np.abs(values) @ vectors.T
        return precision, score

    def outer_of(self, theta: Array) -> Array:
        return self.common.space.unconstrain(theta[:, self.own])[:, ~self.is_free]

    def vectors_of(self, theta: Array) -> Array:
        offsets = (theta[:, self.own] - self.origin)[:, self.is_free]
        return np.hstack([theta[:, self.system.places], np.linalg.solve(self.steps, offsets.T).T])

    def _unconstrained(self, outer: Array) -> Array:
        found = np.tile(self.origin, (len(outer), 1))
        found[:, ~self.is_free] = outer
        return found

    def sharpness(self, theta: Array) -> Array:
        """How much narrower sigma makes each row's likelihood than its quadratic."""
        span = self.common.spans.get("sigma") or self.common.spans.get("sigma2")
        if span is None:
            return np.ones(len(theta))
        ratio = self.origin[span.start] / theta[:, span.start]
        return np.sqrt(ratio) if self.model.has_variance_prior else ratio

    def normal(self, outer: Array) -> JointNormal:
        theta = self.common.space.constrain(self._unconstrained(outer))
        values = self.common.named(theta)
        score = self.system.score - (theta - self.origin)[:, self.held] @ self.lost.T
        precision, pull = (np.repeat(part[None], len(outer), axis=0) for part in self.prior)
        locations, sds = self.learned.at(values, len(outer))
        precision[:, self.shrunk, self.shrunk] += sds**-2
        pull[:, self.shrunk] += (locations - self.origin[self.learned.places]) / sds**2
        return JointNormal(self.system, values, score, self.sharpness(theta), (precision, pull))

    def theta_at(self, outer: Array, normal: JointNormal, standard: Array) -> Array:
        z, free = np.split(normal.at(standard), [len(self.system.places)], axis=1)
        theta = np.empty((len(outer), len(self.theta)))
        theta[:, self.own] = self.common.space.constrain(self._unconstrained(outer))
        theta[:, self.own[self.is_free]] += free @ self.steps.T
        theta[:, self.system.places] = z
        return theta

    def rows_at(self, theta: Array) -> tuple[Array, Array]:
        """Each row's totals, and its log likelihood."""
        model, values = self.model, self.model.named(theta)
        total = model.totals(values, model.rows)
        return total, model.log_likelihood_of(values, model.rows, total)

    def log_weights(
        self, theta: Array, outer: Array, normal: JointNormal, standard: Array, heights: Array
    ) -> Array:
        """The log joint density of `outer` and `standard`, less the standard Normal's."""
        found = heights.sum(axis=1) + log_prior(self.common, theta[:, self.own])
        found += self.common.space.log_jacobian(self._unconstrained(outer)) + normal.log_volume
        found += (np.sum(standard**2, axis=1) - np.sum(theta[:, self.system.places] ** 2, 1)) / 2
        return np.where(found < np.inf, found + self._log_constant, -np.inf)

    def _outer(self, searched: Array) -> Array:
        outer = np.repeat(self.outer_of(self.theta[None]), len(searched), axis=0)
        outer[:, self.searched] = searched
        return outer

    def noise(self, count: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((count, len(self.system.score)))

    def along(self, searched: Array, standard: Array) -> tuple[Array, Array]:
        """Theta and its log weight."""
        normal = self.normal(outer := self._outer(searched))
        theta = self.theta_at(outer, normal, standard)
        return theta, self.log_weights(theta, outer, normal, standard, self.rows_at(theta)[1])

    def weigh(self, searched: Array, standard: Callable[[int], Array]) -> Array:
        """The log weights alone, a block at a time. `standard` is told each block's length."""
        blocks = (searched[i : i + self.block] for i in range(0, len(searched), self.block))
        return np.concatenate([self.along(block, standard(len(block)))[1] for block in blocks])

    def _heights(self, searched: Array) -> Array:
        return self.weigh(searched, lambda count: np.zeros((count, len(self.system.score))))

    def marginal_peak(self, rough: Peak, rng: np.random.Generator) -> Peak | None:
        """With the Normal's part integrated out by the same few draws at every point."""
        half = self.noise(min(max(self.block // 2, 1), _MOST_PAIRS), rng)
        noise = np.vstack([half, -half])

        def heights(searched: Array) -> Array:
            each = (self.along(np.tile(own, (len(noise), 1)), noise)[1] for own in searched)
            return np.logaddexp.reduce(list(each), axis=1)

        return newton.climb(heights, rough.position, rough.root, 0.5)

    def start_near(self, peak: Peak, count: int, rng: np.random.Generator) -> Array:
        searched = peak.position + rng.standard_normal((count, len(peak.root))) @ peak.root.T
        theta, log_weights = self.along(searched, self.noise(count, rng))
        return np.where(np.isfinite(log_weights)[:, None], theta, self.theta)
