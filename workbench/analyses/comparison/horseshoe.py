"""Coordinates in which a horseshoe's posterior is near enough to a Normal for bridge sampling.

Each coefficient is measured from its conditional mean, in conditional sds, which for a Gaussian
integrates it out. Each scale is then taken to its Normal score among the draws.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.fits.normal import NormalApproximation
from workbench.model.model import Model
from workbench.priors.densities import LOG_2PI
from workbench.reference.importance.coordinates import Warp
from workbench.reference.multilevel.joint import factoring_work
from workbench.reference.multilevel.transport import find_transports

_SCORES = np.arange(-4, 5) * 0.6
_USUAL_WORK, _MOST_WORK = 2e7, 2e8  # of one pass over the draws, in rows' log likelihoods
_LEAST_DRAWS = 3000


def affordable_draws(model: Model) -> int:
    """Each needs a Cholesky factor of its own."""
    if _LEAST_DRAWS * (work := factoring_work(model)) > _MOST_WORK:
        raise NoAnswerError(
            "Under a horseshoe, bridge sampling takes up to about 300 coefficients. Compare by "
            "leave-one-out."
        )
    return max(int(_USUAL_WORK / work), _LEAST_DRAWS)


class HorseshoeCoordinates:
    """A point is the unconstrained scales, and then the rest in standard coordinates."""

    def __init__(self, model: Model, theta: Array) -> None:
        """`theta` is (draws, parameters)."""
        if not (found := find_transports(model)):
            raise NoAnswerError("No point with a finite density was found for bridge sampling.")
        self._transport = transport = found[0][0]
        middle = model.space.constrain(model.space.unconstrain(theta).mean(axis=0, keepdims=True))
        transport.refit(transport.quadratics(middle, transport.rows_at(middle)[0]), middle[0])
        self.is_global = transport.searched

    def _blocks(self, points: Array) -> list[Array]:
        return np.split(points, range(self._transport.block, len(points), self._transport.block))

    def points(self, theta: Array) -> Array:
        transport, found = self._transport, []
        for block in self._blocks(theta):
            outer = transport.outer_of(block)
            standard = transport.normal(outer).standardise(transport.vectors_of(block))
            found.append(np.hstack([outer, standard]))
        return np.vstack(found)

    def log_joint(self, points: Array) -> Array:
        transport, found = self._transport, []
        for block in self._blocks(points):
            outer, standard = np.split(block, [len(self.is_global)], axis=1)
            theta = transport.theta_at(outer, normal := transport.normal(outer), standard)
            own = transport.log_weights(theta, outer, normal, standard, transport.rows_at(theta)[1])
            found.append(own - np.sum(standard**2 + LOG_2PI, axis=1) / 2)
        return np.concatenate(found)

    def proposal(self, points: Array) -> "WarpedNormal":
        """All follow the global scales. Other correlations are kept as they exceed the noise."""
        count = len(self.is_global)
        knots = np.quantile(points[:, :count], special.ndtr(_SCORES), axis=0).T
        distinct = [np.unique(own, return_index=True) for own in knots]  # a chain may repeat itself
        if min(len(values) for values, _ in distinct) < 3 or not points.std(axis=0).all():
            raise NoAnswerError("The draws do not move in every direction. Raise `draws`.")
        warps = [Warp(_SCORES[first], values) for values, first in distinct]
        scores = _scored(warps, points)[0]
        mean, shared = scores.mean(axis=0), np.flatnonzero(self.is_global)
        centred, others = scores - mean, np.delete(np.arange(len(mean)), shared)
        slopes = np.linalg.lstsq(centred[:, shared], centred)[0]
        covariance = np.cov(centred[:, shared] @ slopes, rowvar=False)
        residuals = centred - centred[:, shared] @ slopes
        for block in (others[others < count], others[others >= count]):
            covariance[np.ix_(block, block)] += _shrunk_covariance(residuals[:, block])
        return WarpedNormal(warps, NormalApproximation(mean, np.linalg.cholesky(covariance)))


def _shrunk_covariance(centred: Array) -> Array:
    """Towards its diagonal, by as much as two halves of the draws differ."""
    sds = centred.std(axis=0)
    halves = (half.T @ half / len(half) for half in np.array_split(centred / sds, 2))
    a, b = (own - np.diag(own.diagonal()) for own in halves)
    share = np.clip(4 * np.vdot(a, b) / (np.vdot(a + b, a + b) or 1), 0, 1)
    return (np.eye(len(sds)) + share * (a + b) / 2) * np.outer(sds, sds)


def _scored(warps: list[Warp], points: Array) -> tuple[Array, Array]:
    """With the log Jacobian."""
    scores, log_jacobian = points.copy(), np.zeros(len(points))
    for j, warp in enumerate(warps):
        scores[:, j], slopes = warp.score(points[:, j])
        log_jacobian -= np.log(slopes)
    return scores, log_jacobian


@dataclass(frozen=True)
class WarpedNormal:
    warps: list[Warp]  # of the first coordinates
    normal: NormalApproximation

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        points = self.normal.at(rng.standard_normal((count, len(self.normal.root))))
        for j, warp in enumerate(self.warps):
            points[:, j] = warp.value(points[:, j])[0]
        return points

    def log_density(self, points: Array) -> Array:
        scores, log_jacobian = _scored(self.warps, points)
        z = np.linalg.solve(self.normal.root, (scores - self.normal.mean).T).T
        return self.normal.log_density(z) + log_jacobian
