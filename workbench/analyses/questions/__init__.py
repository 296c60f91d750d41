"""Questions put to the posterior, such as `p > 0.5` or `x1 - x2`."""

import math
from collections.abc import Mapping
from typing import Any

from workbench.analyses.questions.answers import MOST_DRAWS, Question, answer
from workbench.errors import NoAnswerError
from workbench.exhibits import Badge, Cell, Section, Study, Table
from workbench.fits.estimates import Posterior
from workbench.fits.fit import Fit
from workbench.formatting import amount, odds, percent
from workbench.model.model import Model
from workbench.spec.schema import Spec
from workbench.verdicts import Check
from workbench.verify.analysis import Analysis, best_fit

HEADER = ("Question", "Answer", "Found by", "Verdict")
_MOST_FINDINGS = 5


def questions_of(spec: Spec, model: Model) -> list[Question]:
    return [
        Question.parse(text, model, spec.place("questions", position))
        for position, text in enumerate(spec.questions)
    ]


def require_suitable(spec: Spec, model: Model) -> None:
    questions_of(spec, model)


def most_trusted(fits: Mapping[str, Fit]) -> Fit | None:
    """The best posterior, even one that failed, since its verdict goes with the answer."""
    posteriors = {name: fit for name, fit in fits.items() if isinstance(fit.estimate, Posterior)}
    return best_fit(posteriors or fits)


def answer_all(
    questions: list[Question],
    model: Model,
    fit: Fit | None,
    interval: float,
    seed: int,
    draws: int = MOST_DRAWS,
) -> list[dict[str, Any]]:
    """Entries for results.json. One with no answer holds only the `reason`, and fails."""
    entries = []
    for question in questions:
        try:
            if fit is None:
                raise NoAnswerError(f"No method gave a posterior to answer {question.text!r} from.")
            entries.append(answer(question, model, fit, interval, seed, draws).results())
        except NoAnswerError as error:
            entries.append({"question": question.text, "reason": str(error), "verdict": "fail"})
    return entries


def study(analysis: Analysis) -> Study | None:
    if not analysis.spec.questions:
        return None
    model, interval = analysis.model, analysis.interval
    questions = questions_of(analysis.spec, model)
    entries = answer_all(questions, model, most_trusted(analysis.fits), interval, analysis.seed)
    table = Table("", HEADER, tuple(row_of(entry, interval) for entry in entries))
    checks = _checks_of(entries)
    problems = list(dict.fromkeys(c.message for c in checks if c.verdict != "pass"))
    text = "An answer's verdict is the worse of its fit's and of its own check."
    if any(entry.get("exact") is False for entry in entries):
        text += " A figure after ± is one Monte Carlo standard error."
    return Study(
        {"questions": entries},
        (Section("questions", "Your questions", (table, text, *problems)),),
        tuple(finding(entry, interval) for entry in entries[:_MOST_FINDINGS]),
        warnings=tuple(problems),
        checks=checks,
    )


def _checks_of(entries: list[dict[str, Any]]) -> tuple[Check, ...]:
    unanswered = (
        Check("answer", "fail", None, None, e["reason"]) for e in entries if "reason" in e
    )
    return (
        *unanswered,
        *(Check(**check) for entry in entries for check in entry.get("checks", ())),
    )


def row_of(entry: dict[str, Any], interval: float) -> tuple[Cell, ...]:
    source = None
    if "method" in entry:
        source = "exact calculation" if entry["exact"] else f"draws from {entry['method']}"
    return entry["question"], _in_words(entry, interval), source, Badge(entry["verdict"])


def _in_words(entry: dict[str, Any], interval: float) -> str:
    if "reason" in entry:
        return "no answer"
    probability = entry["probability" if "probability" in entry else "probability_positive"]
    sure = odds(probability, entry["error"], entry["exact"])
    if "probability" in entry:
        return f"probability {sure}"
    centre = "mean" if math.isfinite(entry["mean"]) else "median"
    width = entry["upper"] - entry["lower"]
    value, lower, upper = (amount(entry[key], width) for key in (centre, "lower", "upper"))
    return (
        f"{centre} {value} ({percent(interval)} interval {lower} to {upper}); positive with "
        f"probability {sure}"
    )


def finding(entry: dict[str, Any], interval: float) -> str:
    doubtful = entry["verdict"] != "pass" and "reason" not in entry
    caution = f" (verdict: {entry['verdict']})" if doubtful else ""
    return f"{entry['question']}: {_in_words(entry, interval)}{caution}."
