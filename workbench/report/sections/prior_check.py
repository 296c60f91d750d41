"""Are the priors sensible?"""

from dataclasses import asdict

from workbench.analyses.prior_check import PriorCheck
from workbench.analyses.prior_check.conflict import ConflictTest, worst_first
from workbench.analyses.prior_check.predictive import PriorPredictive
from workbench.analyses.replicates import Ecdfs, Frequencies
from workbench.exhibits import Badge, Block, Figure, Number, ReportTable, Section, Study
from workbench.model.model import Model
from workbench.report.sections.replicates import ecdf_panel, frequency_panel, histogram_panel
from workbench.verdicts import verdict_of
from workbench.verify.analysis import Analysis

_MOST_SHOWN = 12


def describe(analysis: Analysis, found: PriorCheck) -> Study:
    blocks: list[Block] = []
    if found.predictive.distributions:
        blocks.append(_figure(analysis.model, found.predictive))
    if found.tests:
        blocks.append(_table(found.tests))
    checks = (found.conflict, found.predictive.check)
    results = {
        "verdict": verdict_of(checks),
        "parameters": {
            test.parameter.name: {
                "verdict": test.verdict(len(found.tests)),
                "data_estimate": None if test.in_words else test.estimate,
                "data_se": None if test.in_words else test.error,
                "tail_probability": test.probability,
            }
            for test in found.tests
        },
        "checks": [asdict(check) for check in checks],
    }
    section = Section("prior-check", "Are the priors sensible?", (*blocks, *checks))
    # What cannot be checked is said in the section, and does not dilute the model's verdict.
    made = tuple(check for check in checks if check.verdict != "unchecked")
    return Study({"prior_check": results}, (section,), model_checks=made)


def _table(tests: list[ConflictTest]) -> ReportTable:
    shown = tests if len(tests) <= _MOST_SHOWN else worst_first(tests)[:_MOST_SHOWN]
    rows = tuple(
        (
            test.title,
            test.prior_text,
            test.in_words or Number(test.estimate, test.error),
            None if test.in_words else Number(test.error, test.error),
            Number(test.fitted, None if test.in_words else test.error),
            f"{test.probability:.2g}" if test.probability > 1e-9 else "below 1e-09",
            Badge(test.verdict(len(tests))),
        )
        for test in shown
    )
    caption = "Each prior against the data alone. A small tail probability means that they disagree"
    if len(rows) < len(tests):
        caption += f". These are the {len(rows)} most surprising of {len(tests):,}"
    header = ("", "Prior", "Data alone", "± se", "With the priors", "Tail probability", "Verdict")
    return ReportTable(caption, header, rows)


def _figure(model: Model, found: PriorPredictive) -> Figure:
    panels = tuple(
        ecdf_panel(shares, f"{name} + 1" if model.family.discrete else name, x_log=found.is_log)
        if isinstance(shares, Ecdfs)
        else frequency_panel(shares, name, model.data.categories)
        if isinstance(shares, Frequencies)
        else histogram_panel(shares, f"share of successes in {name}")
        for name, shares in found.distributions.items()
    )
    text = "The simulated data sets should surround the observed one, without being absurdly wider."
    text += " Here they are absurd: see the check below." * (found.check.verdict == "warn")
    text += " Here they are of a believable size." * (found.check.verdict == "pass")
    if found.rows < model.row_count:
        text += f" They use a seeded sample of {found.rows} rows."
    alt = "The observed response, drawn over data sets simulated from the priors."
    return Figure("prior-predictive", "Data simulated from the priors", text, alt, panels)
