"""The first card: what did we learn? Only a fit that a check supports may supply the headline."""

from dataclasses import dataclass, field, replace

import numpy as np

from workbench.exhibits import Number, ReportTable, Study
from workbench.fits.estimates import Point, Posterior
from workbench.fits.fit import Fit
from workbench.formatting import counted, first_few, listed, percent
from workbench.model.links import IDENTITY, LOGIT
from workbench.report.cards.effects import effect_of, steps_of
from workbench.report.cards.judgements import study_verdict
from workbench.report.effect_words import outcome_words, success_event
from workbench.report.estimates import (
    BarScale,
    EstimateRow,
    best_fit,
    curve_points,
    featured_names,
    rows_of,
    selection_note,
    slope_names,
)
from workbench.report.templating import number
from workbench.store.record import Run

_MOST_EFFECTS = 10
_MOST_MEANS = 3
_LONGEST_HEADLINE = 110
_FIT_STUDIED = {"risk": "erm", "penalties": "map"}  # the others use the best fit
_STUDY_CAUTIONS = {
    "fail": "A check failed. Read why before you use these results.",
    "unchecked": "Not all of these results could be checked.",
}


@dataclass(frozen=True)
class DensityCurve:
    """A density as SVG points in a box of 100 by 100, with its interval."""

    outline: str
    inside: str
    scale: BarScale
    row: EstimateRow


@dataclass(frozen=True)
class FindingsCard:
    headline: str
    detail: str = ""
    caution: str = ""
    rows: list[tuple[EstimateRow, BarScale | None]] = field(default_factory=list)
    caption: str = ""  # of the rows, if they are effects and not parameters
    curve: DensityCurve | None = None
    note: str = ""
    findings: tuple[str, ...] = ()

    @property
    def table(self) -> ReportTable:
        """The rows, to download."""
        header = ("Predictor", "Effect") if self.caption else ("Parameter", "Estimate")
        rows = tuple((row.name, row.value, row.lower, row.upper) for row, _ in self.rows)
        return ReportTable(self.caption, (*header, "Lower", "Upper"), rows)


def study_findings(study: Study) -> FindingsCard | None:
    if not study.findings:
        return None
    if study.checks and (caution := _STUDY_CAUTIONS.get(study_verdict(study))):
        return FindingsCard(caution, findings=study.findings)
    first, *rest = study.findings
    is_short = len(first) <= _LONGEST_HEADLINE
    return FindingsCard(first if is_short else "", "" if is_short else first, findings=tuple(rest))


def run_findings(run: Run) -> FindingsCard:
    best = best_fit(run)
    if best is None:
        return FindingsCard("Nothing yet: no method gave an answer.")
    if best.verdict == "fail":
        return FindingsCard(
            "Nothing reliable yet.",
            f"The best fit, `{best.method}`, failed a check, so its numbers may be wrong. They "
            "appear further down only to help find the cause.",
        )
    rows = {row.name: row for row in rows_of(best)}
    slopes = [rows[name] for name in slope_names(run)]
    names = featured_names(run)
    table = [(rows[n], _around_zero(rows[n]) if rows[n] in slopes else None) for n in names]
    selection, caption = selection_note(run, len(names)), ""
    effects = run.studies.get("effects", Study()).table
    if effects and (len(slopes) > 1 or run.spec.get("effects")):
        table, caption = _effect_rows(best.method, effects), effects.caption
        selection = _effects_note(run, effects)
    successes = [note for note in run.model.data.notes if "as success" in note]
    note = " ".join([f"From the `{best.method}` fit.", *successes, selection])
    if best.verdict == "unchecked":
        caution = "No independent check supports this fit, so treat its numbers as provisional."
        return FindingsCard(
            "Nothing confirmed yet.",
            caution=caution,
            rows=table,
            caption=caption,
            note=note.strip(),
        )
    first = rows[run.model.reported_names[0]]
    if run.model.family.multivariate:
        card = _about_means(run, list(rows.values()))
    elif run.model.family.categories and not slopes:
        count, response = len(run.model.data.categories), run.model.encoding.responses[0]
        card = FindingsCard(f"How {response} falls among its {count} categories.")
    else:
        card = _about_predictors(run, best, slopes) if slopes else _about_mean(run, first)
    featured = slopes[0] if len(slopes) == 1 else first if run.model.direct else None
    curve = _curve(run, best, featured) if featured and not caption else None
    return replace(
        card,
        caution=_caution(run, best),
        rows=[] if curve and len(table) == 1 else table,
        caption=caption,
        curve=curve,
        note=note.strip(),
        findings=tuple(
            text for name in run.studies if name != "effects" for text in _supported(run, name)
        ),
    )


def _supported(run: Run, name: str) -> tuple[str, ...]:
    """The study's findings, unless its checks, or the fit that it is about, cannot bear them."""
    study = run.studies[name]
    verdicts = [study_verdict(study)] if study.checks else []
    if fit := run.fits.get(_FIT_STUDIED.get(name, "")):
        verdicts.append(fit.verdict)
    verdicts += [answer["verdict"] for answer in study.results.get("questions", ())]
    return () if {"fail", "unchecked"} & set(verdicts) else study.findings


def _caution(run: Run, fit: Fit) -> str:
    cautions = []
    if fit.verdict == "warn":
        cautions.append("This fit drew a warning. Read it before you use its numbers.")
    if any(check.verdict == "fail" for check in run.model_checks):
        cautions.append("This assumes a model that failed a check against the data.")
    if isinstance(fit.estimate, Point) and fit.estimate.on_boundary:
        cautions.append(f"At the edge of the range: {listed(fit.estimate.on_boundary)}.")
    return " ".join(cautions)


def _around_zero(row: EstimateRow) -> BarScale:
    reach = max(map(abs, row.ends), default=0)
    return BarScale(-reach, reach)


def _between(row: EstimateRow) -> str:
    return f"{number(row.lower, row.precision)} and {number(row.upper, row.precision)}"


def _how_to_get_intervals(run: Run) -> str:
    if any(isinstance(fit.estimate, Posterior) for fit in run.fits.values()):
        return "No interval is given, because every fit that has one failed a check."
    return "" if "nuts" in run.fits else "For intervals, add `nuts` to the methods."


def _subject(run: Run) -> str:
    """What the one coefficient of `y ~ 1` stands for."""
    model = run.model
    response, title = model.encoding.responses[0], model.family.mean_title
    if run.best is None and model.family.link is not IDENTITY:
        return "The intercept of the score"
    if not model.mean.link.has_units and not model.groups:
        title = "log odds" if model.mean.link is LOGIT else f"{model.mean.link.name} {title}"
    typical = " in a typical group" * bool(model.groups)
    if model.family.link is LOGIT and model.family.discrete:
        return f"The {title} of {success_event(model, run.spec)}{typical}"
    per = f" per unit of {model.size_column}" if model.size_column else ""
    return f"The {title} of {response}{per}{typical}"


def _about_means(run: Run, rows: list[EstimateRow]) -> FindingsCard:
    responses = run.model.encoding.responses
    detail = "`mu` is a mean. `cov` is a variance, or how two responses vary together."
    if len(responses) > _MOST_MEANS:
        return FindingsCard(
            f"The means of {len(responses)} responses, and their covariances.", detail
        )
    pairs = zip(responses, rows, strict=False)
    means = [f"{number(row.value, row.precision)} for {name}" for name, row in pairs]
    return FindingsCard(f"The means are about {listed(means)}.", detail)


def _about_mean(run: Run, row: EstimateRow) -> FindingsCard:
    subject, probability = _subject(run), percent(run.interval)
    if run.model.groups and (link := run.model.mean.link) is not IDENTITY:
        # The interval's ends carry over exactly, and the mean becomes a central value.
        given = row.value, row.lower, row.upper
        value, lower, upper = (x if x is None else float(link.invert(np.array(x))) for x in given)
        precision = None if lower is None or upper is None else (upper - lower) / 4
        row = replace(row, value=value, lower=lower, upper=upper, precision=precision)
    if row.value is None:
        return FindingsCard(
            f"With {probability} probability, t{subject[1:]} is between {_between(row)}."
        )
    headline = f"{subject} is about {number(row.value, row.precision)}."
    if not row.has_interval:
        return FindingsCard(
            headline, f"This is a point estimate. {_how_to_get_intervals(run)}".strip()
        )
    return FindingsCard(
        headline, f"With {probability} probability it lies between {_between(row)}."
    )


def _about_predictors(run: Run, best: Fit, slopes: list[EstimateRow]) -> FindingsCard:
    """The first effect asked for, or the only one. Otherwise the table speaks for itself."""
    model, study = run.model, run.studies.get("effects", Study())
    headline, *details = study.findings or (f"How {_outcome(run)} varies with {_inputs(run)}.",)
    steps, only = steps_of(model), slopes[0]
    is_clear = only.has_interval and only.value is not None and min(only.ends) * max(only.ends) > 0
    if _has_signed_prior(run):
        details.append("A prior fixes the sign of a term, so its direction is no finding.")
    elif len(slopes) == 1 and is_clear and only.name in steps and not run.spec.get("effects"):
        # With an identity link the coefficient itself reads best: as a percentage for log(y).
        effect = effect_of(run, only, steps[only.name])
        if model.mean.link is IDENTITY or not study.findings:
            headline = f"{effect.claim}."
            details = [f"With {percent(run.interval)} probability {effect.interval}."]
        else:
            details.append(f"{effect.claim}.")
    if not only.has_interval:
        # A smooth's weights are no terms, and are all 0 where it is straight.
        if zeros := sum(row.value == 0 for row in slopes) * (not model.encoding.smooths):
            details.append(
                f"The fit keeps {len(slopes) - zeros:,} of {counted(len(slopes), 'term')}."
            )
        details += [
            "These are point estimates.",
            _how_to_get_intervals(run) * (best.method != "erm"),
        ]
    return FindingsCard(headline, " ".join(filter(None, details)))


def _outcome(run: Run) -> str:
    is_score = run.best is None and run.model.family.link is not IDENTITY
    return "the score" if is_score else outcome_words(run.model, run.spec)


def _predictors(run: Run) -> list[str]:
    of_mean = {name for term in run.model.mean.terms for name in term.inputs}
    return [name for name, seen in run.model.inputs.items() if name in of_mean and not seen.groups]


def _inputs(run: Run) -> str:
    names = _predictors(run)
    is_short = len(listed(names)) <= _LONGEST_HEADLINE // 2
    return listed(names) if is_short else counted(len(names), "predictor")


def _has_signed_prior(run: Run) -> bool:
    slopes = set(slope_names(run))
    supports = (p.prior.support for p in run.model.parameters if p.name in slopes and p.prior)
    return any(not low < 0 < high for low, high in supports)


def _effect_rows(method: str, table: ReportTable) -> list[tuple[EstimateRow, BarScale | None]]:
    rows = []
    for label, *cells in table.rows[:_MOST_EFFECTS]:
        value, lower, upper = (cell for cell in cells if isinstance(cell, Number))
        row = EstimateRow(
            method, str(label), value.value, None, lower.value, upper.value, value.uncertainty
        )
        rows.append((row, None if "as a ratio" in row.name else _around_zero(row)))
    return rows


def _effects_note(run: Run, table: ReportTable) -> str:
    shown = run.studies["effects"].results["effects"][:_MOST_EFFECTS]
    notes = []
    if any(str(row[0]).endswith("(mixed)") for row in table.rows[:_MOST_EFFECTS]):
        notes.append("“Mixed” is a rise in some rows and a fall in others.")
    if len(table.rows) > len(shown):
        notes.append(f"These are the first {len(shown)} of {len(table.rows):,} effects.")
    elif not run.spec.get("effects"):
        listed_here = {effect["of"] for effect in shown}
        if rest := [name for name in _predictors(run) if name not in listed_here]:
            notes.append(f"Not shown: {first_few(rest, 3)}. Name any of them in `effects`.")
    return " ".join(notes)


def _curve(run: Run, fit: Fit, row: EstimateRow) -> DensityCurve | None:
    if not isinstance(fit.estimate, Posterior) or row.lower is None or row.upper is None:
        return None
    marginal = fit.estimate.marginals(run.model)[row.name]
    x = np.union1d(curve_points(marginal)[::2], [row.lower, row.upper])
    y = np.nan_to_num(marginal.pdf(x), posinf=0)
    # A density that is infinite at an end of its range would flatten everything else.
    top = min(y.max(), 4 * np.quantile(y, 0.9))
    if not top > 0:
        return None
    scale = BarScale(x[0], x[-1])
    points = [f"{scale.at(a)},{100 - 96 * min(b / top, 1):.1f}" for a, b in zip(x, y, strict=True)]
    inside = [point for point, at in zip(points, x, strict=True) if row.lower <= at <= row.upper]
    closed = [f"{scale.at(row.lower)},100", *inside, f"{scale.at(row.upper)},100"]
    return DensityCurve(" ".join(points), " ".join(closed), scale, row)
