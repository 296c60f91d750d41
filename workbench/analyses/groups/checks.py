"""Gather the groups' many checks, errors and warnings into a few that can be read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from workbench.analyses.groups.fitting import trims_methods
from workbench.analyses.groups.group import FEW, FittedGroup
from workbench.analyses.groups.split import Split
from workbench.analyses.questions.answers import Reply, Unanswered
from workbench.formatting import counted
from workbench.spec.schema import Spec
from workbench.verdicts import Check, Verdict, verdict_of, worst

_MOST_ERRORS, _MOST_NAMED = 10, 4


def of_fits(groups: Sequence[FittedGroup]) -> tuple[Check, ...]:
    """One check for each method that gave an answer."""
    checks = []
    for method in dict.fromkeys(method for group in groups for method in group.fits):
        fits = [(g, fit) for g in groups if (fit := g.fits.get(method)) and not fit.error]
        flagged = [(g.level, f.verdict, f.checks) for g, f in fits if f.verdict != "pass"]
        name, subject = f"{method}_fits", f"The `{method}` fit"
        if flagged:
            check = _summary(name, subject, flagged)
            if not any(g.fit.method == method and g.verdict != "pass" for g, _ in fits):
                message = f"{check.message} No estimate or comparison here comes from such a fit."
                check = replace(check, message=message, expected=True)
            checks.append(check)
        elif fits:
            message = f"{subject} passed its checks in {_every(len(fits))}."
            checks.append(Check(name, "pass", 0, 0, message))
    return tuple(checks)


def of_answers(answers: Mapping[str, Sequence[Reply | Unanswered]]) -> tuple[Check, ...]:
    flagged = [
        (level, reply.verdict, reply.checks)
        for level, replies in answers.items()
        for reply in replies
        if reply.verdict != "pass"
    ]
    if flagged:
        return (_summary("questions", "An answer", flagged),)
    return (Check("questions", "pass", 0, 0, "Every answer passed its checks."),) if answers else ()


def _summary(
    name: str, subject: str, flagged: Sequence[tuple[str, Verdict, Sequence[Check]]]
) -> Check:
    """One check for the results that did not pass, each given with its level. It counts them."""
    verdict = worst(own for _, own, _ in flagged)
    level, checks = next((level, checks) for level, own, checks in flagged if own == verdict)
    reasons = (check.message for check in checks if check.verdict == verdict)
    reason = next(reasons, f"The verdict on its fit is {verdict}.")
    levels = list(dict.fromkeys(level for level, _, _ in flagged))
    example = f"In {level!r}: " if len(levels) > 1 else ""
    message = f"{subject} did not pass in {_named(levels)}. {example}{reason}"
    return Check(name, verdict, len(flagged), 0, message)


def of_model(groups: Sequence[FittedGroup]) -> tuple[Check, ...]:
    checked = [group for group in groups if group.model_checks]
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


def errors(groups: Sequence[FittedGroup]) -> tuple[str, ...]:
    """Each follows the words "No answer from"."""
    by_reason: dict[tuple[str, str], list[str]] = {}
    for group in groups:
        failed = {f"{method} in ": fit.error for method, fit in group.fits.items() if fit.error}
        for subject, reason in ({"": group.error} if group.error else failed).items():
            by_reason.setdefault((subject, reason), []).append(group.level)
    texts = [f"{what}{_named(levels)}: {reason}" for (what, reason), levels in by_reason.items()]
    if len(texts) > _MOST_ERRORS:
        rest = {level for levels in list(by_reason.values())[_MOST_ERRORS:] for level in levels}
        texts[_MOST_ERRORS:] = [f"{counted(len(rest), 'more group')}: results.json says why."]
    return tuple(texts)


def warnings(
    spec: Spec, split: Split, groups: Sequence[FittedGroup], compared: int
) -> tuple[str, ...]:
    model, fitted = split.model, {group.level: group for group in groups if group.best}
    texts = [*model.data.warnings, *model.warnings]
    if len(groups) == 1:
        texts.append(f"Column {spec.by!r} holds only one group, so there is nothing to compare.")
    if trims_methods(spec, len(groups)):
        texts.append(
            f"With more than {FEW} groups, each gets one fit: `exact` where there is one, else "
            "`nuts`. List `methods` to choose for yourself."
        )
    if compared < len(model.names_of("coefficient")):
        texts.append(
            f"With so many groups, only the first {compared} coefficients are compared. "
            "Put the terms that matter first in the formula."
        )
    if unidentified := [level for level in split.unidentified() if level in fitted]:
        texts.append(
            f"The rows are too few, or a predictor never varies, in {_named(unidentified)}. Some "
            "estimates there reflect the prior, not the data."
        )
    if points := [level for level, group in fitted.items() if not group.has_posterior]:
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
    shown = [repr(level) for level in levels[:_MOST_NAMED]]
    last = f"{len(levels) - len(shown):,} more" if len(levels) > len(shown) else shown.pop()
    return f"{len(levels):,} groups ({', '.join(shown)} and {last})"
