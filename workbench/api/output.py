"""Put a record and its report into a folder."""

import re
import unicodedata
from pathlib import Path

from workbench import progress
from workbench.errors import WorkbenchError
from workbench.quiet import quiet
from workbench.store import saved
from workbench.store.folder import digest, publish, require_writable, write_file
from workbench.store.record import Record, Run

REPORT, INDEX = "report.html", "index.html"
_SIGNATURE = b'<meta name="generator" content="bayes-workbench">'
_LONGEST_NAME = 60
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def folder_name(name: str) -> str:
    """A run's name as one safe path component. Different names never share a folder."""
    name = unicodedata.normalize("NFC", name)
    safe = re.sub(r"[^\w\-+=,() .]", "_", name)[:_LONGEST_NAME].strip(" .-")
    if safe and safe == name and not _RESERVED_ON_WINDOWS.fullmatch(safe):
        return safe
    return f"{safe.replace('.', '_') or 'run'}-{digest(name.encode(errors='replace'))[:6]}"


def require_free(folder: Path, *, report: bool) -> None:
    """Refuse now, not after the fitting, a folder that could not take the output."""
    require_writable(folder, [saved.RESULTS, saved.RECORD, *([REPORT] if report else [])])


def report_files(
    record: Record, *, in_folder: bool = False, has_index: bool = False
) -> dict[str, bytes]:
    with quiet(), progress.task("Drawing the report"):
        from workbench.report.page import Neighbours, render_run, render_study

        neighbours = Neighbours(in_folder, has_index)
        if isinstance(record, Run):
            report = render_run(record, neighbours)
        else:
            report = render_study(
                record.name,
                record.study,
                subtitle=record.subtitle,
                spec_text=record.spec_text,
                versions=record.versions,
                neighbours=neighbours,
            )
    plots = {f"plots/{name}": contents for name, contents in report.plots.items()}
    return {REPORT: report.html.encode(errors="replace"), **plots}


def _is_our_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE in file.read(1000)


def write_report(record: Record, path: Path) -> None:
    if path.is_file() and not _is_our_page(path):
        raise WorkbenchError(
            f"{path} is not a report that the workbench wrote, and will not be overwritten. Choose "
            "another path."
        )
    write_file(path, report_files(record)[REPORT])


def save(record: Record, folder: Path, *, report: bool, has_index: bool = False) -> list[str]:
    """Returns warnings."""
    with quiet():
        files = saved.record_files(record)
    if report:
        files |= report_files(record, in_folder=True, has_index=has_index)
    return publish(folder, files)


def rebuild_report(folder: Path) -> list[str]:
    """Draw a saved run's report again, in its own folder. Returns warnings."""
    has_index = _is_our_page(folder.resolve().parent / INDEX)
    with quiet():
        files = report_files(saved.load_record(folder), in_folder=True, has_index=has_index)
    return publish(folder, files, keep_others=True, adopt=True)
