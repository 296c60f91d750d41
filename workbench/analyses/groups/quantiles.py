"""Quantiles of many distributions at once, at Normal scores, which keep both tails' digits."""

from collections.abc import Callable, Sequence
from operator import attrgetter

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.fits.marginals import Marginal, TransformedNormal
from workbench.model import space
from workbench.model.model import Model
from workbench.reference.marginals import Beta, Gamma, InverseGamma, RootInverseGamma, StudentT

type Bounds = tuple[float, float]

_TINY = 1e-280
_SCORE_TOLERANCE = 1e-7
_HALVINGS = 64
_NEAR_ONE = 9.0  # in log odds


def _by_tail(
    lower: Callable[..., Array], upper: Callable[..., Array], z: Array, *shapes: Array
) -> Array:
    """`z` is increasing, and each function takes the shapes and the probability of its tail."""
    tails = special.ndtr(-np.abs(z))
    return np.hstack([lower(*shapes, tails[z <= 0]), upper(*shapes, tails[z > 0])])


def _beta_below(alpha: Array, beta: Array, log_odds: Array) -> Array:
    """The distribution function, from whichever of x and 1 - x has the digits."""
    small, below = special.expit(-np.abs(log_odds)), np.empty(log_odds.shape)
    # `betaincc` is far slower, so it is kept for where x itself is close to 1.
    near = log_odds > _NEAR_ONE
    below[near] = special.betaincc(beta[near], alpha[near], small[near])
    below[~near] = special.betainc(alpha[~near], beta[~near], special.expit(log_odds[~near]))
    return below


def _lower_log_odds(alpha: Array, beta: Array, tail: Array) -> Array:
    u = special.logit(special.betaincinv(alpha, beta, tail))
    alpha, beta, tail = np.broadcast_arrays(alpha, beta, tail)
    # SciPy's inverse is wrong for some shapes, such as (1000, 1e9), so each value is verified.
    gaps = special.ndtri(_beta_below(alpha, beta, u)) - special.ndtri(tail)
    if (wrong := ~(np.abs(gaps) < _SCORE_TOLERANCE)).any():
        a, b, p = alpha[wrong], beta[wrong], tail[wrong]
        low, high = np.full(len(a), -700.0), np.full(len(a), 700.0)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            below = _beta_below(a, b, middle) < p
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        u[wrong] = middle
    # Where x would underflow, the first term of the tail's series is exact.
    leading_term = (np.log(tail * alpha) + special.betaln(alpha, beta)) / alpha
    return np.where(u > np.log(_TINY), u, leading_term)


def _beta(z: Array, alpha: Array, beta: Array) -> Array:
    return _by_tail(_lower_log_odds, lambda a, b, p: -_lower_log_odds(b, a, p), z, alpha, beta)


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
    Gamma: (_gamma, ("shape", "rate")),
    InverseGamma: (_inverse_gamma, ("shape", "scale")),
    RootInverseGamma: (
        lambda *arguments: _inverse_gamma(*arguments) / 2,
        ("variance.shape", "variance.scale"),
    ),
    StudentT: (_student, ("nu", "location", "scale")),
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
