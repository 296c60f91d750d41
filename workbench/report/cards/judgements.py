"""The other two cards: can the computation be trusted, and does the model fit the data?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from workbench.exhibits import Study
from workbench.fits.estimates import Posterior
from workbench.fits.fit import Fit
from workbench.formatting import counted, listed
from workbench.report.estimates import best_fit
from workbench.report.labels import is_known_limit, label_of, side_checks
from workbench.store.record import Run
from workbench.verdicts import Check, Verdict, verdict_of, worst

_FEW_ROWS = 10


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


def trust_in_computation(run: Run) -> Judgement:
    best = best_fit(run)
    of_fits = [remark for fit in run.fits.values() if (remark := _remark_on(fit, best))]
    of_studies = [
        Remark(check.verdict, "", f"{label_of(name)}: {check.message}")
        for name, study in run.studies.items()
        for check in _flagged(study.checks)
    ]
    remarks = sorted(of_fits + of_studies, key=lambda remark: remark.kind == "limit")
    if best is None:
        return Judgement("fail", "No.", "No method gave an answer.", remarks)
    name = f"`{best.method}`"
    if best.verdict == "fail":
        return Judgement("fail", "No.", f"The best fit, {name}, failed a check.", remarks)
    if best.verdict == "unchecked":
        reason = f"Nothing independent has confirmed the {name} fit."
        return Judgement("unchecked", "Not checked.", reason, remarks)
    if any(remark.kind == "fail" for remark in of_studies):
        reason = f"The {name} fit did not fail, but a further analysis did."
        return Judgement("fail", "Not all of it.", reason, remarks)
    if best.verdict == "warn":
        return Judgement("warn", "With care.", f"The best fit, {name}, drew a warning.", remarks)
    reason = _grounds(run, best)
    if any(remark.kind != "limit" for remark in remarks):
        rest = "every method" if any(r.kind != "limit" for r in of_fits) else "everything"
        return Judgement("warn", f"Yes for {best.method}, but not for {rest}.", reason, remarks)
    return Judgement(
        "pass", f"Yes, for the {best.method} fit." if remarks else "Yes.", reason, remarks
    )


def _names(fits: Sequence[Fit]) -> str:
    return listed([f"`{fit.method}`" for fit in fits])


def _grounds(run: Run, best: Fit) -> str:
    """What the fits that passed were held against."""
    passed = [fit for fit in run.fits.values() if fit.verdict == "pass"]
    if best.method == "exact":
        is_closed = run.reference.kind == "closed_form"
        text = "The answer is exact" if is_closed else "The answer comes from precise integration"
        others = [fit for fit in passed if fit is not best]
        if not others:
            return f"{text} and passed its checks."
        return f"{text}, and {_names(others)} passed every check too."
    if (standard := run.fits.get(run.reference.kind)) is None:
        # Only a run from an earlier release has a posterior that passed with no reference.
        is_alone = run.reference.kind == "none" and isinstance(best.estimate, Posterior)
        caveat = " Nothing independent confirmed the posterior." * is_alone
        return f"{_names(passed)} passed every check.{caveat}"
    agreeing = [f for f in passed if f is not standard and isinstance(f.estimate, Posterior)]
    if not agreeing:
        return f"With no exact answer, this rests on the diagnostics of {_names([standard])} alone."
    return (
        f"There is no exact answer, but {_names(agreeing)} agree{'s' * (len(agreeing) == 1)} with "
        f"{_names([standard])}, an independent calculation that passed its own checks."
    )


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


def was_compared_with_data(run: Run) -> bool:
    """Checks of the priors alone do not show that the fitted model suits the data."""
    study = run.studies.get("model_fit")
    return study is not None and any(check.verdict != "unchecked" for check in study.model_checks)


def fit_to_data(run: Run) -> Judgement:
    judgement, best = _judge_model(run.model_checks), best_fit(run)
    if aside := _flagged(side_checks(run)):
        counted_too = _judge_checks([*run.model_checks, *side_checks(run)]).reason
        remarks = [Remark(check.verdict, "", check.message) for check in aside]
        judgement = replace(judgement, reason=counted_too, remarks=judgement.remarks + remarks)
    if judgement.verdict in ("warn", "fail"):
        return judgement
    if best is None or not was_compared_with_data(run):
        reason = "The fitted model was not compared with the data."
        if best is None or best.verdict == "fail":
            reason = "That needs a fit that can be trusted."
        elif run.model.groups and not isinstance(best.estimate, Posterior):
            reason = "With group effects, that needs a posterior. Add `nuts` to the methods."
        elif best.method == "erm":
            reason = "`erm` gives no model to simulate from. Judge it by its held-out risk."
        return Judgement("unchecked", "Not checked.", reason, judgement.remarks)
    if best.verdict == "unchecked":
        reason = "No misfit was found, but by a fit that nothing has confirmed."
        return Judgement("unchecked", "Too early to say.", reason, judgement.remarks)
    if run.model.row_count < _FEW_ROWS:
        reason = f"{judgement.reason} So few rows can reveal only a gross misfit."
        return replace(judgement, reason=reason)
    return judgement


def _deciding(study: Study) -> Sequence[Check]:
    """A study marks as expected the failure of a fit that none of its numbers come from."""
    return [check for check in study.checks if not check.expected] or study.checks


def study_verdict(study: Study) -> Verdict:
    return verdict_of(_deciding(study))


def judge_study(study: Study) -> dict[str, Judgement]:
    """The questions that a study standing alone has the checks to answer."""
    questions = {}
    if study.checks or study.errors:
        questions["Can the computation be trusted?"] = _trust_in_study(study)
    if study.model_checks:
        questions["Does the model fit the data?"] = _judge_model(study.model_checks)
    elif "data" in study.results:
        reason = "The fitted model was not compared with the data."
        questions["Does the model fit the data?"] = Judgement("unchecked", "Not checked.", reason)
    return questions


def _trust_in_study(study: Study) -> Judgement:
    deciding = _deciding(study)
    judgement = _judge_checks(deciding)
    aside = _flagged([check for check in study.checks if check not in deciding])
    if aside:
        remarks = judgement.remarks + [Remark("limit", "", check.message) for check in aside]
        answer = "Yes, for the numbers shown." if judgement.verdict == "pass" else judgement.answer
        reason = f"{judgement.reason} That leaves out the fits that no number here comes from."
        judgement = Judgement(judgement.verdict, answer, reason, remarks)
    if not study.errors:
        return judgement
    errors = [Remark("error", "", text) for text in study.errors]
    if not study.checks or judgement.verdict == "fail":
        return Judgement(
            "fail", "No.", "Some or all of it gave no answer.", errors + judgement.remarks
        )
    verdict = worst((judgement.verdict, "warn"))
    reason = f"Part of it gave no answer. {_judge_checks(deciding).reason}"
    return Judgement(verdict, "Not all of it.", reason, errors + judgement.remarks)


def _judge_model(checks: Sequence[Check]) -> Judgement:
    judgement = _judge_checks(checks)
    if judgement.verdict == "pass":
        reason = f"{judgement.reason} That does not prove the model true."
        return replace(judgement, answer="Yes, as far as we can tell.", reason=reason)
    if judgement.verdict == "warn":
        return replace(judgement, answer="Not in every respect.")
    return judgement


def _judge_checks(checks: Sequence[Check]) -> Judgement:
    counts = Counter(check.verdict for check in checks)
    verdict, total = verdict_of(checks), len(checks)
    answers = {
        "pass": "Yes.",
        "unchecked": "Only partly checked." if counts["pass"] else "Not checked.",
        "warn": "With care.",
        "fail": "No.",
    }
    reason = f"{counts['pass']:,} of {counted(total, 'check')} passed."
    if verdict == "pass":
        reason = {1: "The one check passed.", 2: "Both checks passed."}.get(
            total, f"All {total:,} checks passed."
        )
    remarks = [Remark(check.verdict, "", check.message) for check in _flagged(checks)]
    return Judgement(verdict, answers[verdict], reason, remarks)
