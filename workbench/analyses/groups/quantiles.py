"""Quantiles of many distributions at once, at Normal scores, which keep both tails' digits."""

from collections.abc import Callable, Sequence
from operator import attrgetter

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.fits.marginals import Marginal, TransformedNormal
from workbench.model import space
from workbench.model.model import Model
from workbench.reference.marginals import (
    Beta,
    GammaMarginal,
    InverseGamma,
    RootInverseGamma,
    StudentTMarginal,
    beta_log_odds,
)

type Bounds = tuple[float, float]

_TINY = 1e-280


def _by_tail(
    lower: Callable[..., Array], upper: Callable[..., Array], z: Array, *shapes: Array
) -> Array:
    """`z` is increasing, and each function takes the shapes and the probability of its tail."""
    tails = special.ndtr(-np.abs(z))
    return np.hstack([lower(*shapes, tails[z <= 0]), upper(*shapes, tails[z > 0])])


def _beta(z: Array, alpha: Array, beta: Array) -> Array:
    return _by_tail(beta_log_odds, lambda a, b, p: -beta_log_odds(b, a, p), z, alpha, beta)


def _gamma(z: Array, shape: Array, rate: Array) -> Array:
    x = _by_tail(special.gammaincinv, special.gammainccinv, z, shape)
    leading_term = (special.log_ndtr(z) + special.gammaln(shape + 1)) / shape
    return np.where(x > _TINY, np.log(x), leading_term) - np.log(rate)


def _inverse_gamma(z: Array, shape: Array, scale: Array) -> Array:
    return -_gamma(-z[::-1], shape, scale)[:, ::-1]


def _student(z: Array, nu: Array, location: Array, scale: Array) -> Array:
    distinct, which = np.unique(nu.ravel(), return_inverse=True)
    standard = -np.sign(z) * special.stdtrit(distinct[:, None], special.ndtr(-np.abs(z)))
    return location + scale * standard[which]


# For each kind of marginal: its quantiles on the unconstrained scale, and their arguments.
_FORMULAS: dict[type, tuple[Callable[..., Array], tuple[str, ...]]] = {
    Beta: (_beta, ("alpha", "beta")),
    GammaMarginal: (_gamma, ("shape", "rate")),
    InverseGamma: (_inverse_gamma, ("shape", "scale")),
    RootInverseGamma: (
        lambda *arguments: _inverse_gamma(*arguments) / 2,
        ("variance.shape", "variance.scale"),
    ),
    StudentTMarginal: (_student, ("nu", "location", "scale")),
    TransformedNormal: (lambda z, location, scale: location + scale * z, ("location", "scale")),
}


def has_exact_tails(marginals: Sequence[Marginal]) -> bool:
    kinds = set(map(type, marginals))
    return len(kinds) == 1 and kinds <= _FORMULAS.keys()


def unconstrained_quantiles(marginals: Sequence[Marginal], z: Array, bounds: Bounds) -> Array:
    """Shape (marginals, scores), for increasing scores `z`."""
    if has_exact_tails(marginals):
        formula, arguments = _FORMULAS[type(marginals[0])]
        return formula(z, *np.array([*map(attrgetter(*arguments), marginals)]).T[..., None])
    x = np.array([marginal.quantile(special.ndtr(z)) for marginal in marginals])
    return space.unconstrain(np.clip(x, *np.nextafter(bounds, bounds[::-1])), *bounds)


def bounds_of(model: Model, name: str) -> Bounds:
    if name not in model.names:
        return bounds_of(model, "sigma2")[0] ** 0.5, bounds_of(model, "sigma2")[1] ** 0.5
    prior = model.parameters[model.names.index(name)].prior
    return prior.support if prior else (-np.inf, np.inf)
