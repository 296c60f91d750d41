"""Does the model fit the data?"""

from dataclasses import asdict

from workbench.analyses.model_fit import ModelFit
from workbench.analyses.replicates import Ecdfs
from workbench.exhibits import Figure, Section, Study
from workbench.fits.estimates import Point
from workbench.report.sections.replicates import ecdf_panel, frequency_panel, histogram_panel
from workbench.verdicts import verdict_of
from workbench.verify.analysis import Analysis

_MOST_PANELS = 12


def describe(analysis: Analysis, found: ModelFit) -> Study:
    model, fit, checks = analysis.model, found.fit, found.checks
    source = "estimate, as if it were certain" if isinstance(fit.estimate, Point) else "posterior"
    text = f"{found.replicates:,} data sets were simulated from the {fit.method} {source}."
    if found.rows < model.row_count:
        text += f" They use a seeded sample of {found.rows:,} of the {model.row_count:,} rows."
    if found.looks_sorted:
        text += (
            " The rows look sorted by their outcome, so runs were not checked. To check them, give "
            "the column of times as `order`."
        )
    figures = _distribution_figure(found, model.family.binary), _statistics_figure(found)
    section = Section("model-fit", "Does the model fit the data?", (text, *figures, *checks))
    results = {
        "verdict": verdict_of(checks),
        "method": fit.method,
        "rows": found.rows,
        "checks": [asdict(check) for check in checks],
    }
    return Study({"model_fit": results}, (section,), model_checks=checks)


def _distribution_figure(found: ModelFit, binary: bool) -> Figure:
    return Figure(
        "posterior-predictive",
        "Observed and simulated data",
        "Good: the observed data look like one more of the simulated data sets.",
        "The distribution of the observed response, drawn over those of simulated data sets.",
        tuple(
            ecdf_panel(shares, name)
            if isinstance(shares, Ecdfs)
            else frequency_panel(shares, name, binary=binary)
            for name, shares in list(found.distributions.items())[:_MOST_PANELS]
        ),
    )


def _statistics_figure(found: ModelFit) -> Figure:
    ranked = sorted(found.statistics, key=lambda statistic: statistic.check.verdict == "pass")
    return Figure(
        "predictive-statistics",
        "Features of the data that the model should reproduce",
        "Good: each observed value falls inside the bulk of the simulated ones.",
        "Histograms of statistics of the simulated data, each with the observed value marked.",
        tuple(histogram_panel(each.histogram, each.title) for each in ranked[:_MOST_PANELS]),
    )
