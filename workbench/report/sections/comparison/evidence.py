"""Which model makes the data most probable?"""

import math
from collections.abc import Sequence

from workbench.analyses.comparison.scores import ModelComparison, ModelScore
from workbench.exhibits import (
    Block,
    Number,
    ReportTable,
)
from workbench.formatting import from_log, percent

# The bands of Kass and Raftery (1995).
_STRENGTHS = ((150, "very strong"), (20, "strong"), (3, "moderate"), (0, "barely worth a mention"))
_SOURCES = {
    "closed_form": "closed form",
    "quadrature": "quadrature",
    "bridge_sampling": "bridge sampling",
    "importance": "importance sampling",
    None: "none",
}
_CLEAR_ERRORS = 2.0


def evidence_blocks(comparison: ModelComparison) -> tuple[Block, ...]:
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


def evidence_finding(scores: Sequence[ModelScore]) -> list[str]:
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
