"""A comparison as results, sentences, tables and figures."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from workbench.analyses.comparison.scores import ModelComparison, ModelScore
from workbench.exhibits import (
    Badge,
    Block,
    Figure,
    Number,
    Panel,
    ReportTable,
    Section,
    Series,
    Study,
)
from workbench.formatting import amount, format_value, percent
from workbench.report.sections.engines import engine_credits
from workbench.verdicts import verdict_of

# The bands of Kass and Raftery (1995).
_STRENGTHS = ((150, "very strong"), (20, "strong"), (3, "moderate"), (0, "barely worth a mention"))
_SOURCES = {
    "closed_form": "closed form",
    "quadrature": "quadrature",
    "bridge_sampling": "bridge sampling",
    None: "none",
}
_CLEAR_DIFFERENCE, _CLEAR_ERRORS = 4.0, 2.0
_MOST_PANELS = 6
_MOST_POINTS = 1500


def describe(comparison: ModelComparison) -> Study:
    scores, checks = comparison.scores, comparison.checks
    ranked = sorted(scores, key=lambda score: -score.elpd[0])
    table = _main_table(ranked)
    sections = (
        Section("models", "The models", (_scale(comparison), table, *_fits(scores))),
        Section("evidence", "Which model makes the data most probable?", _evidence(scores)),
        Section(
            "loo",
            "Which model predicts best?",
            (*_loo(comparison), _differences_figure(ranked), _pareto_figure(comparison)),
        ),
        Section("checks", "Every check", checks, folded=verdict_of(checks) == "pass"),
    )
    results = {
        "rows": {"used": comparison.row_count, "leave_one_out": len(comparison.ids)},
        "verdict": verdict_of(checks),
        "scale": _scale_name(comparison),
        "weights": comparison.weighted_by,
        "models": {score.name: _results(score) for score in scores},
        "checks": [asdict(check) for check in checks],
    }
    findings = (*_evidence_finding(scores), _loo_finding(*ranked[:2]))
    return Study(results, sections, findings, (), comparison.warnings, table, checks)


def _scale_name(comparison: ModelComparison) -> str:
    encoding = comparison.scores[0].fitted.model.encoding
    column = encoding.response_column if comparison.original_scale else None
    return column or " + ".join(encoding.responses)


def _results(score: ModelScore) -> dict[str, Any]:
    model, fit = score.fitted.model, score.fitted.fit
    return {
        "family": model.family_name,
        "formula": model.encoding.formula,
        "priors": model.described_priors(),
        "method": fit.method,
        "engine": fit.engine,
        "verdict": score.verdict,
        "log_evidence": score.evidence.value,
        "log_evidence_error": score.evidence.error,
        "evidence_by": score.evidence.source,
        "log_bayes_factor": score.log_bayes_factor,
        "probability": score.probability,
        "elpd": score.elpd[0],
        "elpd_se": score.elpd[1],
        "elpd_difference": score.elpd_difference[0],
        "elpd_difference_se": score.elpd_difference[1],
        "p_loo": score.p_loo,
        "largest_pareto_k": float(score.loo.pareto_k.max()),
        "high_pareto_k": int(score.loo.unreliable.sum()),
        "stacking_weight": score.stacking_weight,
    }


def _scale(comparison: ModelComparison) -> str:
    text = (
        f"Every model describes {_scale_name(comparison)} in the same "
        f"{comparison.row_count:,} rows."
    )
    if comparison.original_scale:
        text += " Those of a transform of it include the Jacobian, which puts all on one scale."
    return text


def _main_table(ranked: Sequence[ModelScore]) -> ReportTable:
    rows = tuple(
        (
            score.name,
            Number(score.evidence.value, max(score.evidence.error or 0, 0.1)),
            score.probability,
            Number(score.elpd[0], 1),
            Number(score.elpd_difference[0], 1),
            Number(score.elpd_difference[1], 1),
            Number(score.stacking_weight, 0.1),
            Badge(score.verdict),
        )
        for score in ranked
    )
    header = ("model", "log evidence", "probability", "elpd", "difference", "se of difference")
    return ReportTable("The scores, best predictor first", (*header, "stacking", "verdict"), rows)


def _fits(scores: Sequence[ModelScore]) -> tuple[Block, ...]:
    rows = tuple(
        (f.name, f.model.family_name, f.model.encoding.formula, len(f.model.names), f.fit.method)
        for f in (score.fitted for score in scores)
    )
    table = ReportTable(
        "What was fitted", ("model", "family", "formula", "parameters", "fit"), rows
    )
    return table, *engine_credits(score.fitted.fit for score in scores)


def _factor(log_factor: float) -> str:
    if log_factor < math.log(1e9):
        return format_value(math.exp(log_factor), digits=3)
    # The factor itself may be beyond the largest float.
    power, fraction = divmod(log_factor / math.log(10), 1)
    return f"{amount(10**fraction, 1, digits=2)}e{power:.0f}"


def _evidence(scores: Sequence[ModelScore]) -> tuple[Block, ...]:
    text = (
        "The evidence is the probability of the data, averaged over the prior. It rewards fit and "
        "charges for width of prior. The probabilities take the models to be equally likely "
        "beforehand, and one of them to be true."
    )
    rows = tuple(
        (
            score.name,
            Number(score.evidence.value, max(score.evidence.error or 0, 0.01)),
            Number(score.evidence.error, score.evidence.error),
            _SOURCES[score.evidence.source],
            None if math.isnan(score.log_bayes_factor) else _factor(-score.log_bayes_factor),
            score.probability,
        )
        for score in scores
    )
    header = ("model", "log evidence", "error", "found by", "Bayes factor against it")
    caption = "Each model against the one with the most evidence"
    reasons = (f"{s.name}: {s.evidence.reason}" for s in scores if s.evidence.reason)
    return text, ReportTable(caption, (*header, "probability"), rows), *reasons


def _loo(comparison: ModelComparison) -> tuple[Block, ...]:
    text = (
        "The elpd sums each row's log density as predicted from the other rows. Higher is better. "
        "Stacking weights give the mixture of these models that predicts best."
    )
    if len(comparison.ids) < comparison.row_count:
        text += (
            f" The scores are scaled up from a seeded sample of {len(comparison.ids):,} of the "
            f"{comparison.row_count:,} rows, and the standard errors allow for that."
        )
    rows = tuple(
        (
            score.name,
            Number(score.elpd[0], 1),
            Number(score.elpd[1], 1),
            Number(score.p_loo, 1),
            Number(float(score.loo.pareto_k.max()), 0.1),
            int(score.loo.refitted.sum()),
        )
        for score in comparison.scores
    )
    header = ("model", "elpd", "se", "effective parameters", "largest Pareto k", "rows refitted")
    return text, ReportTable("Leave-one-out scores", header, rows)


def _differences_figure(ranked: Sequence[ModelScore]) -> Figure:
    value, error = np.transpose([score.elpd_difference for score in ranked])
    heights, reach = np.arange(len(ranked)), _CLEAR_ERRORS * error
    series = (
        Series("vline", np.zeros(1), colour="neutral", dashed=True),
        Series("intervals", value, heights, value - reach, value + reach, colour="posterior"),
    )
    return Figure(
        "elpd-differences",
        "How far each model predicts behind the best",
        "The bars reach two standard errors. A model whose bar crosses zero may predict as well.",
        "Each model's leave-one-out score minus the best model's, with an interval.",
        (Panel(series, "difference in elpd", y_categories=tuple(s.name for s in ranked)),),
    )


def _pareto_figure(comparison: ModelComparison) -> Figure:
    panels = []
    for score in sorted(comparison.scores, key=lambda s: -s.loo.pareto_k.max())[:_MOST_PANELS]:
        k, limit = score.loo.pareto_k, np.array([score.loo.k_limit])
        shown = np.arange(len(k)) % math.ceil(len(k) / _MOST_POINTS) == 0
        shown |= k > limit
        series = (
            Series("points", comparison.ids[shown] + 1, k[shown], colour="posterior"),
            Series("hline", y=limit, label="limit", colour="map", dashed=True),
        )
        panels.append(Panel(series, "data row", "Pareto k", score.name))
    return Figure(
        "pareto-k",
        "How much each row sways the fit",
        "Good: every row lies below the line. Above it, a row's score needs an exact refit.",
        "The Pareto k of each row under each model, with the limit marked.",
        tuple(panels),
    )


def _evidence_finding(scores: Sequence[ModelScore]) -> list[str]:
    known = [score for score in scores if not math.isnan(score.log_bayes_factor)]
    if len(known) < 2:
        return []
    first, second = sorted(known, key=lambda score: -score.log_bayes_factor)[:2]
    log_factor = -second.log_bayes_factor
    error = math.hypot(first.evidence.error or 0, second.evidence.error or 0)
    if log_factor <= _CLEAR_ERRORS * error:
        return [f"The evidence does not separate {first.name} from {second.name}."]
    strength = next(
        words for least, words in _STRENGTHS if least == 0 or log_factor > math.log(least)
    )
    margin = f" (give or take {percent(round(math.expm1(error), 2))})" if 0.005 < error < 5 else ""
    return [
        f"The evidence favours {first.name} over {second.name} by a Bayes factor of "
        f"{_factor(log_factor)}{margin}, which is {strength}."
    ]


def _loo_finding(best: ModelScore, second: ModelScore) -> str:
    behind, error = second.elpd_difference
    lead = f"{amount(abs(behind), 1, digits=2)} ± {amount(error, 1, digits=2)} in elpd"
    if -behind > max(_CLEAR_DIFFERENCE, _CLEAR_ERRORS * error):
        return f"{best.name} predicts left-out rows best, ahead of {second.name} by {lead}."
    return f"{best.name} leads {second.name} by {lead}, too little to say it predicts better."
