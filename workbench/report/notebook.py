"""Small tables for Jupyter. They take the notebook's own fonts and colours."""

from workbench.exhibits import ReportTable, Study
from workbench.fits.fit import Fit
from workbench.report.cards.judgements import fit_to_data, judge_study, trust_in_computation
from workbench.report.estimates import best_fit, rows_of
from workbench.report.templating import macros
from workbench.store.record import Run

_MOST_TABLES = 2


def run_html(run: Run) -> str:
    best = best_fit(run)
    rows, trust = rows_of(best) if best else [], trust_in_computation(run)
    return str(macros("notebook.html").run(run, best, rows, trust, fit_to_data(run)))


def fit_html(fit: Fit, interval: float) -> str:
    return str(macros("notebook.html").fit(fit, rows_of(fit), interval))


def study_html(study: Study) -> str:
    blocks = (block for section in study.sections if not section.folded for block in section.blocks)
    tables = [study.table] if study.table else [b for b in blocks if isinstance(b, ReportTable)]
    questions = judge_study(study)
    return str(macros("notebook.html").study(study, tables[:_MOST_TABLES], questions))
