"""What the groups show, in sentences."""

import math

from workbench.analyses.groups.contrasts import Entry
from workbench.analyses.groups.group import FEW, centre_of, width_of
from workbench.analyses.groups.outcome import Outcome, featured_name
from workbench.analyses.groups.words import Subject, label, lift_text, listed
from workbench.formatting import counted, odds, percent
from workbench.report.sections.questions import finding

_CLEAR, _LEANING = 0.99, 0.9
_MOST_NAMED, _MOST_ANSWERS = 3, 6


def findings(outcome: Outcome) -> tuple[str, ...]:
    if not outcome.fitted:
        return ("No group could be fitted.",)
    name = featured_name(outcome.model)
    subject = Subject.of(outcome.model, name)
    contrasts = [contrast for contrast in outcome.contrasts if contrast["parameter"] == name]
    if contrasts and len(outcome.groups) == 2:
        texts = _about_pair(outcome, contrasts[0], subject)
    else:
        texts = [*_about_best(outcome, name, subject), _about_range(outcome, name, subject)]
        texts += _about_control(outcome, contrasts)
        if missing := len(outcome.groups) - len(outcome.fitted):
            texts.insert(1, f"This leaves out {counted(missing, 'group')} with no fit.")
        if len(outcome.fitted) > FEW:
            texts.append(
                "Each group is fitted alone, so among this many the highest and lowest estimates "
                "owe something to luck, and will tend to be less extreme in new data."
            )
    verdicts = {contrast["verdict"] for contrast in contrasts}
    verdicts |= {outcome.rankings[name].verdict} if outcome.rankings else set()
    if "fail" in verdicts:
        texts.insert(0, "Do not rely on what follows: some of it failed its checks.")
    return (*texts, *_about_questions(outcome))


def _about_pair(outcome: Outcome, contrast: Entry, subject: Subject) -> list[str]:
    a, b, name = label(contrast["a"]), label(contrast["b"]), contrast["parameter"]
    probability = contrast["probability_b_greater"]
    high, low = (b, a) if probability >= 0.5 else (a, b)
    probability = max(probability, 1 - probability)
    sure = odds(probability, contrast["error"], contrast["exact"])
    if probability >= _LEANING:
        adverb = "almost certainly" if probability >= _CLEAR else "probably"
        texts = [f"{high} {adverb} has a higher {subject.title} than {low} (probability {sure})."]
    else:
        texts = [
            f"The data do not settle which has the higher {subject.title}.",
            f"The probability that {high} is higher than {low} is {sure}.",
        ]
    difference, lift = contrast["difference"], contrast["lift"]
    width, interval = width_of(difference), f"{percent(outcome.spec.interval)} interval"
    each = {group.level: subject.value(centre_of(group, name), width) for group in outcome.fitted}
    mean, lower, upper = (subject.change(difference[k], width) for k in ("mean", "lower", "upper"))
    text = (
        f"The estimate is {each[contrast['b']]} for {b} and {each[contrast['a']]} for {a}, a "
        f"difference of {mean}{subject.unit} ({interval} {lower} to {upper})."
    )
    if not math.isfinite(difference["mean"]):
        return [*texts, f"{b} minus {a} has the {interval} {lower} to {upper}{subject.unit}."]
    texts.append(text)
    if lift and "note" not in contrast:
        median, lower, upper = (lift_text(lift, key) for key in ("median", "lower", "upper"))
        texts.append(f"Relative to {a}, that is a lift of {median} ({lower} to {upper}).")
    loss_a, loss_b = (subject.loss(contrast[f"expected_loss_{side}"], width) for side in "ab")
    texts.append(
        f"If higher is better, the expected loss from choosing {b} is {loss_b}{subject.unit}, "
        f"against {loss_a} from choosing {a}."
    )
    return texts


def _about_best(outcome: Outcome, name: str, subject: Subject) -> list[str]:
    if not outcome.rankings:
        return []
    ranking = outcome.rankings[name]
    first, second = sorted(ranking.by_level, key=lambda level: -ranking.by_level[level][0])[:2]
    sure, runner_up = (odds(*ranking.by_level[level], ranking.exact) for level in (first, second))
    if (probability := ranking.by_level[first][0]) >= _LEANING:
        adverb = "almost certainly" if probability >= _CLEAR else "probably"
        return [f"{label(first)} {adverb} has the highest {subject.title} (probability {sure})."]
    return [
        f"The data do not settle which {outcome.spec.by} has the highest {subject.title}.",
        f"The likeliest is {label(first)} ({sure}), then {label(second)} ({runner_up}).",
    ]


def _about_range(outcome: Outcome, name: str, subject: Subject) -> str:
    low, high = (pick(outcome.fitted, key=lambda g: centre_of(g, name)) for pick in (min, max))
    least, most = (
        subject.value(centre_of(group, name), width_of(group.fit.parameters[name]))
        for group in (low, high)
    )
    if len(outcome.fitted) == 1:
        return f"The {subject.title} is about {least} for {label(low.level)}."
    return (
        f"Across {len(outcome.fitted):,} groups, the estimated {subject.title} runs from {least} "
        f"({label(low.level)}) to {most} ({label(high.level)})."
    )


def _about_control(outcome: Outcome, contrasts: list[Entry]) -> list[str]:
    if not contrasts:
        return []

    def which(levels: list[str]) -> str:
        if len(levels) > _MOST_NAMED:
            return f"{len(levels):,} groups are"
        return f"{listed(levels or ['no group'], len(levels))} {'are' if len(levels) > 1 else 'is'}"

    higher = which([label(c["b"]) for c in contrasts if c["difference"]["lower"] > 0])
    lower = which([label(c["b"]) for c in contrasts if c["difference"]["upper"] < 0])
    return [
        f"By the {percent(outcome.spec.interval)} intervals of the differences, {higher} higher "
        f"than {label(contrasts[0]['a'])}, and {lower} lower."
    ]


def _about_questions(outcome: Outcome) -> list[str]:
    if not outcome.answers or len(outcome.answers) * len(outcome.spec.questions) > _MOST_ANSWERS:
        return []
    return [
        f"In {label(level)}, {finding(entry, outcome.spec.interval)}"
        for level, entries in outcome.answers.items()
        for entry in entries
    ]
