"""The sections of a report, in order, with their figures drawn."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from workbench.exhibits import Block, Figure, ReportTable, Section, Study
from workbench.fits.fit import Fit
from workbench.model.model import Model
from workbench.report.cards.judgements import fit_to_data
from workbench.report.equations import describe_model, describe_score
from workbench.report.estimates import (
    MethodComparison,
    best_fit,
    elbo_figure,
    sampler_table,
    selection_note,
)
from workbench.report.labels import side_checks
from workbench.report.paragraph import methods_paragraph, uses_priors
from workbench.report.plots.canvas import Plot
from workbench.report.plots.panels import draw_figure
from workbench.report.plots.sampler import sampler_plots
from workbench.report.software import versions_used
from workbench.report.sufficient import sufficient_table
from workbench.store.record import Run
from workbench.verdicts import Check

_MOST_UNFOLDED_ROWS = 8
_TEACHING = ("updating", "penalties")
_MISFIT = (
    "The model failed a check against the data, so these effects may be biased and their intervals "
    "too narrow. A verdict here is on the computation alone."
)


@dataclass(frozen=True)
class MacroCall:
    """A block of the page: the macro of blocks.html that shows it, and its arguments."""

    macro: str
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class PageSection:
    key: str
    title: str
    blocks: tuple[MacroCall | Plot, ...]
    folded: bool = False


def run_outline(run: Run) -> list[PageSection]:
    comparison = MethodComparison(run)
    note = selection_note(run, len(comparison.names))
    lone = comparison.lone_table()
    groups = [] if lone else comparison.groups()
    arguments = {"run": run, "groups": groups, "note": note, "whole": comparison.long_table()}
    estimates = MacroCall("comparison", arguments)
    fits = list(run.fits.values())
    diagnostics = [
        *(block for fit in fits for block in (*sampler_plots(run, fit), _diagnostics(fit))),
        elbo_figure(fits),
    ]
    is_erm = set(run.fits) == {"erm"}
    description = (describe_score if is_erm else describe_model)(run.model)
    unused = None if is_erm or uses_priors(run) else "No fit here uses these priors."
    further = [check for study in run.studies.values() for check in study.checks]
    every_check = {"run": run, "further": further, "aside": side_checks(run)}
    best = best_fit(run)
    paper = {"text": methods_paragraph(run), "is_sound": best and best.verdict in ("pass", "warn")}
    teaches = run.spec.get("teaching", True)
    studies = {
        name: list(study.sections)
        for name, study in run.studies.items()
        if teaches or name not in _TEACHING
    }
    misfit = MacroCall("caution", {"text": _MISFIT}) if fit_to_data(run).verdict == "fail" else None
    parts = [
        *(_part(s.key, s.title, [misfit, *s.blocks]) for s in studies.pop("effects", ())),
        _part("model", "The model", [MacroCall("equations", vars(description)), unused]),
        _part("data", "The data", [_data(run.model), _sufficient(run) if teaches else None]),
        _part(
            "estimates",
            "The methods side by side" if len(comparison.summaries) > 1 else "The estimates",
            [
                estimates,
                lone,
                comparison.densities(),
                _folded(comparison.full_table(), "Every parameter"),
            ],
        ),
        *(_section(section) for sections in studies.values() for section in sections),
        _part("checks", "Every check", [MacroCall("all_checks", every_check)]),
        _part("diagnostics", "Convergence", diagnostics),
        _part("paper", "For a paper", [MacroCall("paragraph", paper)]),
        _record(run.spec_text, versions_used(run), run.seed),
    ]
    return [part for part in parts if part.blocks]


def study_outline(
    study: Study, spec_text: str = "", versions: Mapping[str, str] | None = None
) -> list[PageSection]:
    parts = [_section(section) for section in study.sections]
    in_sections = [block for section in study.sections for block in section.blocks]
    shown = {block for block in in_sections if isinstance(block, Check)}
    if rest := [check for check in (*study.checks, *study.model_checks) if check not in shown]:
        parts.append(_part("checks", "Further checks" if shown else "Every check", rest))
    if data := study.results.get("data"):
        facts = {key: data[key] for key in ("source", "checksum", "detected")}
        facts |= {key: study.results["rows"][key] for key in ("used", "dropped")}
        parts.append(_part("data", "The data", [MacroCall("data", facts | {"notes": []})]))
    if spec_text or versions:
        note = "These versions were installed. Each library runs only if a method needs it."
        parts.append(_record(spec_text, versions or {}, None, note if versions else ""))
    return parts


def plots_in(parts: Iterable[PageSection]) -> dict[str, Plot]:
    plots = [block for part in parts for block in part.blocks if isinstance(block, Plot)]
    return dict(zip(distinct_keys(plot.key for plot in plots), plots, strict=True))


def distinct_keys(keys: Iterable[str]) -> list[str]:
    """Keys that are safe as file names and anchors, numbered where they repeat."""
    taken: dict[str, None] = {}
    for key in keys:
        stem = candidate = re.sub(r"[^a-z0-9_-]+", "_", key.lower()) or "figure"
        copy = 1
        while candidate in taken:
            copy += 1
            candidate = f"{stem}_{copy}"
        taken[candidate] = None
    return list(taken)


def _record(
    spec_text: str, versions: Mapping[str, str], seed: int | None, note: str = ""
) -> PageSection:
    arguments = {"spec_text": spec_text, "versions": versions, "seed": seed, "note": note}
    return PageSection("record", "Spec and versions", (MacroCall("record", arguments),), True)


def _data(model: Model) -> MacroCall:
    data = model.data
    facts = {"source": data.origin, "used": data.used, "dropped": data.dropped}
    notes = list(dict.fromkeys((*data.notes, *model.encoding.notes)))
    reading = {"checksum": data.checksum, "detected": data.detected, "notes": notes}
    return MacroCall("data", facts | reading)


def _sufficient(run: Run) -> ReportTable | MacroCall | None:
    statistics = run.fits["mle"].details.get("sufficient_statistics") if "mle" in run.fits else None
    table = sufficient_table(run.model, statistics)
    return _folded(table, "Sufficient statistics") if table and len(table.header) > 5 else table


def _diagnostics(fit: Fit) -> ReportTable | MacroCall | None:
    table = sampler_table(fit)
    is_long = table and len(table.rows) > _MOST_UNFOLDED_ROWS
    return _folded(table, f"Every parameter's {fit.method} diagnostics") if is_long else table


def _folded(table: ReportTable | None, summary: str) -> MacroCall | None:
    return MacroCall("folded_table", {"table": table, "summary": summary}) if table else None


def _section(section: Section) -> PageSection:
    return _part(section.key, section.title, section.blocks, section.folded)


def _part(
    key: str, title: str, blocks: Sequence[Block | MacroCall | Plot | None], folded: bool = False
) -> PageSection:
    shown: list[MacroCall | Plot] = []
    for are_checks, run in groupby(filter(None, blocks), lambda block: isinstance(block, Check)):
        alike = list(run)
        shown += [MacroCall("checks", {"checks": alike})] if are_checks else map(_shown, alike)
    return PageSection(key, title, tuple(shown), folded)


def _shown(block: Any) -> MacroCall | Plot:
    match block:
        case str():
            return MacroCall("prose", {"text": block})
        case ReportTable():
            return MacroCall("table", {"table": block})
        case Figure():
            return draw_figure(block)
    return block
