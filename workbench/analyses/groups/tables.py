"""The groups as tables: one of plain numbers for all of them, and shorter ones to be read."""

import math
from collections.abc import Sequence

from workbench.analyses.groups.contrasts import Entry
from workbench.analyses.groups.group import Group, centre_of, width_of
from workbench.analyses.groups.outcome import Outcome
from workbench.analyses.groups.words import Subject, lift_text
from workbench.exhibits import Badge, Cell, Number, Table
from workbench.formatting import odds, percent
from workbench.report.sections import questions
from workbench.verdicts import worst

_MOST_ANSWERS = 200


def main_table(outcome: Outcome) -> Table:
    """A row for each group and parameter, for the terminal and `summary()`."""
    contrasts = {(contrast["b"], contrast["parameter"]): contrast for contrast in outcome.contrasts}
    header = ["group", "parameter", "rows", "estimate", "lower", "upper"]
    header += ["P(> control)", "expected loss"] * bool(contrasts)
    header += ["P(best)"] * bool(outcome.rankings)
    rows = []
    for group in outcome.groups:
        for name in outcome.names:
            numbers = group.fit.parameters[name] if group.best else {}
            row: list[Cell] = [group.level, name, outcome.split.counts[group.level]]
            estimate = numbers.get("mean", numbers.get("estimate"))
            row += [_cell(estimate, numbers), _cell(numbers.get("lower"), numbers)]
            row.append(_cell(numbers.get("upper"), numbers))
            verdicts = [group.verdict]
            if contrast := contrasts.get((group.level, name)):
                row += [contrast["probability_b_greater"], contrast["expected_loss_b"]]
                verdicts.append(contrast["verdict"])
            elif contrasts:
                row += [None, None]
            if ranking := outcome.rankings.get(name):
                row.append(ranking.by_level.get(group.level, [None])[0])
                verdicts += [ranking.verdict] * (group.level in ranking.by_level)
            rows.append((*row, Badge(worst(verdicts))))
    return Table("", (*header, "verdict"), tuple(rows))


def _cell(value: float | None, numbers: dict[str, float]) -> Cell:
    """A plain float is shown to four digits, which is too few for a very narrow posterior."""
    sd = numbers.get("sd", math.inf)
    return Number(value, sd) if value is not None and abs(value) > 100 * sd else value


def group_table(outcome: Outcome, groups: Sequence[Group], name: str, caption: str) -> Table:
    model, split = outcome.model, outcome.split
    subject, ranking = Subject.of(model, name), outcome.rankings.get(name)
    counts = {"Rows": [split.counts[level] for level in split.usable]}
    if model.direct and model.family.discrete:
        if model.size_column:
            counts = {model.size_column: split.totals(model.rows.size).tolist()}
        counts[model.encoding.responses[0]] = split.totals(model.rows.response).tolist()
    position = {level: i for i, level in enumerate(split.usable)}
    rows = []
    for group in groups:
        numbers = group.fit.parameters[name]
        width = width_of(numbers)
        row: list[Cell] = [group.level]
        row += [_whole(column[position[group.level]]) for column in counts.values()]
        row.append(subject.value(numbers.get("mean", centre_of(group, name)), width))
        ends = [subject.value(numbers[end], width) for end in ("lower", "upper") if end in numbers]
        row.append(" to ".join(ends) or None)
        if ranking:
            found = ranking.by_level.get(group.level)
            row.append(odds(*found, ranking.exact) if found else None)
        rows.append((*row, group.fit.method, Badge(group.verdict)))
    header = [str(outcome.spec.by), *counts, "Estimate"]
    header += [f"{percent(outcome.spec.interval)} interval", *["Chance highest"] * bool(ranking)]
    return Table(caption, (*header, "Fit", "Verdict"), tuple(rows))


def _whole(value: float) -> int | float:
    return int(value) if value == int(value) else value


def contrast_table(outcome: Outcome, contrasts: Sequence[Entry], caption: str) -> Table:
    subject = Subject.of(outcome.model, contrasts[0]["parameter"])
    has_lift = any(contrast["lift"] and "note" not in contrast for contrast in contrasts)
    rows = []
    for contrast in contrasts:
        difference, lift = contrast["difference"], contrast["lift"]
        width = width_of(difference)
        row: list[Cell] = [
            contrast["b"],
            odds(contrast["probability_b_greater"], contrast["error"], contrast["exact"]),
            "{} ({} to {})".format(
                *(subject.change(value, width) for value in difference.values())
            ),
        ]
        if has_lift:
            parts = (lift_text(lift, key) for key in ("median", "lower", "upper"))
            row.append("{} ({} to {})".format(*parts) if lift and "note" not in contrast else None)
        row += [subject.loss(contrast[f"expected_loss_{side}"], width) for side in "ba"]
        rows.append((*row, Badge(contrast["verdict"])))
    header = [str(outcome.spec.by), "Chance higher", "Difference", *["Lift"] * has_lift]
    return Table(caption, (*header, "Loss if chosen", "Loss if not", "Verdict"), tuple(rows))


def answer_table(outcome: Outcome, groups: Sequence[Group]) -> Table:
    rows = [
        (group.level, *questions.row_of(outcome.answers[group.level][j], outcome.spec.interval))
        for j in range(len(outcome.spec.questions))
        for group in groups
    ]
    caption = ""
    if min(len(rows), _MOST_ANSWERS) < len(outcome.answers) * len(outcome.spec.questions):
        caption = "For the groups in the tables above. results.json has every answer."
    return Table(caption, (str(outcome.spec.by), *questions.HEADER), tuple(rows[:_MOST_ANSWERS]))
