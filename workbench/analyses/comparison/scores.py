"""ModelScore each fitted model, and set the scores against each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from workbench import progress
from workbench.analyses.comparison import loo
from workbench.analyses.comparison.evidence import LogEvidence, evidence_of
from workbench.analyses.comparison.loo import Loo
from workbench.analyses.comparison.observations import Observations, positions
from workbench.analyses.default_priors import data_scaled_priors
from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError
from workbench.fits.fit import Fit, Reference
from workbench.formatting import with_reason
from workbench.model.model import Model
from workbench.verdicts import Check, Verdict, verdict_of


@dataclass(frozen=True)
class ComparedFit:
    name: str
    model: Model
    reference: Reference
    fit: Fit  # exact, or draws
    tuned: bool = False  # its penalty was chosen from these same rows


@dataclass(frozen=True)
class ModelScore:
    fitted: ComparedFit
    evidence: LogEvidence
    log_bayes_factor: float  # against the highest evidence; NaN without an evidence
    probability: float | None  # unless some model has no evidence
    loo: Loo
    elpd: tuple[float, float]  # and its standard error
    elpd_difference: tuple[float, float]  # likewise, from the best model's
    p_loo: float
    stacking_weight: float
    checks: tuple[Check, ...]  # of the fit, then of the evidence, and last of leave-one-out

    @property
    def name(self) -> str:
        return self.fitted.name

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.checks)


@dataclass(frozen=True)
class ModelComparison:
    scores: tuple[ModelScore, ...]  # in the order given
    row_count: int
    ids: Array  # of the rows scored by leave-one-out
    original_scale: bool
    stacking_check: Check
    weighted_by: str  # in an average: evidence or stacking
    warnings: tuple[str, ...]

    @property
    def checks(self) -> tuple[Check, ...]:
        return (*(check for score in self.scores for check in score.checks), self.stacking_check)

    def weights(self) -> tuple[Array, tuple[Check, ...]]:
        """Each model's weight in an average, with the checks that the weights rest on."""
        checks = [score.checks[0] for score in self.scores]
        if self.weighted_by == "evidence":
            checks += [check for score in self.scores for check in score.checks[1:-1]]
            return np.array([score.probability for score in self.scores]), tuple(checks)
        checks += [*(score.checks[-1] for score in self.scores), self.stacking_check]
        return np.array([score.stacking_weight for score in self.scores]), tuple(checks)


def compare_fits(
    models: Sequence[ComparedFit], observations: Observations, weights: str | None, seed: int
) -> ModelComparison:
    """`weights` says how to average. By default it is the evidence, if every model has one."""
    ids, row_count = observations.ids, models[0].model.row_count
    if len(ids) > loo.MOST_ROWS:
        ids = np.sort(random_stream(seed, "scored rows").choice(ids, loo.MOST_ROWS, replace=False))
    found = [_score(fitted, ids, observations.original_scale, seed) for fitted in models]
    log_evidences = np.array([evidence.value for evidence, _ in found], float)
    has_evidences = bool(np.isfinite(log_evidences).all())
    pointwise = np.array([own.elpd for _, own in found])
    best = pointwise[np.argmax(pointwise.sum(axis=1))]
    stacking, stacking_check = loo.stacking_weights(pointwise.T)
    scores = tuple(
        ModelScore(
            fitted,
            evidence,
            float(log_evidences[m] - np.fmax.reduce(log_evidences)),
            float(special.softmax(log_evidences)[m]) if has_evidences else None,
            own,
            loo.total(own.elpd, row_count),
            loo.total(own.elpd - best, row_count),
            float(own.p_loo.mean() * row_count),
            float(stacking[m]),
            tuple(
                replace(c, name=f"{c.name}[{fitted.name}]", message=f"{fitted.name}: {c.message}")
                for c in (_fit_check(fitted.fit), *evidence.checks, loo.pareto_check(own, ids))
            ),
        )
        for m, (fitted, (evidence, own)) in enumerate(zip(models, found, strict=True))
    )
    by, warnings = (weights or "evidence") if has_evidences else "stacking", []
    if weights not in (None, by):
        warnings.append("Not every model has an evidence, so predictions use stacking weights.")
    warnings += [*_model_warnings(models), *observations.warnings, *_score_warnings(scores)]
    return ModelComparison(
        scores, row_count, ids, observations.original_scale, stacking_check, by, tuple(warnings)
    )


def _score(
    fitted: ComparedFit, ids: Array, original_scale: bool, seed: int
) -> tuple[LogEvidence, Loo]:
    model, reference, fit = fitted.model, fitted.reference, fitted.fit
    with progress.task(f"Scoring {fitted.name}"):
        rng = random_stream(seed, "evidence")
        evidence = evidence_of(model, reference, fit, original_scale, rng)
        scored = positions(model, ids)
        found = loo.leave_one_out(model, reference, fit, scored, random_stream(seed, "loo"))
    if original_scale and model.rows.log_jacobian is not None:
        found = replace(found, elpd=found.elpd + model.rows.log_jacobian[scored])
    if not np.isfinite(found.elpd).all():
        row = int(ids[np.argmin(np.isfinite(found.elpd))]) + 1
        raise NoAnswerError(
            f"{fitted.name} gives data row {row:,} no finite density. Check that row and the "
            "priors."
        )
    return evidence, found


def _fit_check(fit: Fit) -> Check:
    message = f"The {fit.method} fit passed its own checks."
    if fit.verdict != "pass":
        message = with_reason(f"The {fit.method} fit's verdict is {fit.verdict}.", fit.checks)
    return Check("fit", fit.verdict, None, None, message)


def _model_warnings(models: Sequence[ComparedFit]) -> list[str]:
    """Each once, with the models that it applies to."""
    names: dict[str, list[str]] = {}
    for each in models:
        for text in (*each.model.data.warnings, *each.model.warnings):
            names.setdefault(text, []).append(each.name)
    return [f"{', '.join(subjects)}: {text}" for text, subjects in names.items()]


def _score_warnings(scores: Sequence[ModelScore]) -> list[str]:
    found = [
        f"{score.name} has no evidence. {score.evidence.reason}"
        for score in scores
        if score.evidence.reason
    ]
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
    return found
