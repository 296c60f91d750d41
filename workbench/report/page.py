"""A report as one self-contained HTML page, with its plots as files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from workbench.exhibits import Study
from workbench.report.cards.findings import run_findings, study_findings
from workbench.report.cards.judgements import fit_to_data, judge_study, trust_in_computation
from workbench.report.outline import (
    PageSection,
    distinct_keys,
    plots_in,
    run_outline,
    study_outline,
)
from workbench.report.paragraph import model_title
from workbench.report.plots.canvas import drawing
from workbench.report.templating import render
from workbench.store.record import Run


@dataclass(frozen=True)
class Report:
    html: str
    plots: dict[str, bytes]  # from each file's name to its contents


def render_run(run: Run) -> Report:
    with drawing():
        return _render(
            "run.html",
            run_outline(run),
            title=run.name,
            run=run,
            kind=model_title(run),
            card=run_findings(run),
            trust=trust_in_computation(run),
            model_fit=fit_to_data(run),
        )


def render_study(
    title: str,
    study: Study,
    *,
    subtitle: str = "",
    spec_text: str = "",
    versions: Mapping[str, str] = MappingProxyType({}),
) -> Report:
    with drawing():
        return _render(
            "study.html",
            study_outline(study, spec_text, versions),
            title=title,
            subtitle=subtitle,
            study=study,
            card=study_findings(study),
            questions=judge_study(study),
        )


def _render(template: str, parts: Sequence[PageSection], **context: Any) -> Report:
    files, pictures = {}, {}
    for number, (key, plot) in enumerate(plots_in(parts).items(), 1):
        files[f"{key}.png"], tiles = plot.canvas.pictures()
        pictures[plot] = {"number": number, "tiles": tiles}
    anchors = distinct_keys(["summary", *(part.key for part in parts)])[1:]
    sections = dict(zip(anchors, parts, strict=True))
    return Report(render(template, sections=sections, pictures=pictures, **context), files)
