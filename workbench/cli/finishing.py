"""What every command that makes a run does with it: save, print and choose the exit code."""

import sys
import webbrowser
from dataclasses import dataclass
from pathlib import Path

from workbench import progress
from workbench.api import output
from workbench.cli.terminal import complain, say
from workbench.errors import WorkbenchError
from workbench.store.folder import claim
from workbench.store.record import Record, Run
from workbench.store.results import results_text
from workbench.store.saved import is_saved_run

NO_ANSWER, BAD_INPUT, FAILED_VERDICT = 1, 2, 3


@dataclass(frozen=True)
class Delivery:
    """The flags that say where a run goes and how it is shown."""

    out: Path | None = None
    no_report: bool = False
    as_json: bool = False
    strict: bool = False
    quiet: bool = False
    open_report: bool = False
    has_index: bool = False  # it is one of a folder of specs

    def folder_for(self, name: str) -> Path:
        """The run's folder, once it is known to be usable."""
        folder = self.out or Path("reports") / output.folder_name(name)
        if self.out and self.out.suffix in (".html", ".json", ".csv") and not self.out.is_dir():
            raise WorkbenchError(
                f"--out: {self.out} looks like a file, but the output is a folder. Give a folder, "
                f"such as {self.out.with_suffix('')}."
            )
        output.require_free(folder, report=not self.no_report)
        return folder

    def finish(self, record: Record, folder: Path, spec_file: Path | None = None) -> int:
        """Returns the exit code."""
        errors, failed = _outcome(record)
        if _is_empty(record) and is_saved_run(folder):
            if self.as_json:
                sys.stdout.write(results_text(record))
            _complain_of(errors)
            complain(f"The earlier run in {folder} is left as it was.")
            return NO_ANSWER
        with progress.shown_on_terminal(not self.quiet):
            warnings = output.save(
                record, folder, report=not self.no_report, has_index=self.has_index
            )
        warnings += claim(folder, spec_file)
        written = folder / ("results.json" if self.no_report else output.REPORT)
        if self.as_json:
            sys.stdout.write(results_text(record))
        elif not self.quiet:
            from workbench.cli.tables import show

            show(record)
            say(f"{'Results' if self.no_report else 'Report'}: {written}")
        for message in (*record.warnings, *warnings):
            complain(f"Warning: {message}")
        _complain_of(errors)
        if failed and (self.quiet or self.as_json):
            complain(f"Warning: the verdict is fail for {', '.join(failed)}. See {written}.")
        if self.open_report and not self.no_report:
            open_in_browser(written)
        return NO_ANSWER if errors else FAILED_VERDICT if failed and self.strict else 0


def _complain_of(errors: list[str]) -> None:
    for message in errors:
        complain(f"No answer from {message}")


def _is_empty(record: Record) -> bool:
    if isinstance(record, Run):
        return all(fit.error for fit in record.fits.values())
    return bool(record.study.errors) and record.study.table is None


def _outcome(record: Record) -> tuple[list[str], list[str]]:
    """Why each part that gave no answer gave none, and the names of those that failed."""
    if isinstance(record, Run):
        fits = record.fits.values()
        errors = [f"{fit.method}: {fit.error}" for fit in fits if fit.error]
        failed = [fit.method for fit in fits if fit.verdict == "fail" and not fit.error]
        checks = (check for study in record.studies.values() for check in study.checks)
        return errors, failed + [check.name for check in checks if check.verdict == "fail"]
    study = record.study
    return list(study.errors), [check.name for check in study.checks if check.verdict == "fail"]


def open_in_browser(path: Path) -> None:
    if not webbrowser.open(path.resolve().as_uri()):
        complain(f"Warning: found no browser to open {path} in.")
