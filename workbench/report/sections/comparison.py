"""A comparison as results, sentences, tables and figures."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from workbench.analyses.comparison.loo import Loo, ParetoKs
from workbench.analyses.comparison.scores import ModelComparison, ModelScore
from workbench.exhibits import (
    Badge,
    Block,
    Cell,
    Figure,
    Number,
    Panel,
    ReportTable,
    Section,
    Series,
    Study,
)
from workbench.formatting import amount, counted, from_log, listed, percent
from workbench.report.sections.comparison_paragraph import comparison_paragraph
from workbench.report.sections.engines import engine_credits
from workbench.verdicts import Check, verdict_of

# The bands of Kass and Raftery (1995).
_STRENGTHS = ((150, "very strong"), (20, "strong"), (3, "moderate"), (0, "barely worth a mention"))
_SOURCES = {
    "closed_form": "closed form",
    "quadrature": "quadrature",
    "bridge_sampling": "bridge sampling",
    "importance": "importance sampling",
    None: "none",
}
_RELIABILITY = {"pass": "reliable", "warn": "rough", "fail": "unreliable"}
_CLEAR_DIFFERENCE, _CLEAR_ERRORS = 4.0, 2.0
_MOST_PANELS = 6
_MOST_POINTS = 1500


def describe(comparison: ModelComparison) -> Study:
    scores, checks = comparison.scores, comparison.checks
    ranked = sorted(scores, key=lambda score: -score.loo.elpd)
    loo = (*_loo(comparison), _differences_figure(ranked), *_pareto_figure(scores))
    sections = (
        Section("models", "The models", (*_standings(comparison, ranked), *_fits(scores))),
        Section("loo", "Which model predicts best?", loo),
        Section("evidence", "Which model makes the data most probable?", _evidence(comparison)),
        Section("model-fit", "Does each model fit the data?", _model_fit(ranked)),
        Section("checks", "Every check", checks, folded=verdict_of(checks) == "pass"),
        Section(
            "paper", "For a paper", (comparison_paragraph(comparison, _scale_name(comparison)),)
        ),
    )
    results = {
        "rows": {"used": comparison.row_count, "leave_one_out": min(s.loo.rows for s in scores)},
        "kfold": comparison.kfold,
        "verdict": verdict_of(checks),
        "scale": _scale_name(comparison),
        "weights": comparison.weighted_by,
        "models": {score.name: _results(score) for score in scores},
        "checks": [asdict(check) for check in checks],
    }
    best, loo_finding = ranked[0], _loo_finding(*ranked[:2])
    findings = [*_evidence_finding(scores), loo_finding]
    evidence_checks = (check for score in scores for check in score.evidence.checks)
    if comparison.doubts or any(check.verdict != "pass" for check in evidence_checks):
        findings = [loo_finding, "The Bayes factors are in doubt, so go by these predictions."]
    return Study(
        results,
        sections,
        (*findings, *_misfit_finding(ranked)),
        _fit_to_data(best),
        comparison.warnings,
        _main_table(ranked),
        checks,
    )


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
        **loo_results(score.loo),
        "elpd_difference": score.elpd_difference[0],
        "elpd_difference_se": score.elpd_difference[1],
        "stacking_weight": score.stacking_weight,
        "rows_dropped": model.data.dropped,
        "model_fit": {
            "verdict": verdict_of(score.fitted.model_checks),
            "checks": [asdict(check) for check in score.fitted.model_checks],
        },
    }


def loo_results(loo: Loo) -> dict[str, Any]:
    pareto = loo.pareto
    return {
        "elpd": loo.elpd,
        "elpd_se": loo.se,
        "elpd_sampling_error": loo.sampling_error,
        "p_loo": loo.p_loo,
        "largest_pareto_k": pareto and float(pareto.values.max()),
        "high_pareto_k": pareto and int(pareto.unreliable.sum()),
        "rows_refitted": pareto and int(pareto.refitted.sum()),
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
            Number(score.loo.elpd, 1),
            Number(score.elpd_difference[0], 1),
            Number(score.elpd_difference[1], 1),
            Number(score.stacking_weight, 0.1),
            Badge(score.verdict),
            Badge(verdict_of(score.fitted.model_checks)),
        )
        for score in ranked
    )
    numbers = ("log evidence", "probability", "elpd", "difference", "se of difference", "stacking")
    header = ("model", *numbers, "verdict", "fits the data")
    return ReportTable("The scores, best predictor first", header, rows)


def _standings(comparison: ModelComparison, ranked: Sequence[ModelScore]) -> tuple[Block, ...]:
    rows = tuple(
        (
            score.name,
            "best" if score is ranked[0] else _plus_or_minus(*score.elpd_difference),
            _RELIABILITY[verdict_of(score.loo.checks)],
            Badge(score.fitted.fit.verdict),
            Badge(verdict_of(score.fitted.model_checks)),
            score.fitted.model.data.dropped,
        )
        for score in ranked
    )
    header = ("model", "elpd behind", "score is", "computation", "fits the data", "rows dropped")
    note = (
        "The elpd scores predictions of left-out rows. The badges say whether a model's posterior "
        "was computed correctly, and whether data simulated from it look like the real data. "
        "Neither says which model is better."
    )
    return _scale(comparison), ReportTable("Best predictor first", header, rows), note


def _fit_to_data(score: ModelScore) -> tuple[Check, ...]:
    unchecked = Check("model_fit", "unchecked", None, None, "It was not compared with the data.")
    return score.named(score.fitted.model_checks or [unchecked])


def _model_fit(ranked: Sequence[ModelScore]) -> tuple[Block, ...]:
    blocks: list[Block] = [
        "The best of several models may still be a poor one, so each was also held against the "
        f"data. The answer at the top of this page is for the best predictor, {ranked[0].name}."
    ]
    for score in ranked:
        checks = _fit_to_data(score)
        blocks += [check for check in checks if check.verdict != "pass"] or [
            f"{score.name}: it passed {counted(len(checks), 'predictive check')}."
        ]
    return tuple(blocks)


def _misfit_finding(ranked: Sequence[ModelScore]) -> list[str]:
    names = [s.name for s in ranked if verdict_of(s.fitted.model_checks) in ("warn", "fail")]
    if len(names) == len(ranked):
        return ["None of these models fits the data in every respect."]
    return [f"Data simulated from {listed(names)} differ from the real data."] if names else []


def _fits(scores: Sequence[ModelScore]) -> tuple[Block, ...]:
    rows = tuple(
        (f.name, f.model.family_name, f.model.encoding.formula, len(f.model.names), f.fit.method)
        for f in (score.fitted for score in scores)
    )
    table = ReportTable(
        "What was fitted", ("model", "family", "formula", "parameters", "fit"), rows
    )
    return table, *engine_credits(score.fitted.fit for score in scores)


def _evidence(comparison: ModelComparison) -> tuple[Block, ...]:
    scores = comparison.scores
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
            None if math.isnan(score.log_bayes_factor) else from_log(-score.log_bayes_factor),
            score.probability,
        )
        for score in scores
    )
    header = ("model", "log evidence", "error", "found by", "Bayes factor against it")
    caption = "Each model against the one with the most evidence"
    reasons = (f"{s.name}: {s.evidence.reason}" for s in scores if s.evidence.reason)
    table = ReportTable(caption, (*header, "probability"), rows)
    return text, *comparison.doubts, table, *reasons


def _loo(comparison: ModelComparison) -> tuple[Block, ...]:
    text = (
        "The elpd sums each row's log density as predicted from the other rows. Higher is better. "
        "Stacking weights give the mixture of these models that predicts best."
    )
    header: tuple[str, ...] = ("model", "elpd", "se", "effective parameters", "stacking weight")
    if comparison.kfold:
        text += f" Each model was refitted without each of the same {comparison.kfold} folds."
    else:
        header += ("largest Pareto k", "rows refitted")
        text += (
            " A row's Pareto k measures how far it sways the fit, not how good the model is. Up to "
            "about 0.7, its score can be found from the one fit. Above that it needs a refit, or "
            "it may be too kind."
        )
    rows = []
    for score in comparison.scores:
        loo = score.loo
        row: tuple[Cell, ...] = (
            score.name,
            *(Number(value, 1) for value in (loo.elpd, loo.se, loo.p_loo)),
            Number(score.stacking_weight, 0.1),
        )
        if loo.pareto:
            row += (Number(float(loo.pareto.values.max()), 0.1), int(loo.pareto.refitted.sum()))
        rows.append(row)
    return text, ReportTable("Scores on left-out rows", header, tuple(rows))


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


def _pareto_figure(scores: Sequence[ModelScore]) -> list[Figure]:
    each = [(score.name, score.loo.pareto) for score in scores if score.loo.pareto]
    if not each:
        return []
    each.sort(key=lambda pair: -pair[1].values.max())
    caption = "A row below the line needs no refit. "
    if high := [name for name, pareto in each if pareto.unreliable.any()]:
        caption += f"Rows above it were left without one in {listed(high)}."
    elif any(pareto.refitted.any() for _, pareto in each):
        caption += "Every row above it had one."
    else:
        caption += "Every row is below it."
    if len(each[0][1].ids) < scores[0].loo.rows:
        caption += " Only the most influential rows are shown."
    figure = Figure(
        "pareto-k",
        "How much each row sways the fit",
        caption,
        "The Pareto k of each row under each model, with the limit marked.",
        tuple(_pareto_panel(*pair) for pair in each[:_MOST_PANELS]),
    )
    return [figure]


def _pareto_panel(name: str, pareto: ParetoKs) -> Panel:
    k = pareto.values
    shown = (np.arange(len(k)) % math.ceil(len(k) / _MOST_POINTS) == 0) | (k > pareto.limit)
    series = (
        Series("points", pareto.ids[shown] + 1, k[shown], colour="posterior"),
        Series("hline", y=np.array([pareto.limit]), label="limit", colour="map", dashed=True),
    )
    return Panel(series, "data row", "Pareto k", name)


def _plus_or_minus(difference: float, error: float) -> str:
    return f"{amount(abs(difference), 1, digits=2)} ± {amount(error, 1, digits=2)}"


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
        f"{from_log(log_factor)}{margin}, which is {strength}."
    ]


def _loo_finding(best: ModelScore, second: ModelScore) -> str:
    behind, error = second.elpd_difference
    lead = f"{_plus_or_minus(behind, error)} in elpd"
    if -behind > max(_CLEAR_DIFFERENCE, _CLEAR_ERRORS * error):
        return f"{best.name} predicts left-out rows best, ahead of {second.name} by {lead}."
    return f"{best.name} leads {second.name} by {lead}, too little to say it predicts better."
