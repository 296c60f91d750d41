"""The reference's importance sampler, as a method."""

from collections.abc import Iterable
from dataclasses import replace

from workbench.arrays import Array
from workbench.checks import importance as importance_checks
from workbench.fits.estimates import Draws
from workbench.fits.fit import Answer
from workbench.model.model import Model
from workbench.reference import importance
from workbench.reference.importance import ImportanceResult
from workbench.reference.multilevel import importance as multilevel
from workbench.spec.methods import ImportanceOptions

CHAINS = 4  # the draws are independent, so any split into chains will do


def fit(model: Model, options: ImportanceOptions, seed: int, hints: Iterable[Array] = ()) -> Answer:
    draws = options.draws // CHAINS * CHAINS
    if model.groups:
        found, whole = multilevel.sample(model, draws=draws, chains=CHAINS, seed=seed, hints=hints)
        answer = answer_of(found, model.is_proper)
        note = f"{answer.notes[0]} At each point it integrated the group effects out."
        return replace(answer, estimate=whole, notes=(note,))
    return answer_of(importance.sample(model, draws=draws, seed=seed, hints=hints), model.is_proper)


def answer_of(found: ImportanceResult, is_proper: bool) -> Answer:
    sample, peaks = found.sample, found.search.appreciable
    tempered = f", each carried through {sample.temperatures} temperatures"
    description = (
        f"An independent importance sampler weighed {len(sample.points):,} points from a mixture "
        f"of Student t{tempered * bool(sample.temperatures)}."
    )
    if peaks > 1:
        description += f" It found {peaks} peaks, so a mean or a single interval may mislead."
    return Answer(
        Draws(found.theta.reshape(CHAINS, -1, found.theta.shape[-1])),
        checks=(
            importance_checks.weights(sample.pareto_k, sample.effective_size, len(sample.points)),
            *importance_checks.search(len(found.search.peaks), found.search.is_complete),
        ),
        notes=(description,),
        details={
            "log_evidence": sample.log_evidence if is_proper else None,
            "evidence_error": sample.evidence_error,
            "pareto_k": sample.pareto_k,
            "peaks": peaks,
        },
        engine="numpy",
    )
