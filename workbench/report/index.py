"""The page that lists the reports of a folder of specs."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.report.templating import render
from workbench.verdicts import Verdict


@dataclass(frozen=True)
class IndexEntry:
    name: str
    href: str | None  # the report's address, relative to the index and already quoted
    description: str
    verdicts: dict[str, Verdict]
    error: str | None


def render_index(entries: Sequence[IndexEntry]) -> str:
    return render("index.html", title="Reports", entries=entries)
