"""Warnings that a default prior, and not the data, decides an estimate."""

import json

from workbench.analyses.default_priors import DefaultPriorEffects, OverruledEstimate
from workbench.exhibits import Study
from workbench.formatting import format_value, significant
from workbench.verify.analysis import Analysis

_MOST_NAMED = 8


def describe(analysis: Analysis, found: DefaultPriorEffects) -> Study:
    return Study(warnings=warnings_of(found))


def warnings_of(found: DefaultPriorEffects) -> tuple[str, ...]:
    texts = [_overruled(found.overruled)] if found.overruled else []
    if found.separation:
        texts.append(
            f"The data show separation: {found.separation}. The default priors, not the data, "
            "then decide those estimates. Write a prior that you believe, merge sparse levels or "
            "drop the term."
        )
    return tuple(texts)


def _overruled(estimates: list[OverruledEstimate]) -> str:
    worst, shown = estimates[0], estimates[:_MOST_NAMED]
    fitted, free = (format_value(significant(v, 4)) for v in (worst.fitted, worst.unhindered))
    text = (
        f"The default priors overrule the data: {worst.name} is {fitted} with them, and about "
        f"{free} with far wider ones."
    )
    if worst.move is not None:
        text += f" They move it by about {format_value(significant(worst.move, 2))} sd."
    remedies = {each.key or each.name: str(each.remedy) for each in shown}
    written = json.dumps(remedies, ensure_ascii=False)
    hidden = len(estimates) - len(shown)
    more = f", and likewise for {hidden:,} more" if hidden else ""
    return f"{text} Write wider ones, such as `priors: {written}`{more}."
