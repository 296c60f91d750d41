"""Closed-form fits of all the groups at once, where one at a time would be too slow.

Each is held to the identity that a single exact fit is: prior times likelihood, row by row, equals
the posterior times the evidence. A group that misses it is left for the ordinary path.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.analyses.groups.group import Group
from workbench.analyses.groups.quantiles import bounds_of, unconstrained_quantiles
from workbench.analyses.groups.split import Split
from workbench.arrays import Array, random_stream
from workbench.checks.density import evidence_identity
from workbench.fits.estimates import Posterior
from workbench.fits.fit import Fit, Reference
from workbench.fits.marginals import Marginal
from workbench.fits.summary import interval_ends
from workbench.model import space
from workbench.priors.densities import LOG_2PI
from workbench.reference import beta_binomial, conjugate_linear, gamma_poisson, linear
from workbench.reference.beta_binomial import BetaPosterior
from workbench.reference.conjugate_linear import NormalInverseGammaPosterior, NormalPosterior
from workbench.reference.density import log_prior
from workbench.reference.gamma_poisson import GammaPosterior

_ROUNDING = 1e-13  # of the terms in a log density
_NEARLY_SINGULAR = 1e-9
_POINTS = 3


@dataclass(frozen=True)
class _Batch:
    posteriors: Sequence[Posterior]
    description: str
    log_normaliser: Array  # NaN for a group that needs the ordinary path
    theta: Array  # (points, groups, parameters), at which to test the identity
    log_density: Array  # the posterior's, at those points
    magnitude: Array  # of the terms that cancel in the identity


def _arguments(split: Split) -> dict[str, float]:
    prior = split.model.parameters[-1].prior
    assert prior is not None
    return prior.arguments


def _rates(split: Split, rng: np.random.Generator) -> _Batch:
    y, n, prior = split.model.rows.response, split.model.rows.size, _arguments(split)
    a, b = prior.get("alpha", 1.0), prior.get("beta", 1.0)
    alpha, beta = a + split.totals(y), b + split.totals(n - y)
    factorials = special.gammaln([n + 1, y + 1, n - y + 1])
    ways = split.totals(factorials[0] - factorials[1] - factorials[2])
    integral = special.betaln(alpha, beta)
    p = rng.beta(alpha + 1, beta + 1, (_POINTS, len(alpha)))
    return _Batch(
        list(map(BetaPosterior, alpha.tolist(), beta.tolist())),
        "The Beta prior is conjugate, so the posterior is a Beta.",
        ways + integral - special.betaln(a, b),
        p[..., None],
        (alpha - 1) * np.log(p) + (beta - 1) * np.log1p(-p) - integral,
        special.gammaln(alpha + beta + 2),
    )


def _counts(split: Split, rng: np.random.Generator) -> _Batch:
    y, exposure, prior = split.model.rows.response, split.model.rows.size, _arguments(split)
    a, b = prior.get("alpha", 1.0), prior.get("beta", prior.get("lam", 0.0))
    shape, rate = a + split.totals(y), b + split.totals(exposure)
    integral = special.gammaln(shape) - shape * np.log(rate)
    constant = split.totals(y * np.log(exposure) - special.gammaln(y + 1))
    mu = rng.gamma(shape + 1, 1 / rate, (_POINTS, len(shape)))
    return _Batch(
        list(map(GammaPosterior, shape.tolist(), rate.tolist())),
        "The prior is conjugate, so the posterior is a Gamma.",
        constant + integral - (special.gammaln(a) - a * np.log(b) if b else 0.0),
        mu[..., None],
        (shape - 1) * np.log(mu) - rate * mu - integral,
        special.gammaln(shape + 2) + np.abs(integral),
    )


def _factors(split: Split, sigma: float, prior: Array) -> Array:
    """Each group's R factor of its rows [X y] / sigma and the prior's rows."""
    rows, counts = split.model.rows, np.diff(split.edges)
    table = np.column_stack([rows.design, rows.response]) / sigma
    width = table.shape[1]
    # Rows of zeros keep the factor square for the smallest group.
    prior = np.vstack([prior, np.zeros((width, width))])
    factors = np.empty((len(counts), width, width))
    for count in np.unique(counts):
        alike = np.flatnonzero(counts == count)
        own = table[split.edges[alike, None] + np.arange(count)]
        shared = np.broadcast_to(prior, (len(alike), *prior.shape))
        factors[alike] = np.linalg.qr(np.concatenate([own, shared], axis=1), mode="r")
    return factors * np.where(np.diagonal(factors, 0, 1, 2) < 0, -1.0, 1.0)[..., None]


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]


def _lines(split: Split, rng: np.random.Generator) -> _Batch:
    model, counts = split.model, np.diff(split.edges)
    prior, width = linear.normal_prior_rows(model), model.coefficient_count
    sigma = model.known.get("sigma", 1.0)
    factors = _factors(split, sigma, prior.at(sigma))
    roots, squares = factors[:, :width, :width], factors[:, width, width] ** 2
    diagonals = np.diagonal(roots, 0, 1, 2).copy()
    singular = np.any(diagonals <= _NEARLY_SINGULAR * np.linalg.norm(roots, axis=1), axis=1)
    roots[singular] = np.eye(width)
    inverses = np.linalg.inv(roots)
    means = _times(inverses, factors[:, :width, width])
    volume = np.where(singular, np.nan, np.log(diagonals).sum(axis=1))
    constant = prior.log_constant - (counts - width) * LOG_2PI / 2 - volume
    z = rng.standard_normal((_POINTS, *means.shape))
    log_density = volume - (width * LOG_2PI + np.sum(z**2, axis=-1)) / 2
    magnitude = np.sqrt(counts) * np.linalg.norm(factors[..., width], axis=1)
    if "sigma" in model.known:
        return _Batch(
            list(map(NormalPosterior, means, roots)),
            "With known noise and Normal or flat priors, the posterior is exactly Normal.",
            constant - (counts + prior.powers.sum()) * np.log(sigma) - squares / 2,
            means + _times(inverses, z),
            log_density,
            magnitude,
        )
    a, b = _arguments(split)["alpha"], _arguments(split)["beta"]
    shape, scale = a + (counts + len(prior.table) - width) / 2, b + squares / 2
    integral = special.gammaln(shape) - shape * np.log(scale)
    variance = scale / rng.standard_gamma(np.abs(shape) + 1, (_POINTS, len(shape)))
    sd = np.sqrt(variance)[..., None]
    return _Batch(
        list(map(NormalInverseGammaPosterior, means, roots, shape.tolist(), scale.tolist())),
        "The Normal-inverse-gamma prior is conjugate.",
        constant + integral - special.gammaln(a) + a * np.log(b),
        np.concatenate([means + sd * _times(inverses, z), sd**2], axis=-1),
        log_density - (shape + 1 + width / 2) * np.log(variance) - scale / variance - integral,
        magnitude / np.sqrt(scale / shape) + np.abs(integral),
    )


# Conjugacy does not depend on the rows, so the pooled model says which applies.
_BATCHES = (
    (beta_binomial.match, _rates),
    (gamma_poisson.match, _counts),
    (conjugate_linear.match, _lines),
)


def _log_joint(split: Split, theta: Array) -> Array:
    """For each group at its own row of `theta`."""
    model, rows = split.model, split.model.rows
    own = np.repeat(theta, np.diff(split.edges), axis=0)
    coefficients = own[:, : model.coefficient_count]
    linked = model.family.link.apply(coefficients) if model.direct else coefficients
    auxiliary = {name: np.ravel(values) for name, values in model.auxiliary_values(own).items()}
    eta = np.einsum("ij,ij->i", rows.design, linked)
    each = model.family.log_likelihood(rows.response, eta, rows.size, **auxiliary)
    return log_prior(model, theta) + split.totals(each)


def _summaries(split: Split, marginals: list[dict[str, Marginal]], interval: float) -> list[dict]:
    summaries: list[dict] = [{} for _ in marginals]
    z = special.ndtri(interval_ends(interval))
    for name in split.model.reported_names:
        each, bounds = [own[name] for own in marginals], bounds_of(split.model, name)
        ends = space.constrain(unconstrained_quantiles(each, z, bounds), *bounds).tolist()
        for summary, marginal, (lower, upper) in zip(summaries, each, ends, strict=True):
            summary[name] = {
                "mean": marginal.mean,
                "sd": marginal.sd,
                "lower": lower,
                "upper": upper,
            }
    return summaries


def fit_together(split: Split, interval: float) -> dict[str, Group]:
    """The groups that have a closed form and pass their check, by level."""
    start, model = time.perf_counter(), split.model
    make = next((make for match, make in _BATCHES if isinstance(match(model), Reference)), None)
    if make is None:
        return {}
    batch = make(split, random_stream(0, "identity"))
    joint = np.array([_log_joint(split, theta) for theta in batch.theta])
    allowances = _ROUNDING * (batch.magnitude + np.abs(joint).max(axis=0))
    passed = []
    for i, normaliser in enumerate(batch.log_normaliser.tolist()):
        sides = joint[:, i], batch.log_density[:, i]
        check = evidence_identity(
            *sides, normaliser, float(allowances[i]), "prior times likelihood"
        )
        if check.verdict == "pass" and np.isfinite(allowances[i]):
            passed.append((i, normaliser, check))
    if not passed:
        return {}
    marginals = [batch.posteriors[i].marginals(model) for i, _, _ in passed]
    summaries = _summaries(split, marginals, interval)
    seconds, groups = (time.perf_counter() - start) / len(passed), {}
    for (i, normaliser, check), own, summary in zip(passed, marginals, summaries, strict=True):
        fit = Fit("exact", batch.posteriors[i], summary, (check,), seconds=seconds)
        reference = Reference("closed_form", batch.description, log_normaliser=normaliser)
        groups[split.usable[i]] = Group(split.usable[i], reference, {"exact": fit}, fit, own)
    return groups
