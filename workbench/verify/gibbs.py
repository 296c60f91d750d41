"""The reference's Gibbs sampler, as a method."""

from collections.abc import Callable
from functools import partial

from workbench.fits.fit import Answer, Reference
from workbench.model.model import Model
from workbench.reference import gibbs
from workbench.reference.multilevel import gibbs as multilevel
from workbench.spec.methods import GibbsOptions


def fit(model: Model, options: GibbsOptions, seed: int) -> Answer:
    sample: Callable[..., Reference] = gibbs.sample
    if model.groups:
        sample = partial(multilevel.sample, may_stop="draws" not in options.model_fields_set)
    reference = sample(model, draws=options.draws, chains=options.chains, seed=seed)
    assert reference.posterior is not None
    evidence = {"log_evidence": reference.log_normaliser, "evidence_error": reference.error}
    details = {} if reference.log_normaliser is None else evidence
    return Answer(reference.posterior, notes=(reference.description,), details=details)
