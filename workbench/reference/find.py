"""The most exact independent answer that a model has."""

from collections.abc import Callable

from workbench.fits.fit import Reference
from workbench.model.model import Model
from workbench.reference import (
    beta_binomial,
    conjugate_linear,
    gamma_poisson,
    noise_quadrature,
    wishart,
)

# Best first. Each takes the model or says why it cannot.
_MATCHERS: tuple[Callable[[Model], Reference | str], ...] = (
    beta_binomial.match,
    gamma_poisson.match,
    wishart.match,
    conjugate_linear.match,
    noise_quadrature.match,
)


def find_reference(model: Model) -> Reference:
    reasons = []
    for match in _MATCHERS:
        found = match(model)
        if isinstance(found, Reference):
            return found
        reasons.append(found)
    return Reference("none", f"There is no closed form, as {reasons[-1]}.")
