"""The reference's Gibbs samplers, as one method."""

from collections.abc import Callable
from functools import partial

from workbench.errors import NoAnswerError
from workbench.fits.fit import Answer, Reference
from workbench.model.hyperparameters import is_hierarchical
from workbench.model.model import Model
from workbench.reference import gibbs
from workbench.spec.methods import GibbsOptions


def _sampler(model: Model, *, may_stop: bool) -> Callable[..., Reference] | str:
    """Or the reason why there is none."""
    if not is_hierarchical(model):
        return gibbs.why_not(model) or gibbs.sample
    from workbench.reference import wide_horseshoe
    from workbench.reference.multilevel import gibbs as multilevel

    if wide_horseshoe.suits(model):
        return partial(wide_horseshoe.sample, may_stop=may_stop)
    if reason := multilevel.why_not(model):
        return f"the Gibbs sampler does not apply, because {reason}."
    return partial(multilevel.sample, may_stop=may_stop)


def why_not(model: Model) -> str | None:
    return found if isinstance(found := _sampler(model, may_stop=True), str) else None


def fit(model: Model, options: GibbsOptions, seed: int) -> Answer:
    sample = _sampler(model, may_stop="draws" not in options.model_fields_set)
    if isinstance(sample, str):
        raise NoAnswerError(sample)
    reference = sample(model, draws=options.draws, chains=options.chains, seed=seed)
    assert reference.posterior is not None
    evidence = {"log_evidence": reference.log_normaliser, "evidence_error": reference.error}
    details = {} if reference.log_normaliser is None else evidence
    return Answer(reference.posterior, notes=(reference.description,), details=details)
