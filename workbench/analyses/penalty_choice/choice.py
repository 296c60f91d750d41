"""Score every strength on a grid, and pick one."""

from dataclasses import replace

import numpy as np

from workbench.analyses.penalty_choice import evidence
from workbench.analyses.penalty_choice.folds import (
    Part,
    assign_folds,
    compressed,
    make_folds,
    unseen_levels,
)
from workbench.analyses.penalty_choice.optimality import optimality_check
from workbench.analyses.penalty_choice.outcome import Outcome, describe
from workbench.analyses.penalty_choice.paths import default_grid, solve_path
from workbench.analyses.penalty_choice.setting import (
    Setting,
    resolve_at_unit_strength,
    setting_of,
    with_every_prior,
    with_penalty,
)
from workbench.analyses.penalty_choice.validation import validate
from workbench.arrays import Array
from workbench.data.dataset import Dataset
from workbench.errors import WorkbenchError
from workbench.exhibits import Study
from workbench.model.model import Model
from workbench.priors.prior import Penalty
from workbench.spec.schema import Spec

_NEGLIGIBLE = 0.02  # the mean squared change in the fitted values, as a share of the risk


def choose(spec: Spec, dataset: Dataset, scheduler: str | None = None) -> tuple[Spec, Study]:
    """The spec with the chosen strength in place of `auto`, and how it was chosen."""
    _require_relevant_options(spec)
    model, chosen, kind = resolve_at_unit_strength(spec, dataset)
    if spec.choose_penalty.by == "evidence":
        evidence.require_exact(spec, model)
        outcome = _by_evidence(spec, model, setting_of(spec, model, chosen, kind))
    else:
        outcome = _by_risk(spec, model, setting_of(spec, model, chosen, kind), dataset, scheduler)
    return with_penalty(spec, Penalty(kind, outcome.strength)), describe(spec, model, outcome)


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


def _grid(spec: Spec, setting: Setting, everything: Part) -> Array:
    written = spec.choose_penalty.grid
    return np.unique(written)[::-1] if written else default_grid(setting, everything)


def _by_evidence(spec: Spec, model: Model, setting: Setting) -> Outcome:
    everything = compressed([Part.of(model.rows)])
    strengths = _grid(spec, setting, everything)
    values = evidence.log_evidences(spec, model, setting.chosen, strengths)
    best = int(np.argmax(values))
    path = solve_path(setting, everything, strengths)
    checks = (
        *evidence.evidence_checks(model, setting.chosen, strengths[best]),
        optimality_check(path.violation, len(strengths)),
    )
    return Outcome(setting, strengths, path.coefficients, best, best, checks, log_evidence=values)


def _by_risk(
    spec: Spec, model: Model, setting: Setting, dataset: Dataset, scheduler: str | None
) -> Outcome:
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
    outcome = Outcome(setting, strengths, path.coefficients, best, picked, (check,), risks, turns)
    if setting.is_gaussian:
        _require_weak_priors(spec, model, everything, outcome, float(mean[picked]))
    return replace(outcome, unseen_levels=tuple(unseen_levels(model, dataset, numbers, turns)))


def _require_weak_priors(
    spec: Spec, model: Model, everything: Part, outcome: Outcome, risk: float
) -> None:
    """Refuse a choice made without priors that turn out to matter.

    The validation risk stands in for an unknown sigma². It errs high, which overstates them.
    """
    setting = outcome.setting
    full = with_every_prior(setting, model, model.known.get("sigma", risk**0.5))
    left_out = full.weights != setting.weights
    if not left_out.any():
        return
    path = solve_path(full, everything, np.array([outcome.strength]))
    change = path.coefficients[0] - outcome.path[outcome.picked]
    if np.sum((everything.design @ change) ** 2) / everything.count > _NEGLIGIBLE * risk:
        pulls = left_out * full.weights * (outcome.path[outcome.picked] - full.anchors) ** 2
        parameter = model.parameters[int(np.argmax(pulls))]
        raise WorkbenchError(
            f"{spec.place('priors')}: the prior {parameter.prior} on {parameter.name} moves the "
            f"fit, by an amount that depends on sigma, so {setting.kind}(auto) cannot be validated "
            "beside it. Use Flat(), a scale such as 2 * sigma, or a known sigma."
        )
