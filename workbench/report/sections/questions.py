"""The answers to the spec's questions."""

import math
from dataclasses import asdict
from typing import Any

from workbench.analyses.questions.answers import Reply, Unanswered
from workbench.exhibits import Badge, Cell, ReportTable, Section, Study
from workbench.formatting import amount, odds, percent
from workbench.verify.analysis import Analysis

HEADER = ("Question", "Answer", "Found by", "Verdict")
_MOST_FINDINGS = 5


def describe(analysis: Analysis, replies: list[Reply | Unanswered]) -> Study:
    interval = analysis.interval
    table = ReportTable("", HEADER, tuple(row_of(reply, interval) for reply in replies))
    ordered = sorted(replies, key=lambda reply: isinstance(reply, Reply))
    checks = tuple(check for reply in ordered for check in reply.checks)
    problems = tuple(dict.fromkeys(c.message for c in checks if c.verdict != "pass"))
    text = "An answer's verdict is the worse of its fit's and of its own check."
    if any(isinstance(reply, Reply) and not reply.exact for reply in replies):
        text += " A figure after ± is one Monte Carlo standard error."
    return Study(
        {"questions": list(map(reply_results, replies))},
        (Section("questions", "Your questions", (table, text, *problems)),),
        tuple(finding(reply, interval) for reply in replies[:_MOST_FINDINGS]),
        warnings=problems,
        checks=checks,
    )


def reply_results(reply: Reply | Unanswered) -> dict[str, Any]:
    """One entry of `questions` in results.json."""
    if isinstance(reply, Unanswered):
        return asdict(reply)
    key = "probability_positive" if reply.summary else "probability"
    results = {"question": reply.question, **reply.summary, key: reply.probability}
    results["error"] = reply.error
    if reply.mcse:
        results["mcse"] = reply.mcse
        if math.isnan(reply.summary["mean"]):
            results["note"] = "Its tails are too heavy for a mean. Use the median and the interval."
    return results | {
        "exact": reply.exact,
        "method": reply.method,
        "verdict": reply.verdict,
        "checks": [asdict(check) for check in reply.checks],
    }


def row_of(reply: Reply | Unanswered, interval: float) -> tuple[Cell, ...]:
    source = None
    if isinstance(reply, Reply):
        source = "exact calculation" if reply.exact else f"draws from {reply.method}"
    return reply.question, _in_words(reply, interval), source, Badge(reply.verdict)


def finding(reply: Reply | Unanswered, interval: float) -> str:
    needs_caution = isinstance(reply, Reply) and reply.verdict != "pass"
    caution = f" (verdict: {reply.verdict})" if needs_caution else ""
    return f"{reply.question}: {_in_words(reply, interval)}{caution}."


def _in_words(reply: Reply | Unanswered, interval: float) -> str:
    if isinstance(reply, Unanswered):
        return "no answer"
    sure, summary = odds(reply.probability, reply.error, reply.exact), reply.summary
    if not summary:
        return f"probability {sure}"
    centre = "mean" if math.isfinite(summary["mean"]) else "median"
    width = summary["upper"] - summary["lower"]
    value, lower, upper = (amount(summary[key], width) for key in (centre, "lower", "upper"))
    return (
        f"{centre} {value} ({percent(interval)} interval {lower} to {upper}); positive with "
        f"probability {sure}"
    )
