"""The most exact independent answer that a model has."""

from collections.abc import Callable

from workbench.fits.fit import Reference
from workbench.model.glm import Glm, as_glm
from workbench.model.model import Model
from workbench.reference import (
    beta_binomial,
    conjugate_linear,
    gamma_poisson,
    noise_quadrature,
    wishart,
)

# Best first, and all before quadrature. Each takes the model or says why it cannot.
_MATCHERS: tuple[Callable[[Glm], Reference | str], ...] = (
    beta_binomial.match,
    gamma_poisson.match,
    wishart.match,
    conjugate_linear.match,
    noise_quadrature.match,
)


def find_reference(model: Model) -> Reference:
    glm = as_glm(model)
    if not isinstance(glm, str):
        return _find(glm)
    found: Reference | str = glm
    if model.family_name == "gaussian":
        from workbench.reference.multilevel.gaussian.match import match

        found = match(model)
    if isinstance(found, str):
        return Reference("none", f"No formula or quadrature covers this model, because {found}.")
    return found


def _find(model: Glm) -> Reference:
    reasons = {}
    for match in _MATCHERS:
        found = match(model)
        if isinstance(found, Reference):
            return found
        reasons[match] = found
    # Imported only now, as most quick runs have had their answer.
    from workbench.reference.quadrature import match as quadrature

    if isinstance(found := quadrature.match(model), Reference):
        return found
    # Of the reasons against a formula, only that of the nearest one would help a user.
    formula = f"A {model.family.title} model of this form has no formula for its posterior"
    if model.family_name == "gaussian":
        formula = f"The posterior has no formula, because {reasons[noise_quadrature.match]}"
    return Reference("none", f"{formula}, and {found}.")
