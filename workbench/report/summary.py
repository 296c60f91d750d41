"""The first screen: what was learnt, whether the computation holds, and whether the model fits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from workbench.exhibits import Study
from workbench.fits.estimates import Point, Posterior
from workbench.fits.fit import Fit
from workbench.model.model import Model
from workbench.report.estimates import (
    Row,
    Scale,
    best_fit,
    curve_points,
    featured_names,
    rows_of,
    selection_note,
    slope_names,
)
from workbench.report.methods import is_known_limit, listed
from workbench.report.numbers import format_percent
from workbench.report.templating import number
from workbench.runs.record import Run
from workbench.spec.expressions import names_in
from workbench.spec.formula import parse_factor
from workbench.verdicts import Check, Verdict, verdict_of, worst

_LINEAR_SCALES = {"identity": "{}", "logit": "the log odds of {}", "log": "the log rate of {}"}
_DIRECT_MEANINGS = {
    "identity": "The mean of {}",
    "logit": "The probability of success for {}",
    "log": "The rate of {}",
}
_CAUTIONS: dict[Verdict, str] = {
    "pass": "",
    "unchecked": "No independent check has confirmed these numbers.",
    "warn": "These numbers drew a warning. Read it before you use them.",
    "fail": "Do not rely on these numbers: the fit that gave them failed a check.",
}


@dataclass(frozen=True)
class Curve:
    """A density as SVG points in a box of 100 by 100, with its interval."""

    outline: str
    inside: str
    scale: Scale
    row: Row


@dataclass(frozen=True)
class Learnt:
    headline: str
    detail: str = ""
    caution: str = ""
    rows: list[tuple[Row, Scale | None]] = field(default_factory=list)
    curve: Curve | None = None
    note: str = ""
    findings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Remark:
    kind: str  # a verdict, `limit` or `error`
    subject: str
    text: str


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    answer: str
    reason: str
    remarks: list[Remark] = field(default_factory=list)


def what_we_learnt(run: Run) -> Learnt:
    findings = tuple(text for study in run.studies.values() for text in study.findings)
    best = best_fit(run)
    if best is None or not best.parameters:
        return Learnt("Nothing yet: no method gave an answer.", findings=findings)
    rows = {row.name: row for row in rows_of(best)}
    slopes = [rows[name] for name in slope_names(run)]
    first = rows[run.model.names[0]]
    curve = _curve(run, best, first) if run.model.direct else None
    headline, detail = _about_slopes(run, slopes) if slopes else _about_mean(run, first)
    names = featured_names(run)
    shown = [(rows[n], _around_zero(rows[n]) if rows[n] in slopes else None) for n in names]
    source = f"From the `{best.method}` fit. {selection_note(run, len(names))}"
    caution = _CAUTIONS[best.verdict]
    if best.method == "exact" and best.verdict == "unchecked":
        caution = ""
    if isinstance(best.estimate, Point) and best.estimate.on_boundary:
        caution += f" At the edge of the range allowed: {listed(list(best.estimate.on_boundary))}."
    table = [] if curve and len(shown) == 1 else shown
    return Learnt(headline, detail, caution.strip(), table, curve, source.strip(), findings)


def _around_zero(row: Row) -> Scale:
    reach = max(map(abs, row.ends), default=0)
    return Scale(-reach, reach)


def _between(row: Row) -> str:
    return f"{number(row.lower, row.precision)} and {number(row.upper, row.precision)}"


def _about_mean(run: Run, row: Row) -> tuple[str, str]:
    model = run.model
    response, link = model.encoding.responses[0], model.family.link.name
    if model.family.multivariate:
        count = len(model.encoding.responses)
        return f"The means of {count} responses, and how they vary together.", ""
    subject = _DIRECT_MEANINGS[link].format(response)
    if not model.direct and link != "identity":
        subject = f"The intercept, {_LINEAR_SCALES[link].format(response)},"
    if model.size_column and link == "log":
        subject += f" per unit of {model.size_column}"
    probability = format_percent(run.interval)
    if row.value is None:
        return f"{subject} lies between {_between(row)}.", f"That has {probability} probability."
    headline = f"{subject} is about {number(row.value, row.precision)}."
    if not row.has_interval:
        return headline, "This is a point estimate. For an interval, add `nuts` to the methods."
    return headline, f"With {probability} probability it lies between {_between(row)}."


def _about_slopes(run: Run, slopes: list[Row]) -> tuple[str, str]:
    model, interval = run.model, format_percent(run.interval)
    response = model.encoding.responses[0]
    if not all(row.has_interval for row in slopes):
        return (
            f"Point estimates of how {response} varies with the predictors.",
            "For intervals, add `nuts` to the methods.",
        )
    clear = [row for row in slopes if min(row.ends) > 0 or max(row.ends) < 0]
    if not clear:
        return (
            f"No term has a clear link with {response}.",
            f"Every term's {interval} interval includes zero. That leaves the direction open; it "
            "does not show that there is no link.",
        )
    if len(slopes) == 1:
        headline = f"{clear[0].name} has a clear link with {response}."
    else:
        count = f"{len(clear):,} of the {len(slopes):,} terms"
        count = (
            {2: "Both terms"}.get(len(clear), f"All {len(clear):,} terms")
            if clear == slopes
            else count
        )
        headline = f"{count} {'has' if len(clear) == 1 else 'have'} a clear link with {response}."
    detail = f"Clear means that the {interval} interval leaves out zero."
    alone = _standalone_columns(model)
    if readable := [row for row in clear if row.name in alone and row.value is not None]:
        row = max(readable, key=lambda row: row.clarity)
        outcome = _LINEAR_SCALES[model.family.link.name].format(response)
        detail += (
            f" One more unit of {row.name} goes with a {'rise' if min(row.ends) > 0 else 'fall'} of "
            f"about {number(abs(row.value or 0), row.precision)} in {outcome}"
            f"{', other terms being equal' if len(slopes) > 1 else ''}."
        )
    return headline, detail


def _standalone_columns(model: Model) -> set[str]:
    """Numeric terms that can change while every other term stays as it is."""
    blocks = model.encoding.blocks
    inputs = [{n for f in block for n in names_in(parse_factor(f.source))} for block in blocks]
    uses = Counter(name for names in inputs for name in names)
    return {
        block[0].source.replace("`", "")
        for block, names in zip(blocks, inputs, strict=True)
        if len(block) == 1 and block[0].levels is None and all(uses[name] == 1 for name in names)
    }


def _curve(run: Run, fit: Fit, row: Row) -> Curve | None:
    if not isinstance(fit.estimate, Posterior) or row.lower is None or row.upper is None:
        return None
    marginal = fit.estimate.marginals(run.model)[row.name]
    x = np.union1d(curve_points(marginal)[::2], [row.lower, row.upper])
    y = np.nan_to_num(marginal.pdf(x), posinf=0)
    # A density that is infinite at an end of its range would flatten everything else.
    top = min(y.max(), 4 * np.quantile(y, 0.9))
    if not top > 0:
        return None
    scale = Scale(x[0], x[-1])
    points = [f"{scale.at(a)},{100 - 96 * min(b / top, 1):.1f}" for a, b in zip(x, y, strict=True)]
    inside = [point for point, at in zip(points, x, strict=True) if row.lower <= at <= row.upper]
    closed = [f"{scale.at(row.lower)},100", *inside, f"{scale.at(row.upper)},100"]
    return Curve(" ".join(points), " ".join(closed), scale, row)


def trust_in_computation(run: Run) -> Judgement:
    best = best_fit(run)
    remarks = [remark for fit in run.fits.values() if (remark := _remark_on(fit, best))]
    if best is None:
        return Judgement("fail", "No.", "No method gave an answer.", remarks)
    name = f"`{best.method}`"
    if best.verdict == "fail":
        return Judgement("fail", "No.", f"Even the best fit, {name}, failed a check.", remarks)
    if best.verdict == "warn":
        return Judgement("warn", "With care.", f"The best fit, {name}, drew a warning.", remarks)
    if best.verdict == "unchecked":
        reason = f"Nothing independent has confirmed the {name} fit."
        return Judgement("unchecked", "Not checked.", reason, remarks)
    passed = [f"`{fit.method}`" for fit in run.fits.values() if fit.verdict == "pass"]
    others = [method for method in passed if method != name]
    if best.method == "exact":
        reason = "The answer is exact"
        reason += (
            f", and {listed(others)} passed every check too."
            if others
            else " and passed its checks."
        )
    elif run.reference.kind == "none":
        reason = f"This model has no exact answer to compare with, but {listed(passed)} passed every check."
    else:
        reason = f"Held against an independent answer, {listed(passed)} passed every check."
    if any(remark.kind in ("warn", "fail", "error") for remark in remarks):
        return Judgement(
            "warn", f"Yes for {best.method}, but not for every method.", reason, remarks
        )
    return Judgement("pass", "Yes.", reason, remarks)


def _remark_on(fit: Fit, best: Fit | None) -> Remark | None:
    if fit.error:
        return Remark("error", fit.method, fit.error)
    if fit.verdict == "pass":
        return None
    limit = is_known_limit(fit)
    flagged = _flagged(fit.checks)
    # A surprise matters more than a known limit, whatever their verdicts.
    flagged.sort(key=lambda check: (check.verdict == "unchecked", check.expected))
    text = flagged[0].message if flagged else "There was nothing to check it against."
    if limit and best is not None and best is not fit and best.verdict != "fail":
        text += "" if best.method in text else f" The numbers here come from `{best.method}`."
    return Remark("limit" if limit and fit is not best else fit.verdict, fit.method, text)


def _flagged(checks: Sequence[Check]) -> list[Check]:
    order = ("fail", "warn", "unchecked")
    return [check for verdict in order for check in checks if check.verdict == verdict]


def judge_study(study: Study) -> dict[str, Judgement]:
    """The questions that a study standing alone has the checks to answer."""
    questions = {}
    if study.checks or study.errors:
        judgement = _judge_checks(study.checks)
        if study.errors:
            errors = [Remark("error", "", text) for text in study.errors]
            reason = f"Part of it gave no answer. {judgement.reason if study.checks else ''}"
            verdict = worst((judgement.verdict, "warn"))
            judgement = Judgement(verdict, "Not all of it.", reason, errors + judgement.remarks)
        questions["Can the computation be trusted?"] = judgement
    if study.model_checks:
        questions["Does the model fit the data?"] = judge_model(study.model_checks)
    return questions


def judge_model(checks: Sequence[Check]) -> Judgement:
    judgement = _judge_checks(checks)
    answers = {
        "pass": "Yes, as far as we can tell.",
        "unchecked": judgement.answer,
        "warn": "Not in every respect.",
        "fail": "No.",
    }
    reason = judgement.reason if checks else "The model was not compared with the data."
    if judgement.verdict == "pass":
        reason += " That does not prove the model true."
    return Judgement(judgement.verdict, answers[judgement.verdict], reason, judgement.remarks)


def _judge_checks(checks: Sequence[Check]) -> Judgement:
    counts = Counter(check.verdict for check in checks)
    verdict, total = verdict_of(checks), len(checks)
    answers = {
        "pass": "Yes.",
        "unchecked": "Only partly checked." if counts["pass"] else "Not checked.",
        "warn": "With care.",
        "fail": "No.",
    }
    reason = f"{counts['pass']:,} of {total:,} check{'s' * (total != 1)} passed."
    if verdict == "pass":
        reason = {1: "The one check passed.", 2: "Both checks passed."}.get(
            total, f"All {total:,} checks passed."
        )
    remarks = [
        Remark("limit" if check.expected else check.verdict, "", check.message)
        for check in _flagged(checks)
    ]
    return Judgement(verdict, answers[verdict], reason, remarks)
