"""Closed-form fits of all the groups at once, where one at a time would be too slow.

Each is held to the identity that a single exact fit is: prior times likelihood, row by row, equals
the posterior times the evidence. A group that misses it is left for the ordinary path.
"""

import time
from typing import Any

import numpy as np
from scipy import special

from workbench.analyses.groups.group import FittedGroup
from workbench.analyses.groups.quantiles import bounds_of, unconstrained_quantiles
from workbench.analyses.groups.split import Split
from workbench.arrays import Array, random_stream
from workbench.checks.density import evidence_identity
from workbench.fits.fit import Reference
from workbench.fits.marginals import Marginal
from workbench.fits.summary import interval_ends
from workbench.model import space
from workbench.model.glm import Glm, as_glm
from workbench.reference import beta_binomial, conjugate_linear, gamma_poisson
from workbench.reference.conjugate import ConjugateUpdate
from workbench.reference.density import log_prior

_ROUNDING = 1e-13  # of the terms in a log density
_POINTS = 3


def _update(model: Glm, edges: Array) -> tuple[ConjugateUpdate[Any], str] | None:
    """With its description. Conjugacy does not depend on the rows, so the pooled model decides."""
    regression = "The Normal-inverse-gamma prior is conjugate."
    if "sigma" in model.known:
        regression = "With known noise and Normal or flat priors, the posterior is exactly Normal."
    for form, description in (
        (beta_binomial, "The Beta prior is conjugate, so the posterior is a Beta."),
        (gamma_poisson, "The prior is conjugate, so the posterior is a Gamma."),
        (conjugate_linear, regression),
    ):
        if isinstance(form.match(model), Reference):
            return form.update_groups(model, edges), description
    return None


def _log_joint(model: Glm, split: Split, theta: Array) -> Array:
    """For each group at its own row of `theta`."""
    rows, own = model.rows, np.repeat(theta, np.diff(split.edges), axis=0)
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


def fit_together(split: Split, interval: float) -> dict[str, FittedGroup]:
    """The groups that have a closed form and pass their check, by level."""
    start, model = time.perf_counter(), as_glm(split.model)
    if isinstance(model, str) or (found := _update(model, split.edges)) is None:
        return {}
    batch, description = found
    points = batch.interior.draw(model, _POINTS, random_stream(0, "identity"))
    joint = np.array([_log_joint(model, split, theta) for theta in points])
    log_density, posteriors = batch.posterior.log_density(points), batch.posterior.unstack()
    allowances = _ROUNDING * (batch.magnitude + np.abs(joint).max(axis=0))
    passed = []
    for i, normaliser in enumerate(batch.log_normaliser.tolist()):
        sides = joint[:, i], log_density[:, i]
        check = evidence_identity(
            *sides, normaliser, float(allowances[i]), "prior times likelihood"
        )
        if check.verdict == "pass" and np.isfinite(allowances[i]):
            passed.append((i, normaliser, check))
    if not passed:
        return {}
    marginals = [posteriors[i].marginals(model) for i, _, _ in passed]
    summaries = _summaries(split, marginals, interval)
    seconds, groups = (time.perf_counter() - start) / len(passed), {}
    for (i, normaliser, check), own, summary in zip(passed, marginals, summaries, strict=True):
        level = split.usable[i]
        reference = Reference("closed_form", description, log_normaliser=normaliser)
        groups[level] = FittedGroup.conjugate(
            level, reference, posteriors[i], own, summary, check, seconds
        )
    return groups
