"""The page that lists the reports of a folder of specs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from workbench.fits.fit import Fit
from workbench.report.answers import dropped_rows, judgements_of
from workbench.report.cards.findings import run_findings, study_findings
from workbench.report.cards.judgements import Judgement, study_verdict
from workbench.report.labels import is_known_limit
from workbench.report.paragraph import model_title
from workbench.report.templating import render
from workbench.store.record import Record, Run


@dataclass(frozen=True)
class IndexEntry:
    name: str
    href: str | None  # the report's address, relative to the index and already quoted
    description: str
    verdicts: Mapping[str, str]  # each a verdict, `limit` or `error`
    error: str | None
    headline: str = ""
    judgements: Mapping[str, Judgement] = field(default_factory=dict)
    dropped: str = ""


def index_entry(record: Record, href: str) -> IndexEntry:
    if isinstance(record, Run):
        title = model_title(record)
        description = f"{title[0].upper()}{title[1:]}: {record.model.encoding.formula}"
        verdicts = {name: _standing(fit, record) for name, fit in record.fits.items()}
        found = run_findings(record)
        headline = f"{found.headline} {found.caution}".strip()
    else:
        description, verdicts = record.subtitle, {"groups": study_verdict(record.study)}
        card = study_findings(record.study)
        headline = card.headline or card.detail if card else ""
    answers = judgements_of(record), dropped_rows(record)
    return IndexEntry(record.name, href, description, verdicts, None, headline, *answers)


def _standing(fit: Fit, run: Run) -> str:
    if fit.error:
        return "error"
    return "limit" if is_known_limit(fit) and fit.method != run.best else fit.verdict


def render_index(entries: Sequence[IndexEntry]) -> str:
    return render("index.html", title="Reports", entries=entries)
