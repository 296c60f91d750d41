"""A comparison as results, sentences, tables and figures."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from workbench.analyses.comparison.scores import ModelComparison, ModelScore
from workbench.exhibits import (
    Badge,
    Block,
    Number,
    ReportTable,
    Section,
    Study,
)
from workbench.formatting import counted, listed
from workbench.report.sections.comparison.evidence import evidence_blocks, evidence_finding
from workbench.report.sections.comparison.loo import (
    differences_figure,
    loo_blocks,
    loo_finding,
    loo_results,
    pareto_figure,
    plus_or_minus,
    unit_of,
)
from workbench.report.sections.comparison.paragraph import comparison_paragraph
from workbench.report.sections.engines import engine_credits
from workbench.verdicts import Check, verdict_of

_RELIABILITY = {"pass": "reliable", "warn": "rough", "fail": "unreliable"}


def describe(comparison: ModelComparison) -> Study:
    scores, checks = comparison.scores, comparison.checks
    ranked = sorted(scores, key=lambda score: -score.loo.elpd)
    unit = unit_of(comparison)
    loo = (*loo_blocks(comparison), differences_figure(ranked), *pareto_figure(scores, unit))
    sections = (
        Section("models", "The models", (*_standings(comparison, ranked), *_fits(scores))),
        Section("loo", "Which model predicts best?", loo),
        Section(
            "evidence", "Which model makes the data most probable?", evidence_blocks(comparison)
        ),
        Section("model-fit", "Does each model fit the data?", _model_fit(ranked)),
        Section("checks", "Every check", checks, folded=verdict_of(checks) == "pass"),
        Section(
            "paper", "For a paper", (comparison_paragraph(comparison, _scale_name(comparison)),)
        ),
    )
    results = {
        "rows": {"used": comparison.row_count, "leave_one_out": min(s.loo.rows for s in scores)},
        "kfold": comparison.kfold,
        **({"leave_out": comparison.leave_out} if comparison.leave_out else {}),
        "verdict": verdict_of(checks),
        "scale": _scale_name(comparison),
        "weights": comparison.weighted_by,
        "models": {score.name: _results(score) for score in scores},
        "checks": [asdict(check) for check in checks],
    }
    best, prediction = ranked[0], loo_finding(ranked[0], ranked[1], unit)
    findings = [*evidence_finding(scores), prediction]
    evidence_checks = (check for score in scores for check in score.evidence.checks)
    if comparison.doubts or any(check.verdict != "pass" for check in evidence_checks):
        doubted = "No Bayes factor is quoted here, because a warning or a check puts it in doubt."
        findings = [prediction, *[doubted] * (len(findings) - 1)]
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
            "best" if score is ranked[0] else plus_or_minus(*score.elpd_difference),
            _RELIABILITY[verdict_of(score.loo.checks)],
            Badge(score.fitted.fit.verdict),
            Badge(verdict_of(score.fitted.model_checks)),
            score.fitted.model.data.dropped,
        )
        for score in ranked
    )
    header = ("model", "elpd behind", "score is", "computation", "fits the data", "rows dropped")
    note = (
        f"The elpd scores predictions of left-out {unit_of(comparison)}s. The badges say whether a "
        "model's posterior was computed correctly, and whether data simulated from it look like "
        "the real data. Neither says which model is better."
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
        blocks += [check for check in checks if check.verdict != "pass" or score is ranked[0]] or [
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
