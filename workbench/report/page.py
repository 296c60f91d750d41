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


@dataclass(frozen=True)
class Neighbours:
    """The files that will lie beside a page, and so can be linked to."""

    plots: bool = False
    index: bool = False  # in the folder above


ALONE = Neighbours()


def render_run(run: Run, neighbours: Neighbours = ALONE) -> Report:
    with drawing():
        return _render(
            "run.html",
            run_outline(run),
            neighbours,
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
    neighbours: Neighbours = ALONE,
) -> Report:
    with drawing():
        return _render(
            "study.html",
            study_outline(study, spec_text, versions),
            neighbours,
            title=title,
            subtitle=subtitle,
            study=study,
            card=study_findings(study),
            questions=judge_study(study),
        )


def _render(
    template: str, parts: Sequence[PageSection], neighbours: Neighbours, **context: Any
) -> Report:
    files, pictures = {}, {}
    for number, (key, plot) in enumerate(plots_in(parts).items(), 1):
        files[f"{key}.png"], tiles = plot.canvas.pictures()
        file = f"plots/{key}.png" if neighbours.plots else None
        pictures[plot] = {"number": number, "tiles": tiles, "file": file}
    anchors = distinct_keys(["summary", *(part.key for part in parts)])[1:]
    sections = dict(zip(anchors, parts, strict=True))
    # A browser unfolds a section to reach an anchor inside it.
    links = {key: f"{key}-open" if part.folded else key for key, part in sections.items()}
    context |= {"links": links, "has_index": neighbours.index}
    return Report(render(template, sections=sections, pictures=pictures, **context), files)
