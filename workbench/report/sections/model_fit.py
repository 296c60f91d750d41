"""Does the model fit the data?"""

from dataclasses import asdict

import numpy as np

from workbench.analyses.model_fit import ModelFit
from workbench.analyses.replicates import Ecdfs, Frequencies
from workbench.analyses.residuals import BinnedOutcomes, QuantileResiduals
from workbench.exhibits import Figure, Panel, Section, Series, Study
from workbench.fits.estimates import Point
from workbench.report.sections.replicates import (
    MOST_PANELS,
    ecdf_panel,
    frequency_panel,
    statistics_figure,
)
from workbench.verdicts import verdict_of
from workbench.verify.analysis import Analysis

_WIDE = 30  # the ratio of the largest fit to the least, past which an axis takes logs


def describe(analysis: Analysis, found: ModelFit) -> Study:
    model, fit, checks = analysis.model, found.fit, found.checks
    source = "estimate, as if it were certain" if isinstance(fit.estimate, Point) else "posterior"
    text = f"{found.replicates:,} data sets were simulated from the {fit.method} {source}."
    if model.groups:
        text += " They keep these groups' effects. The residuals are those of one posterior draw."
    if found.rows < model.row_count:
        text += f" They use a seeded sample of {found.rows:,} of the {model.row_count:,} rows."
    if found.looks_sorted:
        text += (
            " The rows look sorted by their outcome, so runs were not checked. To check them, give "
            "the column of times as `order`."
        )
    title = "Features of the data that the model should reproduce"
    figures = [
        _distribution_figure(found, model.family.binary),
        statistics_figure("predictive-statistics", title, found.statistics),
    ]
    if isinstance(found.residuals, BinnedOutcomes):
        figures.append(_calibration_figure(found.residuals))
    elif found.residuals:
        figures.append(_residual_figure(found.residuals, model.encoding.responses[0]))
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
        "If the model fits, the observed data look like one more of the simulated data sets. "
        + _comparison(list(found.distributions.values())),
        "The distribution of the observed response, drawn over those of simulated data sets.",
        tuple(
            ecdf_panel(shares, name + " + 1" * shares.is_log, x_log=shares.is_log)
            if isinstance(shares, Ecdfs)
            else frequency_panel(shares, name, binary=binary)
            for name, shares in list(found.distributions.items())[:MOST_PANELS]
        ),
    )


def _comparison(distributions: list[Ecdfs | Frequencies]) -> str:
    if isinstance(first := distributions[0], Frequencies):
        count = len(first.values)
        return f"Here {first.outside} of the {count} shares lie outside their simulated 90% range."
    gap, is_matched = max(each.stray for each in distributions if isinstance(each, Ecdfs))
    verdict = "no further than some" if is_matched else "further than any"
    return (
        f"Here the observed curve strays from the middle by up to {gap:.2g}, which is {verdict} "
        "of the simulated ones."
    )


def _calibration_figure(found: BinnedOutcomes) -> Figure:
    x = found.fitted
    series = (
        Series("points", x, x, found.lower, found.upper, "simulated (95%)", "simulated"),
        Series("points", x, found.observed, label="observed", colour="observed"),
    )
    return Figure(
        "predictive-calibration",
        "Calibration of the probabilities",
        "Rows are grouped by their fitted probability. If the model fits, nearly every group's "
        f"share of successes is within its bar. Here {len(x) - found.outside} of {len(x)} are.",
        "The observed share of successes against the fitted probability, in groups of rows.",
        (Panel(series, "fitted probability", "share of successes"),),
    )


def _residual_figure(found: QuantileResiduals, response: str) -> Figure:
    fitted, nominal = found.fitted, found.nominal
    residuals = (
        Series("hline", y=np.array([-1.96, 1.96]), colour="neutral", dashed=True),
        Series("points", fitted, found.residuals, colour="observed"),
    )
    coverage = (
        Series("line", nominal, nominal, colour="neutral", dashed=True),
        Series("line", nominal, found.coverage, colour="observed"),
    )
    is_wide = bool(0 < _WIDE * fitted.min() < fitted.max())
    return Figure(
        "residuals",
        "Residuals and calibration",
        "A quantile residual places a row among its own simulated values, and stops at ±3.3 for a "
        "row beyond them all. If the model fits, they form a level band with 95% between the "
        "dashed lines, and each predictive interval holds its stated share of the rows. Here the "
        f"95% interval holds {found.coverage[-1]:.0%}.",
        "Quantile residuals against the fit, and the share of rows in each predictive interval.",
        (
            Panel(residuals, f"fitted {response}", "quantile residual", x_log=is_wide),
            Panel(coverage, "probability of the interval", "share of rows inside"),
        ),
    )
