"""What does the model predict?"""

import numpy as np

from workbench.analyses.fitted_curves import MOST_ROWS, FittedCurve, FittedCurves, TypicalRow
from workbench.analyses.parameters import known_errors
from workbench.analyses.prediction.slices import MOST_SLICES
from workbench.arrays import Array
from workbench.exhibits import Block, Figure, Panel, Section, Series, Study
from workbench.fits.estimates import Point
from workbench.fits.fit import Fit
from workbench.formatting import format_value, percent, typeset
from workbench.model.model import Model
from workbench.report.sections.plug_in import plug_in_exhibits
from workbench.verify.analysis import Analysis

_MOST_VALUES_NAMED = 4


def describe(analysis: Analysis, found: FittedCurves) -> Study:
    model = analysis.model
    blocks: list[Block] = []
    if found.typical:
        blocks.append(_introduction(model, found.fit, found.typical))
        blocks += plug_in_exhibits(model.family, found.typical.predictions)
    if found.curves:
        blocks.append(_figure(analysis, found))
    return Study(sections=(Section("prediction", "What does it predict?", tuple(blocks)),))


def _introduction(model: Model, fit: Fit, typical: TypicalRow) -> str:
    named = [f"{name} = {_shown(model, name, value)}" for name, value in typical.values.items()]
    has_dates = any(seen.date_format for seen in model.inputs.values())
    row = f" with {', '.join(named)}" if named else ""
    if len(named) > _MOST_VALUES_NAMED or has_dates:
        row = " with each predictor at a typical value"
    if errors := known_errors(model):
        row += f"{' and' if row else ' with'} the median {next(iter(errors.inputs))}"
    row += ", in a typical group, whose effects are 0" * bool(model.groups)
    text = f"Take one new row{row}, and predict from the {fit.method} fit"
    text += "." if fit.verdict == "pass" else f", whose verdict is {fit.verdict}."
    if isinstance(fit.estimate, Point):
        return f"{text} A point fit gives only the plug-in, which treats it as certain."
    if (share := typical.epistemic_share) is None:
        return f"{text} The tails are so heavy that the variance is infinite, so read the interval."
    which = f" of {model.encoding.responses[0]}" if model.family.multivariate else ""
    return (
        f"{text} Of the variance{which}, {100 * share:.2g}% is epistemic: doubt about the "
        "parameters, which more data would reduce. The rest is aleatoric: noise, which stays."
    )


def _shown(model: Model, name: str, value: object) -> str:
    """To the digits of the column's range, so that the mean of a centred column is 0."""
    if not isinstance(value, float):
        return str(value)
    seen = model.inputs.get(name)
    span = (seen.high or 0) - (seen.low or 0) if seen else 0
    text = format_value(0 if abs(value) < 1e-9 * span else value)
    return typeset(text.replace(",", "") if 1000 <= value < 3000 else text)  # it may be a year


def _figure(analysis: Analysis, found: FittedCurves) -> Figure:
    model, inputs = analysis.model, found.model.inputs
    level, is_point = percent(analysis.interval), isinstance(found.fit.estimate, Point)
    panels = tuple(_panel(model, curve, _y_label(model, found)) for curve in found.curves)
    if model.family.binary:
        caption = (
            "The dots are observed shares in groups of rows. They should scatter round the fit."
        )
        gaps = [c.data[1] - np.interp(c.data[0], c.along.x, c.fitted) for c in found.curves]
        if len(each := np.abs(np.concatenate(gaps))):
            caption += f" Here they miss it by {each.mean():.2g} on average."
        caption += "" if is_point else f" The band is the {level} interval for the chance itself."
    elif model.rows.censoring is not None:
        caption = f"The bands are {level} intervals. No rows are drawn, as some are censored."
    elif errors := known_errors(model):
        caption = f"The noise is that of a row with the median {next(iter(errors.inputs))}."
    else:
        about = "at least" if model.groups else "about"
        caption = f"If the model fits, {about} {level} of the rows lie inside the widest interval."
        inside = np.concatenate([curve.inside for curve in found.curves])
        caption += f" Here {inside.mean():.0%} do." if len(inside) else ""
        caption += "" if is_point else " More data would narrow only the epistemic band."
    if model.groups:
        caption += (
            " This is a typical group, whose effects are 0, and each row is moved to allow for its "
            "own group."
        )
    if len(inputs) > 1 and not panels[0].title:
        moved = ", and each row is moved to allow for them" * (model.rows.censoring is None)
        caption += f" Other predictors are held at typical values{moved}."
    if model.size_column:
        caption += f" The noise is that of a row with the median {model.size_column}."
    if len(inputs) > MOST_SLICES:
        caption += f" These are the {len(panels)} strongest of {len(inputs):,} predictors."
    if model.encoding.response_transform and not model.family.discrete:
        caption += " On this scale the fit is the median."
    if model.row_count > MOST_ROWS:
        caption += f" At most {MOST_ROWS:,} rows are drawn, as a seeded sample."
    return Figure(
        "fitted-curves",
        "The fit, with both kinds of uncertainty",
        caption,
        "The fitted response against each predictor, with bands of uncertainty and the data.",
        panels,
    )


def _y_label(model: Model, found: FittedCurves) -> str:
    encoding = model.encoding
    name = encoding.response_column if found.is_back_transformed else encoding.responses[0]
    if model.size_column:
        return f"{name} / {model.size_column}"
    return f"chance of success in {name}" if model.family.binary else str(name)


def _panel(model: Model, curve: FittedCurve, y_label: str) -> Panel:
    along, x, fitted = curve.along, curve.along.x, curve.fitted
    intervals: list[tuple[Array | None, str, str | int]] = [
        (curve.aleatoric, "aleatoric: noise alone", 1),
        (curve.epistemic, "epistemic: doubt about the fit", "posterior"),
        (curve.predictive if along.levels else None, "both together", "neutral"),
    ]
    drawn = [(ends, label, colour) for ends, label, colour in intervals if ends is not None]
    if along.levels:
        series = [
            Series("points", x + 0.12 * j, fitted, ends[0], ends[1], label, colour)
            for j, (ends, label, colour) in enumerate(drawn)
        ] or [Series("points", x, fitted, label="fit", colour="posterior")]
    else:
        series = [
            Series("band", x, None, ends[0], ends[1], label, colour)
            for ends, label, colour in drawn
        ]
        for y in () if curve.predictive is None else curve.predictive:
            series.append(Series("line", x, y, None, None, "both together", "neutral", True))
        series.append(Series("line", x, fitted, label="fit", colour="posterior"))
    x, y = curve.data
    if along.levels:
        x = x - 0.2 + np.linspace(-0.08, 0.08, len(x)) * (not model.family.binary)
    series += [Series("points", x, y, label="data", colour="observed")] * bool(len(x))
    return Panel(tuple(series), along.name, y_label, along.title, x_categories=along.levels)
