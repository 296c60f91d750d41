"""What the groups show, in sentences."""

import math

from workbench.analyses.groups import GroupAnalysis
from workbench.analyses.groups.group import FEW
from workbench.formatting import counted, listed, odds
from workbench.report.sections.groups.parameter import ParameterView, label, lift_text
from workbench.report.sections.questions import finding
from workbench.spec.expressions import quote_name

_CLEAR, _LEANING = 0.99, 0.9
_MOST_NAMED, _MOST_ANSWERS = 3, 6


def findings(view: ParameterView) -> tuple[str, ...]:
    analysis = view.analysis
    if not analysis.fitted:
        return ("No group could be fitted.",)
    if view.contrasts and len(analysis.groups) == 2:
        texts = _about_pair(view)
    else:
        texts = [*_about_best(view), *_about_loss(view), _about_range(view), *_about_control(view)]
        if missing := len(analysis.groups) - len(analysis.fitted):
            texts.insert(1, f"This leaves out {counted(missing, 'group')} with no fit.")
        if len(analysis.fitted) > FEW:
            texts.append(
                "Each group is fitted alone, so among this many the highest and lowest estimates "
                "owe something to luck, and will tend to be less extreme in new data. To allow for "
                f"that, write (1 | {quote_name(str(analysis.spec.by))}) in place of `by`."
            )
    if any(part and part.verdict == "fail" for part in [view.ranking, *view.contrasts.values()]):
        texts.insert(0, "Do not rely on what follows: some of it failed its checks.")
    return (*texts, *_about_questions(analysis))


def _adverb(probability: float) -> str:
    return "almost certainly" if probability >= _CLEAR else "probably"


def _about_pair(view: ParameterView) -> list[str]:
    ((level, contrast),) = view.contrasts.items()
    a, b, probability = view.control, label(level), contrast.probability_b_greater
    high, low = (b, a) if probability >= 0.5 else (a, b)
    probability = max(probability, 1 - probability)
    sure, adverb = odds(probability, contrast.error, contrast.exact), _adverb(probability)
    if probability >= _LEANING:
        texts = [f"{high} {adverb} has a higher {view.title} than {low} (probability {sure})."]
    else:
        texts = [
            f"The data do not settle which has the higher {view.title}.",
            f"The probability that {high} is higher than {low} is {sure}.",
        ]
    mean, lower, upper = view.difference(contrast)
    if not math.isfinite(contrast.difference["mean"]):
        return [*texts, f"{b} minus {a} has the {view.interval} {lower} to {upper}{view.unit}."]
    value_a, value_b = (
        view.value(view.centres[str(own)], contrast.difference)
        for own in (view.analysis.split.control, level)
    )
    texts.append(
        f"The estimate is {value_b} for {b} and {value_a} for {a}, a difference of "
        f"{mean}{view.unit} ({view.interval} {lower} to {upper})."
    )
    if contrast.stable_lift:
        texts.append(f"Relative to {a}, that is a lift of {lift_text(contrast.stable_lift)}.")
    loss_b, loss_a = view.losses(contrast)
    texts.append(
        f"If higher is better, the expected loss from choosing {b} is {loss_b}{view.unit}, "
        f"against {loss_a} from choosing {a}."
    )
    return texts


def _about_best(view: ParameterView) -> list[str]:
    if view.ranking is None:
        return []
    chances = view.ranking.by_level
    first, second = sorted(chances, key=lambda level: -chances[level][0])[:2]
    sure, runner_up = view.chance_highest(first), view.chance_highest(second)
    if (probability := chances[first][0]) >= _LEANING:
        adverb = _adverb(probability)
        return [f"{label(first)} {adverb} has the highest {view.title} (probability {sure})."]
    return [
        f"The data do not settle which {view.analysis.spec.by} has the highest {view.title}.",
        f"The likeliest is {label(first)} ({sure}), then {label(second)} ({runner_up}).",
    ]


def _about_loss(view: ParameterView) -> list[str]:
    if not (view.ranking and view.ranking.losses):
        return []
    level = min(view.ranking.losses, key=view.ranking.losses.__getitem__)
    return [
        f"If higher is better, the safest choice is {label(level)}. Its expected loss against "
        f"whichever is best is {view.loss_against_best(level)}{view.unit}."
    ]


def _about_range(view: ParameterView) -> str:
    fitted = view.analysis.fitted
    low, high = (pick(fitted, key=lambda g: view.centres[g.level]) for pick in (min, max))
    least, most = (
        view.value(view.centres[g.level], g.fit.parameters[view.name]) for g in (low, high)
    )
    if len(fitted) == 1:
        return f"The {view.title} is about {least} for {label(low.level)}."
    return (
        f"Across {len(fitted):,} groups, the estimated {view.title} runs from {least} "
        f"({label(low.level)}) to {most} ({label(high.level)})."
    )


def _about_control(view: ParameterView) -> list[str]:
    def which(levels: list[str]) -> str:
        if len(levels) > _MOST_NAMED:
            return f"{len(levels):,} groups are"
        return f"{listed(levels or ['no group'])} {'are' if len(levels) > 1 else 'is'}"

    if not (contrasts := view.contrasts.items()):
        return []
    higher = which([label(level) for level, c in contrasts if c.difference["lower"] > 0])
    lower = which([label(level) for level, c in contrasts if c.difference["upper"] < 0])
    return [
        f"By the {view.interval}s of the differences, {higher} higher than {view.control}, and "
        f"{lower} lower."
    ]


def _about_questions(analysis: GroupAnalysis) -> list[str]:
    if len(analysis.answers) * len(analysis.spec.questions) > _MOST_ANSWERS:
        return []
    return [
        f"In {label(level)}, {finding(answer, analysis.spec.interval)}"
        for level, answers in analysis.answers.items()
        for answer in answers
    ]
