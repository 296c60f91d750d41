"""Gather the groups' many checks, errors and doubts into a few that can be read."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from workbench.analyses.groups.fitting import trims_methods
from workbench.analyses.groups.group import FEW
from workbench.analyses.groups.outcome import Outcome
from workbench.analyses.groups.split import prior_led
from workbench.analyses.groups.words import listed
from workbench.formatting import counted
from workbench.verdicts import Check, verdict_of, worst

_MOST_ERRORS = 10


def computation_checks(outcome: Outcome) -> tuple[Check, ...]:
    methods = dict.fromkeys(method for group in outcome.groups for method in group.fits)
    checks = [check for method in methods for check in _method_checks(outcome, method)]
    return (*checks, *outcome.checks, *_question_checks(outcome))


def _method_checks(outcome: Outcome, method: str) -> list[Check]:
    having = [g for g in outcome.fitted if method in g.fits and "error" not in g.fits[method]]
    if not having:
        return []
    fits = [(group.level, group.fits[method]) for group in having]
    passed = f"The `{method}` fit passed its checks in {_every(len(having))}."
    check = _gathered(f"{method}_fits", f"The `{method}` fit", passed, fits)
    in_use = [g for g in having if g.fit.method == method and g.verdict != "pass"]
    if check.verdict != "pass" and not in_use:
        message = f"{check.message} No estimate or comparison here comes from such a fit."
        check = replace(check, message=message, expected=True)
    return [check]


def _question_checks(outcome: Outcome) -> list[Check]:
    entries = [(level, asdict(reply)) for level, own in outcome.answers.items() for reply in own]
    if not entries:
        return []
    return [_gathered("questions", "An answer", "Every answer passed its checks.", entries)]


def _gathered(name: str, subject: str, passed: str, judged: Sequence[tuple[str, Any]]) -> Check:
    """One check for many results, each with its level. The value counts those that did not pass."""
    doubtful = [(level, entry) for level, entry in judged if entry["verdict"] != "pass"]
    if not doubtful:
        return Check(name, "pass", 0, 0, passed)
    verdict = worst(entry["verdict"] for _, entry in doubtful)
    level, entry = next(pair for pair in doubtful if pair[1]["verdict"] == verdict)
    reasons = (c["message"] for c in entry.get("checks", ()) if c["verdict"] == verdict)
    reason = entry.get("reason") or next(reasons, f"The verdict on its fit is {verdict}.")
    levels = list(dict.fromkeys(level for level, _ in doubtful))
    example = f"In {level!r}: " if len(levels) > 1 else ""
    message = f"{subject} did not pass in {_named(levels)}. {example}{reason}"
    return Check(name, verdict, len(doubtful), 0, message)


def model_checks(outcome: Outcome) -> tuple[Check, ...]:
    checked = [group for group in outcome.groups if group.model_checks]
    problems = [
        replace(check, message=f"In group {group.level!r}: {check.message}")
        for group in checked
        for check in group.model_checks
        if check.verdict != "pass"
    ]
    if fine := sum(verdict_of(group.model_checks) == "pass" for group in checked):
        where = counted(fine, "other group") if problems else _every(fine)
        message = f"Data simulated from the fit look like the real data in {where}."
        problems.append(Check("predictive_checks", "pass", None, None, message))
    return tuple(problems)


def errors(outcome: Outcome) -> tuple[str, ...]:
    """Each follows the words "No answer from"."""
    by_reason: dict[tuple[str, str], list[str]] = {}
    for group in outcome.groups:
        failed = {f"{m} in ": fit["error"] for m, fit in group.fits.items() if "error" in fit}
        for subject, reason in ({"": group.error} if group.error else failed).items():
            by_reason.setdefault((subject, reason), []).append(group.level)
    texts = [f"{what}{_named(levels)}: {reason}" for (what, reason), levels in by_reason.items()]
    if len(texts) > _MOST_ERRORS:
        rest = {level for levels in list(by_reason.values())[_MOST_ERRORS:] for level in levels}
        texts[_MOST_ERRORS:] = [f"{counted(len(rest), 'more group')}: results.json says why."]
    return tuple(texts)


def warnings(outcome: Outcome) -> tuple[str, ...]:
    spec, split, model = outcome.spec, outcome.split, outcome.model
    texts = [*model.data.warnings, *model.warnings]
    if len(split.levels) == 1:
        texts.append(f"Column {spec.by!r} holds only one group, so there is nothing to compare.")
    if trims_methods(spec, len(split.levels)):
        texts.append(
            f"With more than {FEW} groups, each gets one fit: `exact` where there is one, else "
            "`nuts`. List `methods` to choose for yourself."
        )
    if len(outcome.names) < model.coefficient_count:
        texts.append(
            f"With so many groups, only the first {len(outcome.names)} coefficients are compared. "
            "Put the terms that matter first in the formula."
        )
    fitted = {group.level for group in outcome.fitted}
    if led := [level for level in prior_led(split) if level in fitted]:
        texts.append(
            f"The rows are too few, or a predictor never varies, in {_named(led)}. Some estimates "
            "there reflect the prior, not the data."
        )
    if points := [group.level for group in outcome.fitted if not group.has_posterior]:
        texts.append(
            f"Comparisons need a posterior, and there is only a point estimate for "
            f"{_named(points)}. Add `nuts` to the methods."
        )
    if split.control is not None and split.control not in fitted:
        texts.append(f"Group {split.control!r} has no fit, so nothing is compared with it.")
    return tuple(texts)


def _every(count: int) -> str:
    return {1: "one group", 2: "both groups"}.get(count, f"all {count:,} groups")


def _named(levels: Sequence[str]) -> str:
    if len(levels) == 1:
        return f"group {levels[0]!r}"
    return f"{len(levels):,} groups ({listed([repr(level) for level in levels[:4]], len(levels))})"
