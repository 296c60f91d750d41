"""A finished run as a short table."""

import shutil
import sys

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from workbench.analyses.parameters import reported_parameters
from workbench.cli.terminal import printable
from workbench.exhibits import Badge, Cell, Number, ReportTable
from workbench.fits.fit import Fit
from workbench.formatting import counted, format_value, percent, shortened
from workbench.report.answers import judgements_of
from workbench.report.estimates import featured_names, row_of, selection_note
from workbench.report.labels import side_checks
from workbench.store.record import Record, Run
from workbench.verdicts import Check

_MOST_ROWS = 20
_STYLES = {"pass": "green", "warn": "yellow", "fail": "red", "unchecked": "blue"}
_REFERENCES = {
    "closed_form": "checked against the closed-form answer",
    "quadrature": "checked against numerical integration",
    "gibbs": "checked against an independent Gibbs sampler",
    "importance": "checked against an independent importance sampler",
    "none": "no independent answer was found",
}


def show(record: Record) -> None:
    console = _console()
    if isinstance(record, Run):
        _show_run(console, record)
        # A failed fit's effects appear only in their table, beside their verdict.
        has_failed = record.best is not None and record.fits[record.best].verdict == "fail"
        studies = (s for name, s in record.studies.items() if name != "effects" or not has_failed)
        findings = [text for study in studies for text in study.findings]
    else:
        _line(console, f"{record.name}: {record.subtitle}", "bold")
        if record.study.table:
            show_table(record.study.table)
        _show_problems(console, "", record.study.checks + record.study.model_checks)
        findings = list(record.study.findings)
    for text in findings[:_MOST_ROWS]:
        _line(console, text)
    for question, judgement in judgements_of(record).items():
        answer = Text(judgement.answer, _STYLES[judgement.verdict])
        console.print(Text(f"{question} ") + answer, soft_wrap=True)


def _console() -> Console:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 200
    return Console(width=width, highlight=False)


def _line(console: Console, text: str, style: str = "") -> None:
    console.print(Text(printable(text), style), soft_wrap=True)


def _show_run(console: Console, run: Run) -> None:
    model, fits = run.model, run.fits.values()
    dropped = f" ({model.data.dropped:,} dropped)" if model.data.dropped else ""
    _line(console, f"{run.name}: {model.encoding.formula}", "bold")
    rows = f"{counted(model.row_count, 'row')}{dropped}"
    rows += "".join(f", {len(term.levels):,} levels of {term.factor_name}" for term in model.groups)
    _line(console, f"{model.family_name}, {rows}; {_REFERENCES[run.reference.kind]}")
    for note in (*model.data.notes, *model.encoding.notes):
        _line(console, note)
    _show_estimates(console, run)
    if (effects := run.studies.get("effects")) and effects.table:
        show_table(effects.table)
    parameters = {"mu_cov": model.parameters[0]} | reported_parameters(model)
    for name, prior in list(model.described_priors().items())[:_MOST_ROWS]:
        if name in parameters and parameters[name].is_default:
            _line(console, f"default prior: {name} ~ {shortened(prior)}", "dim")
    for fit in fits:
        _show_problems(console, f"{fit.method} ", fit.checks)
        if fit.details.get("on_boundary"):
            _line(console, f"{fit.method}: {fit.notes[-1]}")
    _show_problems(console, "model fit ", run.model_checks)
    _show_problems(console, "", tuple(c for c in side_checks(run) if c.verdict != "unchecked"))


def _show_estimates(console: Console, run: Run) -> None:
    fits, names = run.fits.values(), featured_names(run, _MOST_ROWS, _MOST_ROWS)
    best = run.fits[run.best].parameters if run.best else {}
    body = [[name, *(_entry(fit, name, best.get(name, {})) for fit in fits)] for name in names]
    header = ["mean ± sd", *run.fits]
    if any("lower" in numbers for numbers in best.values()):
        header.append(f"{percent(run.interval)} interval ({run.best})")
        for cells, name in zip(body, names, strict=True):
            row = row_of(str(run.best), name, best[name])
            cells.append(
                " to ".join(format_value(x, row.precision) for x in (row.lower, row.upper))
            )
    verdicts = ("verdict", *("no answer" if fit.error else Badge(fit.verdict) for fit in fits))
    show_table(ReportTable("", tuple(header), tuple(map(tuple, body))), verdicts)
    if note := selection_note(run, len(names)):
        _line(console, note, "dim")


def _entry(fit: Fit, name: str, best: dict[str, float]) -> str:
    numbers = fit.parameters.get(name)
    if not numbers:
        return ""
    spread = numbers.get("sd", numbers.get("se"))
    unit = min(filter(None, (best.get("sd", best.get("se")), spread)), default=None)
    centre = format_value(numbers.get("mean", numbers.get("estimate")), unit)
    return centre if spread is None else f"{centre} ± {format_value(spread, unit)}"


def _show_problems(console: Console, subject: str, checks: tuple[Check, ...]) -> None:
    problems = [check for check in checks if check.verdict != "pass"]
    # A known limit of a method fails several checks for one reason.
    limits = sorted(
        (c for c in problems if c.expected), key=lambda c: (c.verdict != "fail", c.name != "sds")
    )
    for check in [*limits[:1], *(c for c in problems if not c.expected)][:_MOST_ROWS]:
        label = Text(f"{subject}{check.verdict}: ", _STYLES[check.verdict])
        console.print(label + Text(printable(check.message)), soft_wrap=True)


def show_table(
    table: ReportTable, last_row: tuple[Cell, ...] | None = None, most_rows: int = _MOST_ROWS
) -> None:
    drawn = RichTable(box=box.SIMPLE_HEAD, pad_edge=False)
    for j, title in enumerate(table.header):
        drawn.add_column(_text(title), justify="right" if j else "left", overflow="fold")
    for row in table.rows[:most_rows]:
        drawn.add_row(*map(_text, row))
    if len(table.rows) > most_rows:
        drawn.add_row(Text(f"and {len(table.rows) - most_rows:,} more", "dim"))
    if last_row:
        drawn.add_row(*map(_text, last_row))
    if table.caption:
        _line(_console(), table.caption)
    _console().print(drawn)


def _text(cell: Cell) -> Text:
    if isinstance(cell, Badge):
        return Text(cell.verdict, _STYLES[cell.verdict])
    if isinstance(cell, Number):
        return Text(format_value(cell.value, cell.uncertainty))
    if isinstance(cell, float):
        return Text(format_value(cell))
    return Text("" if cell is None else printable(str(cell)))
