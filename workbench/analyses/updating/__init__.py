"""How the data turned the prior into the posterior."""

from dataclasses import dataclass

from workbench.analyses.updating.conjugate import ConjugateUpdate, conjugate_update
from workbench.analyses.updating.curves import Densities, densities
from workbench.fits.estimates import Posterior
from workbench.fits.fit import Fit
from workbench.model.glm import as_glm
from workbench.verify.analysis import Analysis


@dataclass(frozen=True)
class Updating:
    fit: Fit
    densities: tuple[Densities, ...]  # of the first few parameters
    conjugate: ConjugateUpdate | None


def compute(analysis: Analysis) -> Updating | str | None:
    """A string is the reason why the model has no GLM view."""
    fit = analysis.best
    if fit is None or not isinstance(fit.estimate, Posterior):
        return None
    if isinstance(model := as_glm(analysis.model), str):
        return model
    found = densities(model, fit.estimate, analysis.seed)
    return Updating(fit, found, conjugate_update(model, analysis.reference))
