"""Effects and their plots from a finished run."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from workbench.analyses.effects import asked_for, usual_effects
from workbench.analyses.effects.averaging import RowAverager
from workbench.analyses.effects.contrasts import predictor_named
from workbench.analyses.effects.curves import curves_for, partner_of
from workbench.analyses.effects.estimation import MOST_ROWS, Effect
from workbench.analyses.prediction.predictors import Predictors
from workbench.api.fit import best_method
from workbench.errors import WorkbenchError
from workbench.fits.fit import Fit
from workbench.formatting import with_reason
from workbench.model.new_rows import parse_groups
from workbench.quiet import quiet
from workbench.report.sections.effects import curves_figure, effect_results
from workbench.spec.document import Origin, plain_values
from workbench.spec.schema import Spec
from workbench.store.record import Record, Run

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def _prepared(record: Record, of: object, groups: str) -> tuple[Run, Predictors, RowAverager]:
    method = best_method(record, "give effects")
    assert isinstance(record, Run)
    predictors = Predictors(record.model)
    if not (predictors.names or (record.model.groups and (of or record.spec.get("effects")))):
        fix = ", or see its group effects" if record.model.groups else ""
        raise WorkbenchError(f"{record.name} has no predictors. Add one to the formula{fix}.")
    if not predictors.are_kept:
        raise WorkbenchError(
            f"{record.name} was saved by an earlier release, without the columns that effects are "
            "averaged over. Run its spec again."
        )
    fit = record.fits[method]
    averager = RowAverager(record.model, fit, record.interval, record.seed, parse_groups(groups))
    return record, predictors, averager


def effects_of(
    record: Record, of: object, by: object, groups: str = "known"
) -> tuple[Run, Fit, list[Effect], list[str]]:
    """With the fit that they come from, and warnings."""
    with quiet():
        run, predictors, averager = _prepared(record, of, groups)
        written = run.spec.get("effects") if of is None else of
        if written is None and by is None:
            most = MOST_ROWS // len(predictors.names)
            found = [usual_effects(predictors, averager, name, most) for name in predictors.names]
        else:
            written = [n for n in predictors.names if n != by] if written is None else written
            items = written if isinstance(written, list | tuple) else [written]
            grouped = {} if by is None else {"by": by}
            items = [{**(i if isinstance(i, Mapping) else {"of": i}), **grouped} for i in items]
            place = Origin().place
            spec = {"family": run.spec["family"], "formula": run.spec["formula"], "effects": items}
            requests = Spec.parse(plain_values(spec, place), place).effects
            found = asked_for(predictors, averager, requests, lambda *k: place("effects", *k))
    effects = [effect for each in found for effect in each]
    problems = dict.fromkeys(check.message for effect in effects for check in effect.problems)
    return run, averager.fit, effects, [*_doubts(run, averager.fit), *problems]


def _doubts(run: Run, fit: Fit) -> list[str]:
    opening = f"This comes from the {fit.method} fit, whose verdict is {fit.verdict}."
    doubts = [] if fit.verdict == "pass" else [with_reason(opening, fit.checks)]
    if any(check.verdict == "fail" for check in run.model_checks):
        doubts.append(with_reason("The model failed a check against the data.", run.model_checks))
    return doubts


def effects_frame(record: Record, of: object, by: object, groups: str) -> "pd.DataFrame":
    import pandas as pd

    run, fit, effects, messages = effects_of(record, of, by, groups)
    for message in messages:
        warnings.warn(message, stacklevel=3)
    return pd.DataFrame([effect_results(run.model, fit, effect) for effect in effects])


def plot(record: Record, of: object, by: object, groups: str) -> "Figure":
    with quiet():
        from workbench.report.plots.canvas import drawing
        from workbench.report.plots.panels import draw_figure

        run, predictors, averager = _prepared(record, of, groups)
        model = run.model
        if of is None:
            first: dict[str, Any] = (run.spec.get("effects") or [{"of": predictors.names[0]}])[0]
            of, by = first["of"], by or first.get("by")
        name = predictor_named(model, str(of), "of")
        group = partner_of(model, name) if by is None else predictor_named(model, str(by), "by")
        curves = curves_for(predictors, averager, name, group)
        with drawing():
            figure = draw_figure(curves_figure(model, run.spec, run.interval, curves)).canvas.figure
    messages = _doubts(run, averager.fit)
    messages += [] if curves[0].is_complete else ["There are too many levels to draw them all."]
    for message in messages:
        warnings.warn(message, stacklevel=3)
    return figure
