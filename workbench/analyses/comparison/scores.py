"""Score each fitted model, and set the scores against each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from workbench import progress
from workbench.analyses.comparison import loo
from workbench.analyses.comparison.evidence import Evidence, data_scaled_priors, evidence_of
from workbench.analyses.comparison.footing import Footing, positions
from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError
from workbench.fits.fit import Fit, Reference
from workbench.formatting import with_reason
from workbench.model.model import Model
from workbench.verdicts import Check, Verdict, verdict_of


@dataclass(frozen=True)
class Fitted:
    name: str
    model: Model
    reference: Reference
    fit: Fit  # exact, or draws
    tuned: bool = False  # its penalty was chosen from these same rows


@dataclass(frozen=True)
class Score:
    fitted: Fitted
    evidence: Evidence
    loo: loo.Loo
    fit_check: Check
    pareto_check: Check

    @property
    def checks(self) -> tuple[Check, ...]:
        return (self.fit_check, *self.evidence.checks, self.pareto_check)

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.checks)


@dataclass(frozen=True)
class Comparison:
    """Arrays have a value for each model, in the order given."""

    scores: tuple[Score, ...]
    row_count: int
    ids: Array  # of the rows scored by leave-one-out
    original_scale: bool
    log_bayes_factors: Array  # against the highest evidence; NaN without an evidence
    probabilities: Array | None  # unless some model has no evidence
    elpd: Array  # (models, 2): the value and its standard error
    elpd_differences: Array  # likewise, from the best model's
    stacking: Array
    stacking_check: Check
    warnings: tuple[str, ...]

    def weights(self, by: str) -> tuple[Array, tuple[Check, ...]]:
        """Each model's weight in an average, with the checks that the weights rest on."""
        checks = [(score, score.fit_check) for score in self.scores]
        if by == "evidence":
            assert self.probabilities is not None
            checks += [(score, check) for score in self.scores for check in score.evidence.checks]
            return self.probabilities, tuple(named(*pair) for pair in checks)
        checks += [(score, score.pareto_check) for score in self.scores]
        return self.stacking, (*(named(*pair) for pair in checks), self.stacking_check)


def named(score: Score, check: Check) -> Check:
    name = score.fitted.name
    return replace(check, name=f"{check.name}[{name}]", message=f"{name}: {check.message}")


def compare_fits(models: Sequence[Fitted], footing: Footing, seed: int) -> Comparison:
    ids, row_count = footing.ids, models[0].model.row_count
    if len(ids) > loo.MOST_ROWS:
        ids = np.sort(random_stream(seed, "scored rows").choice(ids, loo.MOST_ROWS, replace=False))
    scores = tuple(_score(fitted, ids, footing.original_scale, seed) for fitted in models)
    evidence = np.array([score.evidence.value for score in scores], float)
    pointwise = np.array([score.loo.elpd for score in scores])
    best = pointwise[np.argmax(pointwise.sum(axis=1))]
    return Comparison(
        scores,
        row_count,
        ids,
        footing.original_scale,
        evidence - np.fmax.reduce(evidence),
        special.softmax(evidence) if np.isfinite(evidence).all() else None,
        np.array([loo.total(row, row_count) for row in pointwise]),
        np.array([loo.total(row - best, row_count) for row in pointwise]),
        *loo.stacking_weights(pointwise.T),
        (*footing.warnings, *_warnings(scores)),
    )


def _score(fitted: Fitted, ids: Array, original_scale: bool, seed: int) -> Score:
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
    return Score(fitted, evidence, found, _fit_check(fit), loo.pareto_check(found, ids))


def _fit_check(fit: Fit) -> Check:
    message = f"The {fit.method} fit passed its own checks."
    if fit.verdict != "pass":
        message = with_reason(f"The {fit.method} fit's verdict is {fit.verdict}.", fit.checks)
    return Check("fit", fit.verdict, None, None, message)


def _warnings(scores: Sequence[Score]) -> list[str]:
    found = [
        f"{score.fitted.name} has no evidence. {score.evidence.reason}"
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
    if tuned := [score.fitted.name for score in scores if score.fitted.tuned]:
        found.append(
            f"The penalty in {', '.join(tuned)} was chosen from these same rows, which flatters "
            "the scores."
        )
    return found
