"""Score each fitted model, and set the scores against each other."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from workbench import progress
from workbench.analyses.comparison.evidence import LogEvidence, evidence_of
from workbench.analyses.comparison.left_out_groups import LeftOutFactor, cross_validate_groups
from workbench.analyses.comparison.loo import Loo, cross_validate
from workbench.analyses.comparison.observations import Observations
from workbench.analyses.comparison.reference_levels import level_dependences
from workbench.analyses.comparison.refits import ComparedFit
from workbench.analyses.default_priors import data_scaled_priors
from workbench.arrays import Array, random_stream
from workbench.formatting import from_log
from workbench.verdicts import Check, Verdict, verdict_of


@dataclass(frozen=True)
class ModelScore:
    fitted: ComparedFit
    evidence: LogEvidence
    log_bayes_factor: float  # against the highest evidence; NaN without an evidence
    probability: float | None  # unless some model has no evidence
    loo: Loo
    elpd_difference: tuple[float, float]  # from the best model's, and its standard error
    stacking_weight: float

    @property
    def name(self) -> str:
        return self.fitted.name

    @property
    def checks(self) -> tuple[Check, ...]:
        return self.named([self.fitted.fit_check, *self.evidence.checks, *self.loo.checks])

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.checks)

    def named(self, checks: Iterable[Check]) -> tuple[Check, ...]:
        name = self.name
        return tuple(
            replace(c, name=f"{c.name}[{name}]", message=f"{name}: {c.message}") for c in checks
        )


@dataclass(frozen=True)
class ModelComparison:
    scores: tuple[ModelScore, ...]  # in the order given
    row_count: int
    kfold: int | None
    original_scale: bool
    stacking_check: Check
    weighted_by: str  # in an average: evidence or stacking
    warnings: tuple[str, ...]
    doubts: tuple[str, ...]  # the warnings that are against trusting a Bayes factor
    leave_out: str | None = None  # the grouping factor whose levels were left out, in place of rows

    @property
    def checks(self) -> tuple[Check, ...]:
        return (*(check for score in self.scores for check in score.checks), self.stacking_check)

    def weights(self) -> tuple[Array, tuple[Check, ...]]:
        """Each model's weight in an average, with the checks that the weights rest on."""
        scores = self.scores
        checks = [score.checks[0] for score in scores]
        if self.weighted_by == "evidence":
            checks += [check for score in scores for check in score.named(score.evidence.checks)]
            return np.array([score.probability for score in scores]), tuple(checks)
        checks += [check for score in scores for check in score.named(score.loo.checks)]
        return np.array([s.stacking_weight for s in scores]), (*checks, self.stacking_check)


def compare_fits(
    models: Sequence[ComparedFit],
    observations: Observations,
    weights: str | None,
    seed: int,
    kfold: int | None = None,
    factor: LeftOutFactor | None = None,
) -> ModelComparison:
    """`weights` says how to average. By default it is the evidence, if every model has one."""
    row_count, original_scale = models[0].model.row_count, observations.original_scale
    evidences = [_evidence(fitted, original_scale, seed) for fitted in models]
    log_evidences = np.array([evidence.value for evidence in evidences], float)
    has_evidences = bool(np.isfinite(log_evidences).all())
    if factor:
        loos, paired = cross_validate_groups(models, factor, original_scale, kfold, seed)
    else:
        loos, paired = cross_validate(models, observations, kfold, seed)
    totals = np.array([own.elpd for own in loos])
    best = int(totals.argmax())
    count = factor.count if factor else row_count * float(models[0].model.rows.copies.mean())
    variances = (count**2 / len(factor.scored) if factor else count) * paired.variances(best)
    stacking, stacking_check = paired.stack(totals, count)

    def difference(m: int) -> tuple[float, float]:
        # A sample of groups is the same for every model, so the variances already allow for it.
        is_apart = m != best and not factor
        sampling = (loos[m].sampling_error ** 2 + loos[best].sampling_error ** 2) * is_apart
        return float(totals[m] - totals[best]), math.sqrt(variances[m] + sampling)

    scores = tuple(
        ModelScore(
            fitted,
            evidences[m],
            float(log_evidences[m] - np.fmax.reduce(log_evidences)),
            float(special.softmax(log_evidences)[m]) if has_evidences else None,
            loos[m],
            difference(m),
            float(stacking[m]),
        )
        for m, fitted in enumerate(models)
    )
    by, warnings = (weights or "evidence") if has_evidences else "stacking", []
    if weights not in (None, by):
        warnings.append("Not every model has an evidence, so predictions use stacking weights.")
    warnings += [*_model_warnings(models), *observations.warnings]
    warnings += [
        f"{s.name} has no evidence. {s.evidence.reason}" for s in scores if s.evidence.reason
    ]
    doubts = tuple(_doubts(scores, seed))
    texts, leave_out = (*warnings, *doubts), factor.term.factor_name if factor else None
    return ModelComparison(
        scores, row_count, kfold, original_scale, stacking_check, by, texts, doubts, leave_out
    )


def _evidence(fitted: ComparedFit, original_scale: bool, seed: int) -> LogEvidence:
    with progress.task(f"Finding the evidence for {fitted.name}"):
        rng = random_stream(seed, "evidence")
        return evidence_of(fitted.model, fitted.reference, fitted.fit, original_scale, rng)


def _model_warnings(models: Sequence[ComparedFit]) -> list[str]:
    """Each once, with the models that it applies to."""
    names: dict[str, list[str]] = {}
    for each in models:
        for text in (*each.model.data.warnings, *each.model.warnings):
            names.setdefault(text, []).append(each.name)
    return [f"{', '.join(subjects)}: {text}" for text, subjects in names.items()]


def _doubts(scores: Sequence[ModelScore], seed: int) -> list[str]:
    found = []
    with_evidence = (score.fitted for score in scores if not score.evidence.reason)
    if scaled := [fitted.name for fitted in with_evidence if data_scaled_priors(fitted.model)]:
        found.append(
            f"There are default priors scaled by the data in {', '.join(scaled)}. The evidence "
            "depends strongly on a prior's width, so write every prior before trusting a Bayes "
            "factor, or go by leave-one-out."
        )
    if tuned := [score.name for score in scores if score.fitted.tuned]:
        found.append(
            f"The penalty in {', '.join(tuned)} was chosen from these same rows, which flatters "
            "the scores."
        )
    if len(known := [score for score in scores if not score.evidence.reason]) > 1:
        models, log_factors = [s.fitted for s in known], [s.log_bayes_factor for s in known]
        found += [
            f"The Bayes factor for {each.best} against {each.rival} depends on the reference level "
            f"of {each.column!r}: it is {from_log(each.log_factor, 2)} as fitted, but roughly "
            f"{from_log(each.log_factor_there, 2)} with {each.level!r} as the reference. Choose "
            "the reference that the priors were meant for, or go by leave-one-out."
            for each in level_dependences(models, log_factors, seed)
        ]
    return found
