"""Does the model fit the data?"""

from dataclasses import asdict

import numpy as np

from workbench.analyses.model_fit import ModelFit
from workbench.analyses.replicates import Ecdfs, Frequencies
from workbench.analyses.residuals import BinnedOutcomes, QuantileResiduals
from workbench.analyses.survival import SurvivalCurves
from workbench.exhibits import Figure, Panel, Section, Series, Study
from workbench.fits.estimates import Point
from workbench.model.model import Model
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
    if found.rows != model.row_count and found.rows < (count := round(model.observation_count)):
        text += f" They use a seeded sample of {found.rows:,} of the {count:,} rows."
    if model.rows.censoring is not None:
        text += (
            " For the statistics and residuals, each censored row is filled in with a draw from "
            "beyond its bound. That favours the model, the more so the more rows are censored."
        )
    if found.looks_sorted:
        text += (
            " The rows look sorted by their outcome, so runs were not checked. To check them, give "
            "the column of times as `order`."
        )
    title = "Features of the data that the model should reproduce"
    figures = [
        _distribution_figure(found, model),
        statistics_figure("predictive-statistics", title, found.statistics),
    ]
    if binned := {k: v for k, v in found.residuals.items() if isinstance(v, BinnedOutcomes)}:
        figures.append(_calibration_figure(binned))
    else:
        each = found.residuals.items()
        figures += (_residual_figure(v, k) for k, v in each if isinstance(v, QuantileResiduals))
    section = Section("model-fit", "Does the model fit the data?", (text, *figures, *checks))
    results = {
        "verdict": verdict_of(checks),
        "method": fit.method,
        "rows": found.rows,
        "checks": [asdict(check) for check in checks],
    }
    return Study({"model_fit": results}, (section,), model_checks=checks)


def _distribution_figure(found: ModelFit, model: Model) -> Figure:
    def panel(name: str, shares: Ecdfs | Frequencies) -> Panel:
        if isinstance(shares, Ecdfs):
            return ecdf_panel(shares, name + " + 1" * shares.is_log, x_log=shares.is_log)
        outcomes = tuple(f"{value:.0f}" for value in shares.values) * model.family.binary
        return frequency_panel(shares, name, model.data.categories or outcomes)

    shown = list(found.distributions.items())[:MOST_PANELS]
    shown += [(shown[0][0], found.small_counts)] if found.small_counts else []
    caption = "If the model fits, the observed data look like one more of the simulated data sets. "
    if isinstance(shown[0][1], SurvivalCurves):
        caption += "Each curve is a Kaplan-Meier estimate, with the same censoring in all. "
    if model.rows.censoring is not None and model.rows.censoring.min() < 0:
        caption += "Left-censored rows are filled in from the model. "
    return Figure(
        "posterior-predictive",
        "Observed and simulated data",
        caption + _comparison(list(found.distributions.values())),
        "The distribution of the observed response, drawn over those of simulated data sets.",
        tuple(panel(*each) for each in shown),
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


def _calibration_figure(events: dict[str, BinnedOutcomes]) -> Figure:
    def panel(name: str, found: BinnedOutcomes) -> Panel:
        x = found.fitted
        series = (
            Series("points", x, x, found.lower, found.upper, "simulated (95%)", "simulated"),
            Series("points", x, found.observed, label="observed", colour="observed"),
        )
        return Panel(series, "fitted probability", share, name * (len(events) > 1))

    share = "observed share" if len(events) > 1 else "share of successes"
    count = sum(len(found.fitted) for found in events.values())
    inside = count - sum(found.outside for found in events.values())
    return Figure(
        "predictive-calibration",
        "Calibration of the probabilities",
        "Rows are grouped by their fitted probability. If the model fits, nearly every group's "
        f"{share} is within its bar. Here {inside} of {count} are.",
        "The observed share of successes against the fitted probability, in groups of rows.",
        tuple(panel(*each) for each in list(events.items())[:MOST_PANELS]),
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
