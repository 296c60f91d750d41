"""The groups as tables: one of plain numbers for all of them, and shorter ones to be read."""

import math

from workbench.analyses.groups import GroupAnalysis
from workbench.exhibits import Badge, Block, Cell, Number, ReportTable
from workbench.formatting import odds
from workbench.report.sections import questions
from workbench.report.sections.groups.parameter import ParameterView, lift_text
from workbench.verdicts import worst

_MOST_ANSWERS = 200


def main_table(analysis: GroupAnalysis) -> ReportTable:
    """A row for each group and parameter, for the terminal and `summary()`."""
    contrasts, rankings = analysis.comparison.contrasts, analysis.comparison.rankings
    header = ["group", "parameter", "rows", "estimate", "lower", "upper"]
    header += ["P(> control)", "expected loss"] * bool(contrasts) + ["P(best)"] * bool(rankings)
    rows = []
    for group in analysis.groups:
        for name in analysis.comparison.names:
            numbers = group.fit.parameters[name] if group.best else {}
            row: list[Cell] = [group.level, name, analysis.split.counts[group.level]]
            centre = "mean" if "mean" in numbers else "estimate"
            row += [_cell(numbers, key) for key in (centre, "lower", "upper")]
            verdicts = [group.verdict]
            if contrast := contrasts.get(name, {}).get(group.level):
                row += [contrast.probability_b_greater, contrast.expected_loss_b]
                verdicts.append(contrast.verdict)
            elif contrasts:
                row += [None, None]
            if ranking := rankings.get(name):
                row.append(ranking.by_level.get(group.level, [None])[0])
                verdicts += [ranking.verdict] * (group.level in ranking.by_level)
            rows.append((*row, Badge(worst(verdicts))))
    return ReportTable("", (*header, "verdict"), tuple(rows))


def _cell(numbers: dict[str, float], key: str) -> Cell:
    """A plain float is shown to four digits, which is too few for a very narrow posterior."""
    value, sd = numbers.get(key), numbers.get("sd", math.inf)
    return Number(value, sd) if value is not None and abs(value) > 100 * sd else value


def group_table(view: ParameterView) -> ReportTable:
    split, fitted = view.analysis.split, len(view.analysis.fitted)
    model, position = split.model, {level: i for i, level in enumerate(split.usable)}
    counts = {"Rows": [split.counts[level] for level in split.usable]}
    if model.direct and model.family.discrete:
        if model.size_column:
            counts = {model.size_column: split.totals(model.rows.size).tolist()}
        counts[model.encoding.responses[0]] = split.totals(model.rows.response).tolist()
    rows = []
    for group in view.shown:
        numbers = group.fit.parameters[view.name]
        totals = (column[position[group.level]] for column in counts.values())
        row: list[Cell] = [group.level, *(int(x) if x == int(x) else x for x in totals)]
        row.append(view.value(numbers.get("mean", view.centres[group.level]), numbers))
        ends = [view.value(numbers[end], numbers) for end in ("lower", "upper") if end in numbers]
        row += [" to ".join(ends) or None]
        if view.ranking:
            row += [view.chance_highest(group.level), view.loss_against_best(group.level)]
        rows.append((*row, group.fit.method, Badge(group.verdict)))
    header = [str(view.analysis.spec.by), *counts, "Estimate", view.interval]
    header += ["Chance highest", "Loss against the best"] * bool(view.ranking)
    caption = f"The {view.title}."
    if view.ranking:
        unit = view.unit and f", in{view.unit}"
        caption += f" The loss is the expected shortfall from the highest group{unit}."
    if len(rows) < fitted:
        caption += (
            f" These are the highest and lowest of {fitted:,} groups"
            f"{', with the control' * bool(view.contrasts)}. results.json has them all."
        )
    return ReportTable(caption, (*header, "Fit", "Verdict"), tuple(rows))


def contrast_table(view: ParameterView) -> list[Block]:
    """The table and its notes, if there are contrasts."""
    if not (contrasts := view.shown_contrasts):
        return []
    has_lift = any(contrast.stable_lift for contrast in contrasts.values())
    rows = []
    for level, contrast in contrasts.items():
        row: list[Cell] = [
            level,
            odds(contrast.probability_b_greater, contrast.error, contrast.exact),
            "{} ({} to {})".format(*view.difference(contrast)),
        ]
        if has_lift:
            row.append(lift_text(contrast.stable_lift) if contrast.stable_lift else None)
        rows.append((*row, *view.losses(contrast), Badge(contrast.verdict)))
    header = [str(view.analysis.spec.by), "Chance higher", "Difference", *["Lift"] * has_lift]
    caption = f"The {view.title}, against {view.control}. {view.interval}s are in brackets."
    if view.unit:
        caption += f" Differences and losses are in{view.unit}."
    table = ReportTable(caption, (*header, "Loss if chosen", "Loss if not", "Verdict"), tuple(rows))
    return [table, *dict.fromkeys(c.note for c in contrasts.values() if c.note)]


def answer_table(view: ParameterView) -> ReportTable:
    spec, answers = view.analysis.spec, view.analysis.answers
    rows = [
        (group.level, *questions.row_of(answers[group.level][j], spec.interval))
        for j in range(len(spec.questions))
        for group in view.shown
    ]
    caption = ""
    if min(len(rows), _MOST_ANSWERS) < len(answers) * len(spec.questions):
        caption = "For the groups in the tables above. results.json has every answer."
    return ReportTable(caption, (str(spec.by), *questions.HEADER), tuple(rows[:_MOST_ANSWERS]))
