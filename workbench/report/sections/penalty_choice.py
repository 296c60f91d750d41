"""How strong should the penalty be?"""

from dataclasses import asdict
from typing import Any

import numpy as np

from workbench.analyses.penalty_choice import PenaltySelection
from workbench.analyses.penalty_choice.validation import RiskCurve
from workbench.arrays import Array
from workbench.exhibits import Block, Figure, Panel, Section, Series, Study
from workbench.formatting import first_few
from workbench.priors.prior import Penalty
from workbench.spec.schema import Spec
from workbench.verdicts import verdict_of

_NAMED_CURVES = 7
_FAINT_CURVES = 200
_MOST_TIMES = 20  # a path is cut off at this multiple of the coefficients near the choice
_MOST_BARS = 34
_MOST_LEVELS_NAMED = 5
_STRENGTH = "penalty strength λ"


def describe(spec: Spec, found: PenaltySelection) -> Study:
    penalty = Penalty(found.setting.kind, found.strength)
    finding = f"{penalty} was chosen from {len(found.strengths)} strengths {_how(spec, found)}."
    warnings = (
        *_edge_warnings(spec, found),
        *_level_warnings(found.unseen_levels),
        *(check.message for check in found.checks if check.verdict != "pass"),
    )
    caveat = (
        "Every method was then fitted to all the rows at that strength. The posterior treats it "
        "as known, so its intervals leave out the uncertainty in λ."
    )
    blocks: tuple[Block, ...] = (
        f"{finding} {caveat}",
        _score_figure(found),
        _path_figure(found),
        *found.checks,
    )
    return Study(
        {"penalty_choice": _results(spec, found)},
        (Section("penalty-choice", "How strong should the penalty be?", blocks),),
        findings=(finding,),
        warnings=warnings,
        checks=found.checks,
    )


def _how(spec: Spec, found: PenaltySelection) -> str:
    options = spec.choose_penalty
    if options.by == "evidence":
        return "by the exact evidence"
    method = f"{found.folds}-fold cross-validation" if options.by == "cv" else "an 80/20 split"
    if options.rule == "min":
        return f"by {method}, as the one with the lowest risk"
    return f"by {method}, as the strongest within one standard error of the lowest risk"


def _results(spec: Spec, found: PenaltySelection) -> dict[str, Any]:
    options = spec.choose_penalty
    results: dict[str, Any] = {
        "penalty": found.setting.kind,
        "strength": found.strength,
        "by": options.by,
        "at_edge": found.best in (0, len(found.strengths) - 1),
        "grid": found.strengths.tolist(),
    }
    if found.log_evidence is not None:
        results["log_evidence"] = found.log_evidence.tolist()
    if risks := found.risks:
        results |= {"rule": options.rule} | ({"folds": found.folds} if found.folds > 1 else {})
        for name, curve in (("training", risks.training), ("validation", risks.validation)):
            results |= {f"{name}_risk": curve.mean.tolist(), f"{name}_se": curve.se.tolist()}
    checks = [asdict(check) for check in found.checks]
    return results | {"verdict": verdict_of(found.checks), "checks": checks}


def _edge_warnings(spec: Spec, found: PenaltySelection) -> list[str]:
    best = found.best
    if 0 < best < len(found.strengths) - 1:
        return []
    opening = f"The best λ, {found.strengths[best]:g}, is at the edge of the grid"
    if len(found.strengths) == 1:
        return [f"{opening}, which holds no other. Add more to `choose_penalty.grid`."]
    is_flattened = not spec.choose_penalty.grid or not found.path[0, found.setting.chosen].any()
    if best == 0 and is_flattened:
        return [f"{opening}, where the penalised terms vanish: they do not help to predict."]
    side = "weaker" if best else "stronger"
    return [f"{opening}, so a {side} penalty may be better. Try some in `choose_penalty.grid`."]


def _level_warnings(levels: tuple[str, ...]) -> list[str]:
    if not levels:
        return []
    named = first_few(levels, _MOST_LEVELS_NAMED)
    return [
        f"In choosing the penalty, every row with {named} was held out at once, and so was "
        "predicted with no effect learned for its level. Consider merging rare levels."
    ]


def _marks(found: PenaltySelection) -> tuple[Series, ...]:
    chosen = Series("vline", np.array([found.strength]), label="chosen λ", colour="observed")
    if found.best == found.picked:
        return (chosen,)
    lowest = found.strengths[[found.best]]
    return chosen, Series("vline", lowest, label="lowest risk", colour="neutral", dashed=True)


def _with_bars(x: Array, curve: RiskCurve, label: str, colour: int) -> tuple[Series, Series]:
    some = slice(None, None, -(-len(x) // _MOST_BARS))
    mean, se = curve.mean[some], curve.se[some]
    return (
        Series("line", x, curve.mean, label=label, colour=colour),
        Series("points", x[some], mean, mean - se, mean + se, colour=colour),
    )


def _where(found: PenaltySelection) -> str:
    is_at_edge = found.best in (0, len(found.strengths) - 1)
    return f"Here the best strength is {'at the edge of' if is_at_edge else 'inside'} the grid."


def _score_figure(found: PenaltySelection) -> Figure:
    x, risks = found.strengths, found.risks
    if risks is None:
        series = (Series("line", x, found.log_evidence, colour="exact"), *_marks(found))
        label = "log evidence" if found.model.is_proper else "log evidence, up to a constant"
        return Figure(
            "penalty-evidence",
            "The evidence for each strength",
            "The peak should lie well inside the grid. A flat top means that the choice matters "
            f"little. {_where(found)}",
            "The log evidence against the penalty's strength, with the chosen strength marked.",
            (Panel(series, _STRENGTH, label, x_log=True),),
        )
    series = (
        *_with_bars(x, risks.training, "training", 0),
        *_with_bars(x, risks.validation, "validation", 1),
        *_marks(found),
    )
    label = "mean squared error" if found.setting.is_gaussian else "mean log loss (nats)"
    validation = risks.validation.mean
    # Wild overfitting at one end would flatten the part of the curve that matters.
    is_wide = validation.max() > 20 * validation.min() > 0
    return Figure(
        "penalty-risk",
        "Training and validation risk",
        "The validation risk should be lowest well inside the grid. To the left the model "
        "overfits, and to the right it underfits. Bars reach one standard error either way. "
        + _where(found),
        "Training and validation risk against the penalty's strength, with the choice marked.",
        (Panel(series, _STRENGTH, label, x_log=True, y_log=bool(is_wide)),),
    )


def _path_figure(found: PenaltySelection) -> Figure:
    x, path = found.strengths, found.path
    columns = np.flatnonzero(found.setting.chosen)
    sizes = np.abs(path[:, columns])
    columns = columns[np.lexsort((-sizes.max(axis=0), -sizes[found.picked]))]
    reach = _MOST_TIMES * sizes[[found.picked, len(x) // 2]].max() or np.inf
    path = np.where(np.abs(path) <= reach, path, np.nan)
    named, faint = columns[:_NAMED_CURVES], columns[_NAMED_CURVES:][:_FAINT_CURVES]
    series = [
        Series("line", x, path[:, j].copy(), label=found.model.names[j], colour=colour)
        for colour, j in enumerate(named)
    ]
    if len(faint):
        label = f"{len(faint)} others"
        series.insert(0, Series("lines", x, path[:, faint].T, label=label, colour="neutral"))
    if found.setting.kind == "Lasso":
        zeros = np.sum(sizes[found.picked] == 0)
        ending = f"reach exactly 0 one by one. At the chosen λ, {zeros:,} of {len(columns):,} have"
    else:
        kept = sizes[found.picked].sum() / (sizes[-1].sum() or 1)
        ending = f"shrink towards 0. At the chosen λ, they are {kept:.0%} of their leftmost size"
    return Figure(
        "penalty-path",
        "The coefficient path",
        f"Each curve is a penalised coefficient, fitted to all the rows. As λ grows they {ending}.",
        "Each penalised coefficient against the penalty's strength, with the choice marked.",
        (Panel((*series, *_marks(found)), _STRENGTH, "coefficient", x_log=True),),
    )
