"""The report's sections. However many groups there are, it stays short enough to read."""

from workbench.analyses.groups import figures, tables
from workbench.analyses.groups.group import FEW, Group, centre_of
from workbench.analyses.groups.outcome import Outcome, featured_name
from workbench.analyses.groups.words import Subject, label
from workbench.exhibits import Block, Section, Table
from workbench.formatting import counted, percent, shortened
from workbench.verdicts import Check

_MOST_LISTED = 40
_HIGHEST, _LOWEST = 12, 5
_MOST_PARAMETERS = 12


def sections(outcome: Outcome, checks: tuple[Check, ...]) -> tuple[Section, ...]:
    method = Section("method", "The model and its checks", (*_method(outcome), *checks))
    if not outcome.fitted:
        return (method,)
    name = featured_name(outcome.model)
    ranked, shown = _ranked(outcome, name), _shown(outcome, name)
    blocks: list[Block] = [_group_table(outcome, name)]
    if outcome.difference is not None:
        blocks.append(figures.pair_figure(outcome, name))
    elif len(shown) == len(ranked):
        blocks.append(figures.interval_figure(outcome, ranked, name))
    else:
        blocks.append(figures.crowd_figure(outcome, ranked, name))
    found = [Section("groups", "The groups", tuple(blocks))]
    if outcome.contrasts:
        title = f"Compared with {label(outcome.contrasts[0]['a'])}"
        found.append(Section("contrasts", title, _comparison(outcome, name)))
    if outcome.answers:
        found.append(Section("questions", "Your questions", (tables.answer_table(outcome, shown),)))
    if others := [other for other in outcome.names if other != name]:
        found.append(Section("parameters", "The other parameters", _others(outcome, others), True))
    return (*found, method)


def _ranked(outcome: Outcome, name: str) -> list[Group]:
    return sorted(outcome.fitted, key=lambda group: -centre_of(group, name))


def _shown(outcome: Outcome, name: str) -> list[Group]:
    if len(outcome.groups) == 2:
        return outcome.fitted
    ranked = _ranked(outcome, name)
    if len(ranked) <= _MOST_LISTED:
        return ranked
    wanted = {group.level for group in ranked[:_HIGHEST] + ranked[-_LOWEST:]}
    wanted.add(str(outcome.split.control))
    if ranking := outcome.rankings.get(name):
        wanted |= set(sorted(ranking.by_level, key=ranking.by_level.__getitem__)[-2:])
    return [group for group in ranked if group.level in wanted]


def _group_table(outcome: Outcome, name: str) -> Table:
    shown, caption = _shown(outcome, name), f"The {Subject.of(outcome.model, name).title}."
    if len(shown) < len(outcome.fitted):
        caption += (
            f" These are the highest and lowest of {len(outcome.fitted):,} groups"
            f"{', with the control' * bool(outcome.contrasts)}. results.json has them all."
        )
    return tables.group_table(outcome, shown, name, caption)


def _contrasts(outcome: Outcome, name: str) -> list[dict]:
    by_level = {c["b"]: c for c in outcome.contrasts if c["parameter"] == name}
    return [by_level[group.level] for group in _shown(outcome, name) if group.level in by_level]


def _contrast_table(outcome: Outcome, name: str) -> list[Block]:
    if not (contrasts := _contrasts(outcome, name)):
        return []
    subject = Subject.of(outcome.model, name)
    caption = (
        f"The {subject.title}, against {label(contrasts[0]['a'])}. "
        f"{percent(outcome.spec.interval)} intervals are in brackets."
    )
    if subject.unit:
        caption += f" Differences and losses are in{subject.unit}."
    notes = dict.fromkeys(contrast["note"] for contrast in contrasts if "note" in contrast)
    return [tables.contrast_table(outcome, contrasts, caption), *notes]


def _comparison(outcome: Outcome, name: str) -> tuple[Block, ...]:
    blocks, contrasts = _contrast_table(outcome, name), _contrasts(outcome, name)
    text = (
        "The loss is how much you should expect to give up by a choice, if higher is better: the "
        "shortfall when the other turns out higher, averaged over all the possibilities. If lower "
        "is better, swap the two losses."
    )
    if any(contrast["lift"] and "note" not in contrast for contrast in contrasts):
        text = f"The lift is the difference as a share of the control's value. {text}"
    if not all(contrast["exact"] for contrast in contrasts):
        text += " A figure after ± is one Monte Carlo standard error."
    blocks.append(text)
    if 1 < len(contrasts) == len(outcome.fitted) - 1:
        blocks.append(figures.contrast_figure(outcome, contrasts))
    return tuple(blocks)


def _others(outcome: Outcome, names: list[str]) -> tuple[Block, ...]:
    blocks: list[Block] = []
    for name in names[:_MOST_PARAMETERS]:
        blocks += [_group_table(outcome, name), *_contrast_table(outcome, name)]
    if len(names) > _MOST_PARAMETERS:
        blocks.append(f"results.json has {len(names) - _MOST_PARAMETERS:,} more.")
    return tuple(blocks)


def _method(outcome: Outcome) -> list[Block]:
    model, spec = outcome.model, outcome.spec
    defaults = {parameter.name for parameter in model.parameters if parameter.is_default}
    source = "the spec" if model.data.origin == "data.columns" else model.data.origin
    text = (
        f"The {model.family.title} model {model.encoding.formula} was fitted to each {spec.by} "
        f"separately, using {counted(model.row_count, 'row')} from {source}. Every "
        "group has the same priors."
    )
    if defaults and not (model.direct and model.family.direct_name == "p"):
        text += " The default priors take their scale from all the groups' rows together."
    if model.encoding.terms:
        text += " The predictors are coded and scaled alike in every group."
    if len(outcome.groups) > FEW:
        text += f" With more than {FEW} groups, the model is not checked against each one's data."
    priors = tuple(
        (name, shortened(prior), "default" if name in defaults else "the spec")
        for name, prior in model.described_priors().items()
    )
    notes = (*model.data.notes, *model.encoding.notes)
    return [text, *notes, Table("", ("Parameter", "Prior", "From"), priors)]
