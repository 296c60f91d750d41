"""The reference as a fit of its own, with the checks that bear on it."""

from typing import TYPE_CHECKING

import numpy as np

from workbench.arrays import random_stream
from workbench.checks import density as density_checks
from workbench.fits.estimates import Lattice
from workbench.fits.fit import Reference
from workbench.model.model import Model
from workbench.model.rounding import row_rounding
from workbench.reference.density import log_joint
from workbench.verdicts import Check

if TYPE_CHECKING:
    from workbench.inference.confirmation import Confirmation

_POINTS = 4


def identity_with_pymc(reference: Reference, confirmation: "Confirmation") -> tuple[Check, ...]:
    if reference.log_density is None or reference.log_normaliser is None:
        return ()
    check = density_checks.evidence_identity(
        confirmation.log_joint,
        reference.log_density(confirmation.theta),
        reference.log_normaliser,
        confirmation.rounding + reference.error,
        "PyMC's model",
    )
    return (check,)


def agreement_with_pymc(model: Model, confirmation: "Confirmation") -> Check:
    """PyMC's log density against the one that the family and the priors give in NumPy."""
    error = np.abs(confirmation.log_joint - log_joint(model, confirmation.theta)).max()
    return density_checks.same_model(float(error), confirmation.rounding)


def identity_with_rows(model: Model, reference: Reference) -> tuple[Check, ...]:
    """Without PyMC, the posterior's algebra is held against prior times likelihood, row by row."""
    posterior = reference.posterior
    # A lattice is made from that same product, so the identity could not fail.
    if posterior is None or isinstance(posterior, Lattice):
        return ()
    if reference.log_density is None or reference.log_normaliser is None:
        return ()
    theta = posterior.draw(model, _POINTS, random_stream(0, "identity"))
    # Draws round onto a bound where the density is infinite.
    bounds = np.array([parameter.support for parameter in model.parameters])
    if np.any((theta <= bounds[:, 0]) | (theta >= bounds[:, 1])):
        theta = np.array([[marginal.mean for marginal in posterior.marginals(model).values()]])
        theta = theta[:, : len(model.names)]
    joint = log_joint(model, theta)
    # What rounding alone does, seen by moving theta a few units in the last place.
    nudges = 1 + 16 * np.finfo(float).eps * random_stream(0, "nudge").choice([-1, 1], theta.shape)
    log_posterior = reference.log_density(theta)
    rounding = 30 * np.abs(reference.log_density(theta * nudges) - log_posterior).max()
    rounding += row_rounding(model, theta)
    allowance = float(rounding + 1e-13 * np.abs(joint).max() + reference.error)
    source = "prior times likelihood"
    return (
        density_checks.evidence_identity(
            joint, log_posterior, reference.log_normaliser, allowance, source
        ),
    )


def numerical_checks(reference: Reference) -> tuple[Check, ...]:
    return (
        (density_checks.quadrature_error(reference.error),)
        if reference.kind == "quadrature"
        else ()
    )
