"""The reference's Gibbs sampler, as a method."""

from workbench.fits.fit import Answer
from workbench.model.model import Model
from workbench.reference import gibbs
from workbench.spec.methods import GibbsOptions


def fit(model: Model, options: GibbsOptions, seed: int) -> Answer:
    reference = gibbs.sample(model, draws=options.draws, chains=options.chains, seed=seed)
    assert reference.posterior is not None
    return Answer(reference.posterior, notes=(reference.description,))
