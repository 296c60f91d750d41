"""Choose the strength of `Ridge(auto)` or `Lasso(auto)`: score a grid of them, and pick one."""

from dataclasses import dataclass, replace

import numpy as np

from workbench.analyses.penalty_choice import evidence
from workbench.analyses.penalty_choice.folds import (
    FoldRows,
    assign_folds,
    compressed,
    make_folds,
    unseen_levels,
)
from workbench.analyses.penalty_choice.optimality import optimality_check
from workbench.analyses.penalty_choice.paths import default_grid, solve_path
from workbench.analyses.penalty_choice.setting import (
    Setting,
    resolve_at_unit_strength,
    setting_of,
    with_every_prior,
    with_penalty,
)
from workbench.analyses.penalty_choice.validation import Risks, validate
from workbench.arrays import Array
from workbench.data.dataset import Dataset
from workbench.errors import WorkbenchError
from workbench.model.glm import Glm
from workbench.priors.prior import Penalty
from workbench.spec.schema import Spec
from workbench.verdicts import Check

_NEGLIGIBLE = 0.02  # the mean squared change in the fitted values, as a share of the risk


@dataclass(frozen=True)
class PenaltySelection:
    model: Glm  # at a strength of 1
    setting: Setting
    strengths: Array  # strongest first
    path: Array  # (strengths, coefficients), fitted to all the rows
    best: int
    picked: int  # differs from `best` under the one-standard-error rule
    checks: tuple[Check, ...]
    risks: Risks | None = None
    folds: int = 0
    log_evidence: Array | None = None
    unseen_levels: tuple[str, ...] = ()

    @property
    def strength(self) -> float:
        return float(self.strengths[self.picked])


def choose(
    spec: Spec, dataset: Dataset, scheduler: str | None = None
) -> tuple[Spec, PenaltySelection]:
    """The spec with the chosen strength in place of `auto`, and how it was chosen."""
    _require_relevant_options(spec)
    model, chosen, kind = resolve_at_unit_strength(spec, dataset)
    if spec.choose_penalty.by == "evidence":
        evidence.require_exact(spec, model)
        found = _by_evidence(spec, model, setting_of(spec, model, chosen, kind))
    else:
        found = _by_risk(spec, model, setting_of(spec, model, chosen, kind), dataset, scheduler)
    return with_penalty(spec, Penalty(kind, found.strength)), found


def _require_relevant_options(spec: Spec) -> None:
    options = spec.choose_penalty
    if options.by == "evidence" and options.rule == "one_se":
        raise WorkbenchError(
            f"{spec.place('choose_penalty', 'rule')}: the evidence is exact, so it has no standard "
            "error for `rule: one_se`. Remove the rule, or use `by: cv`."
        )
    if options.by != "cv" and options.folds != type(options)().folds:
        raise WorkbenchError(
            f"{spec.place('choose_penalty', 'folds')}: `folds: {options.folds}` has no effect with "
            f"`by: {options.by}`. Remove it, or use `by: cv`."
        )


def _grid(spec: Spec, setting: Setting, everything: FoldRows) -> Array:
    written = spec.choose_penalty.grid
    return np.unique(written)[::-1] if written else default_grid(setting, everything)


def _by_evidence(spec: Spec, model: Glm, setting: Setting) -> PenaltySelection:
    everything = compressed([FoldRows.of(model.rows)])
    strengths = _grid(spec, setting, everything)
    values = evidence.log_evidences(spec, model, setting.chosen, strengths)
    best = int(np.argmax(values))
    path = solve_path(setting, everything, strengths)
    checks = (
        *evidence.evidence_checks(model, setting.chosen, strengths[best]),
        optimality_check(path.violation, len(strengths)),
    )
    return PenaltySelection(
        model, setting, strengths, path.coefficients, best, best, checks, log_evidence=values
    )


def _by_risk(
    spec: Spec, model: Glm, setting: Setting, dataset: Dataset, scheduler: str | None
) -> PenaltySelection:
    numbers, turns = assign_folds(spec, model)
    everything, folds = make_folds(model, dataset, numbers, turns)
    strengths = _grid(spec, setting, everything)
    risks = validate(setting, strengths, folds, turns, scheduler)
    mean, se = risks.validation.mean, risks.validation.se
    if not np.isfinite(mean).all():
        raise WorkbenchError(
            f"{spec.place('formula')}: the validation risk overflows, so no strength can be "
            "chosen. Rescale the response and the predictors."
        )
    # The strongest penalty wins a tie, and rounding does not break one.
    best = int(np.argmax(mean <= mean.min() * (1 + 1e-12)))
    is_cautious = spec.choose_penalty.rule == "one_se"
    picked = int(np.argmax(mean <= mean[best] + se[best])) if is_cautious else best
    path = solve_path(setting, everything, strengths)
    violation = float(np.max([path.violation, risks.violation]))
    check = optimality_check(violation, (turns + 1) * len(strengths))
    found = PenaltySelection(
        model, setting, strengths, path.coefficients, best, picked, (check,), risks, turns
    )
    if setting.is_gaussian:
        _require_weak_priors(spec, everything, found, float(mean[picked]))
    return replace(found, unseen_levels=tuple(unseen_levels(model, dataset, numbers, turns)))


def _require_weak_priors(
    spec: Spec, everything: FoldRows, found: PenaltySelection, risk: float
) -> None:
    """Refuse a choice made without priors that turn out to matter.

    The validation risk stands in for an unknown sigma². It errs high, which overstates them.
    """
    model, setting = found.model, found.setting
    full = with_every_prior(setting, model, model.known.get("sigma", risk**0.5))
    left_out = full.weights != setting.weights
    if not left_out.any():
        return
    path = solve_path(full, everything, np.array([found.strength]))
    change = path.coefficients[0] - found.path[found.picked]
    if np.sum((everything.design @ change) ** 2) / everything.count > _NEGLIGIBLE * risk:
        penalties = left_out * full.weights * (found.path[found.picked] - full.anchors) ** 2
        parameter = model.parameters[int(np.argmax(penalties))]
        raise WorkbenchError(
            f"{spec.place('priors')}: the prior {parameter.prior} on {parameter.name} moves the "
            f"fit, by an amount that depends on sigma, so {setting.kind}(auto) cannot be validated "
            "beside it. Use Flat(), a scale such as 2 * sigma, or a known sigma."
        )
