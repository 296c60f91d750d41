"""A comparison as results, sentences, tables and figures."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from workbench.analyses.comparison.scores import Comparison, named
from workbench.arrays import Array
from workbench.exhibits import (
    Badge,
    Block,
    Cell,
    Figure,
    Number,
    Panel,
    Section,
    Series,
    Study,
    Table,
)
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


def present(comparison: Comparison, weights: str, warnings: tuple[str, ...]) -> Study:
    checks = (
        *(named(score, check) for score in comparison.scores for check in score.checks),
        comparison.stacking_check,
    )
    table = _main_table(comparison)
    sections = (
        Section("models", "The models", (_scale(comparison), table, _models_table(comparison))),
        Section("evidence", "Which model makes the data most probable?", _evidence(comparison)),
        Section("loo", "Which model predicts best?", _loo(comparison)),
        Section("checks", "Every check", checks, folded=verdict_of(checks) == "pass"),
    )
    results = {
        "rows": {"used": comparison.row_count, "leave_one_out": len(comparison.ids)},
        "verdict": verdict_of(checks),
        "scale": _scale_name(comparison),
        "weights": weights,
        "models": {name: _results(comparison, m) for m, name in enumerate(_names(comparison))},
        "checks": [asdict(check) for check in checks],
    }
    findings = (*_evidence_finding(comparison), _loo_finding(comparison))
    return Study(results, sections, findings, (), warnings + comparison.warnings, table, checks)


def _names(comparison: Comparison) -> tuple[str, ...]:
    return tuple(score.fitted.name for score in comparison.scores)


def _scale_name(comparison: Comparison) -> str:
    encoding = comparison.scores[0].fitted.model.encoding
    column = encoding.response_column if comparison.original_scale else None
    return column or " + ".join(encoding.responses)


def _results(comparison: Comparison, m: int) -> dict[str, Any]:
    score, probabilities = comparison.scores[m], comparison.probabilities
    model, evidence, loo = score.fitted.model, score.evidence, score.loo
    return {
        "family": model.family_name,
        "formula": model.encoding.formula,
        "priors": model.described_priors(),
        "method": score.fitted.fit.method,
        "verdict": score.verdict,
        "log_evidence": evidence.value,
        "log_evidence_error": evidence.error,
        "evidence_by": evidence.source,
        "log_bayes_factor": float(comparison.log_bayes_factors[m]),
        "probability": None if probabilities is None else float(probabilities[m]),
        "elpd": float(comparison.elpd[m, 0]),
        "elpd_se": float(comparison.elpd[m, 1]),
        "elpd_difference": float(comparison.elpd_differences[m, 0]),
        "elpd_difference_se": float(comparison.elpd_differences[m, 1]),
        "p_loo": float(loo.penalty.mean() * comparison.row_count),
        "largest_pareto_k": float(loo.pareto_k.max()),
        "high_pareto_k": int(loo.doubtful.sum()),
        "stacking_weight": float(comparison.stacking[m]),
    }


def _scale(comparison: Comparison) -> str:
    text = (
        f"Every model describes {_scale_name(comparison)} in the same "
        f"{comparison.row_count:,} rows."
    )
    if comparison.original_scale:
        text += " Those of a transform of it include the Jacobian, which puts all on one scale."
    return text


def _main_table(comparison: Comparison) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for m in np.argsort(-comparison.elpd[:, 0], kind="stable"):
        found = _results(comparison, int(m))
        rows.append(
            (
                _names(comparison)[m],
                Number(found["log_evidence"], max(found["log_evidence_error"] or 0, 0.1)),
                found["probability"],
                *(
                    Number(found[key], 1)
                    for key in ("elpd", "elpd_difference", "elpd_difference_se")
                ),
                Number(found["stacking_weight"], 0.1),
                Badge(found["verdict"]),
            )
        )
    header = ("model", "log evidence", "probability", "elpd", "difference", "se of difference")
    return Table("The scores, best predictor first", (*header, "stacking", "verdict"), tuple(rows))


def _models_table(comparison: Comparison) -> Table:
    rows = tuple(
        (f.name, f.model.family_name, f.model.encoding.formula, len(f.model.names), f.fit.method)
        for f in (score.fitted for score in comparison.scores)
    )
    return Table("What was fitted", ("model", "family", "formula", "parameters", "fit"), rows)


def _factor(log_factor: float) -> str:
    if log_factor < math.log(1e9):
        factor = math.exp(log_factor)
        return f"{factor:,.0f}" if factor >= 100 else f"{factor:.3g}"
    power, fraction = divmod(log_factor / math.log(10), 1)
    return f"{10**fraction:.1f}e{power:.0f}"


def _evidence(comparison: Comparison) -> tuple[Block, ...]:
    text = (
        "The evidence is the probability of the data, averaged over the prior. It rewards fit and "
        "charges for width of prior. The probabilities take the models to be equally likely "
        "beforehand, and one of them to be true."
    )
    rows: list[tuple[Cell, ...]] = []
    for m, score in enumerate(comparison.scores):
        evidence, behind = score.evidence, -comparison.log_bayes_factors[m]
        rows.append(
            (
                score.fitted.name,
                Number(evidence.value, max(evidence.error or 0, 0.01)),
                Number(evidence.error, evidence.error),
                _SOURCES[evidence.source],
                None if math.isnan(behind) else _factor(behind),
                None if comparison.probabilities is None else float(comparison.probabilities[m]),
            )
        )
    header = (
        "model",
        "log evidence",
        "error",
        "found by",
        "Bayes factor against it",
        "probability",
    )
    reasons = (
        f"{score.fitted.name}: {score.evidence.reason}"
        for score in comparison.scores
        if score.evidence.reason
    )
    return (
        text,
        Table("Each model against the one with the most evidence", header, tuple(rows)),
        *reasons,
    )


def _loo(comparison: Comparison) -> tuple[Block, ...]:
    text = (
        "The elpd sums each row's log density as predicted from the other rows. Higher is better. "
        "Stacking weights give the mixture of these models that predicts best."
    )
    if len(comparison.ids) < comparison.row_count:
        text += (
            f" The scores are scaled up from a seeded sample of {len(comparison.ids):,} of the "
            f"{comparison.row_count:,} rows, and the standard errors allow for that."
        )
    keys = ("elpd", "elpd_se", "p_loo")
    rows: list[tuple[Cell, ...]] = []
    for m, name in enumerate(_names(comparison)):
        found = _results(comparison, m)
        k = (Number(found["largest_pareto_k"], 0.1), int(comparison.scores[m].loo.refitted.sum()))
        rows.append((name, *(Number(found[key], 1) for key in keys), *k))
    header = ("model", "elpd", "se", "effective parameters", "largest Pareto k", "rows refitted")
    table = Table("Leave-one-out scores", header, tuple(rows))
    return (text, table, _differences_figure(comparison), _pareto_figure(comparison))


def _differences_figure(comparison: Comparison) -> Figure:
    order = np.argsort(-comparison.elpd[:, 0], kind="stable")
    value, error = comparison.elpd_differences[order].T
    heights, reach = np.arange(len(order)), _CLEAR_ERRORS * error
    series = (
        Series("vline", np.zeros(1), colour="neutral", dashed=True),
        Series("intervals", value, heights, value - reach, value + reach, colour="posterior"),
    )
    names = tuple(_names(comparison)[m] for m in order)
    return Figure(
        "elpd-differences",
        "How far each model predicts behind the best",
        "The bars reach two standard errors. A model whose bar crosses zero may predict as well.",
        "Each model's leave-one-out score minus the best model's, with an interval.",
        (Panel(series, "difference in elpd", y_categories=names),),
    )


def _pareto_figure(comparison: Comparison) -> Figure:
    panels = []
    for score in sorted(comparison.scores, key=lambda s: -s.loo.pareto_k.max())[:_MOST_PANELS]:
        k, limit = score.loo.pareto_k, np.array([score.loo.k_limit])
        shown = np.arange(len(k)) % math.ceil(len(k) / _MOST_POINTS) == 0
        shown |= k > limit
        series = (
            Series("points", comparison.ids[shown] + 1, k[shown], colour="posterior"),
            Series("hline", y=limit, label="limit", colour="map", dashed=True),
        )
        panels.append(Panel(series, "data row", "Pareto k", score.fitted.name))
    return Figure(
        "pareto-k",
        "How much each row sways the fit",
        "Good: every row lies below the line. Above it, a row's score needs an exact refit.",
        "The Pareto k of each row under each model, with the limit marked.",
        tuple(panels),
    )


def _best_two(values: Array) -> list[int]:
    return [int(m) for m in np.argsort(-values, kind="stable")[:2] if not math.isnan(values[m])]


def _evidence_finding(comparison: Comparison) -> list[str]:
    if len(top := _best_two(comparison.log_bayes_factors)) < 2:
        return []
    first, second = (comparison.scores[m] for m in top)
    log_factor = -float(comparison.log_bayes_factors[top[1]])
    error = math.hypot(first.evidence.error or 0, second.evidence.error or 0)
    if log_factor <= _CLEAR_ERRORS * error:
        return [f"The evidence does not separate {first.fitted.name} from {second.fitted.name}."]
    strength = next(
        words for least, words in _STRENGTHS if least == 0 or log_factor > math.log(least)
    )
    doubt = f" (give or take {100 * math.expm1(error):.0f}%)" if 0.005 < error < 5 else ""
    return [
        f"The evidence favours {first.fitted.name} over {second.fitted.name} by a Bayes factor of "
        f"{_factor(log_factor)}{doubt}, which is {strength}."
    ]


def _loo_finding(comparison: Comparison) -> str:
    best, second = _best_two(comparison.elpd[:, 0])
    names, (behind, error) = _names(comparison), comparison.elpd_differences[second]
    lead = f"{abs(behind):,.1f} ± {error:,.1f} in elpd"
    if -behind > max(_CLEAR_DIFFERENCE, _CLEAR_ERRORS * error):
        return f"{names[best]} predicts left-out rows best, ahead of {names[second]} by {lead}."
    return f"{names[best]} leads {names[second]} by {lead}, too little to say it predicts better."
