"""Predictions for new rows: read the rows, check the request, and hand back a table."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.analyses.prediction.columns import (
    Columns,
    PredictionSource,
    WeightedSources,
    from_average,
    from_fit,
    means_from_average,
    means_from_fit,
    of_categories,
    survival_at,
)
from workbench.analyses.prediction.transforms import transform_of
from workbench.arrays import Array
from workbench.data.cells import Table
from workbench.data.table import read_table
from workbench.errors import NoAnswerError, WorkbenchError
from workbench.fits.estimates import Point
from workbench.fits.fit import Fit
from workbench.formatting import with_reason
from workbench.model.new_rows import EncodedTable, encode_table, parse_groups
from workbench.quiet import quiet
from workbench.spec.schema import DataSpec
from workbench.store.record import Run
from workbench.verdicts import Check, Verdict, verdict_of

if TYPE_CHECKING:
    import pandas as pd

_MOST_DRAWN_VALUES = 50_000_000
_MOST_DRAWS, _MOST_TIMES = 100_000, 200
_FROM_FIT = {"response": from_fit, "mean": means_from_fit}
_FROM_AVERAGE = {"response": from_average, "mean": means_from_average}
# How values are spelt carries over from the training data. The file's layout is detected afresh.
_SPELLING_OPTIONS = ("decimal", "thousands", "missing_values", "date_format")


@dataclass(frozen=True)
class Prediction:
    new: Table
    columns: Columns  # each with a value for every row of `new`
    verdict: Verdict
    warnings: tuple[str, ...]

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns | {"verdict": self.verdict})

    def deliver(self, source: Any) -> "pd.DataFrame":
        """For a caller in Python: issue the warnings, and keep a pandas frame's index."""
        import pandas as pd

        for message in self.warnings:
            warnings.warn(message, stacklevel=4)
        frame = self.to_frame()
        is_pandas = isinstance(source, pd.DataFrame | pd.Series)
        return frame.set_axis(source.index) if is_pandas else frame


@dataclass(frozen=True)
class WeightedRuns:
    """Models to predict from together, each by its `best` fit."""

    runs: Sequence[Run]
    weights: Array
    original_scale: bool  # their responses are different transforms of one column
    seed: int
    interval: float
    checks: tuple[Check, ...]  # of the weights and the fits


def predict(
    run: Run, method: str, new: object, draws: int, kind: str, groups: str, times: object
) -> "pd.DataFrame":
    return predict_from_fit(run, method, new, draws, kind, groups, times).deliver(new)


def predict_from_fit(
    run: Run,
    method: str,
    new: object,
    draws: int,
    kind: str,
    groups: str = "known",
    times: object = (),
) -> Prediction:
    fit, chosen = run.fits[method], _times([run], times)
    with quiet():
        table = _read([run], new)
        rows, source = _encoded(run, table, kind, groups, bool(chosen)), _source(run, fit)
        _require_draws(draws, len(table) * len(run.model.encoding.responses))
        alone = WeightedSources([source], np.ones(1), False, run.seed)
        if run.model.family.categories:
            columns, caveats = of_categories(alone, [rows], run.interval, draws)
        else:
            columns, caveats = _FROM_FIT[kind](source, rows, run.interval, draws)
        columns |= survival_at(alone, [rows], run.interval, chosen) if chosen else {}
    notes = [*table.warnings, *rows.warnings, *_fit_warnings(fit), *caveats]
    notes += run.prior_warnings if method not in ("mle", "erm") else ()
    return Prediction(table, columns, fit.verdict, tuple(dict.fromkeys(notes)))


def predict_from_average(
    models: WeightedRuns, new: object, draws: int, kind: str, groups: str, times: object
) -> Prediction:
    runs, verdict = models.runs, verdict_of(models.checks)
    chosen = _times(runs, times)
    with quiet():
        table = _read(runs, new)
        encodings = [_encoded(run, table, kind, groups, bool(chosen)) for run in runs]
        _require_draws(draws, len(table) * len(runs[0].model.encoding.responses))
        sources = [_source(run, run.fits[str(run.best)]) for run in runs]
        average = WeightedSources(sources, models.weights, models.original_scale, models.seed)
        summarise = of_categories if _have_categories(runs) else _FROM_AVERAGE[kind]
        columns, caveats = summarise(average, encodings, models.interval, draws)
        columns |= survival_at(average, encodings, models.interval, chosen) if chosen else {}
    notes = [*table.warnings, *(note for rows in encodings for note in rows.warnings)]
    notes += (f"{run.name}: {text}" for run in runs for text in run.prior_warnings)
    if verdict != "pass":
        opening = f"The verdict on this average of models is {verdict}."
        notes.append(with_reason(opening, models.checks))
    return Prediction(table, columns, verdict, tuple(dict.fromkeys(notes + caveats)))


def _have_categories(runs: Sequence[Run]) -> bool:
    if len(kinds := {run.model.family.categories for run in runs}) > 1:
        raise WorkbenchError(
            "Some of these models predict categories and others numbers, so they have no average. "
            "Predict from each, or compare models of one kind."
        )
    return kinds.pop()


def _times(runs: Sequence[Run], times: object) -> list[float]:
    given: Any = times if isinstance(times, Iterable) and not isinstance(times, str) else [times]
    given = list(given)
    for family in (run.model.family for run in runs if given and not run.model.family.censorable):
        raise WorkbenchError(
            f"times: a {family.name} model has no survival curve. Leave `times` out, or fit a "
            "family such as weibull."
        )
    for time in given:
        if isinstance(time, bool) or not (isinstance(time, Real) and math.isfinite(time)):
            raise WorkbenchError(f"times: expected numbers, such as 365, but found {time!r}.")
    if len(given) > _MOST_TIMES:
        raise WorkbenchError(f"times: {len(given):,} is more than the limit, {_MOST_TIMES}.")
    return list(map(float, given))


def _encoded(
    run: Run, table: Table, kind: str, groups: str, has_times: bool = False
) -> EncodedTable:
    if kind not in tuple(_FROM_FIT):
        raise WorkbenchError(f"kind: expected 'response' or 'mean', but found {kind!r}.")
    # The mean of the column inside log(y) depends on the noise.
    has_noise = kind == "response" or has_times or transform_of(run.model) is not None
    return encode_table(run.model, table, parse_groups(groups), has_noise=has_noise)


def _read(runs: Sequence[Run], new: object) -> Table:
    if new is None:
        raise WorkbenchError("There are no new rows. Give a path, a frame or a dict of columns.")
    run = runs[0]
    written = run.spec.get("data") or {}
    options = DataSpec(**{key: written[key] for key in _SPELLING_OPTIONS if key in written})
    names = (name for each in runs for name in (*each.model.inputs, each.model.size_column))
    table = read_table(options, Path(), new, list(dict.fromkeys(filter(None, names))))
    had_commas = run.model.data.detected.get("decimal mark") == "comma"
    if had_commas and not table.conventions.decimal_seen:
        return replace(table, conventions=replace(table.conventions, decimal_seen=","))
    return table


def _require_draws(draws: object, values_in_each: int) -> None:
    if isinstance(draws, bool) or not isinstance(draws, Integral) or int(draws) < 0:
        raise WorkbenchError(f"draws: expected a whole number, 0 or more, but found {draws!r}.")
    most = min(_MOST_DRAWS, _MOST_DRAWN_VALUES // values_in_each)
    if int(draws) > most:
        raise WorkbenchError(
            f"draws: {draws:,} is more than the limit for these rows, {most:,}. Ask for fewer, or "
            "predict for fewer rows at a time."
        )


def _source(run: Run, fit: Fit) -> PredictionSource:
    if fit.estimate is None:
        raise NoAnswerError(f"{fit.method}: {fit.error}")
    if (loss := fit.options.get("loss", "log")) != "log":
        raise NoAnswerError(
            f"{fit.method}: the {loss} loss fits a boundary, not probabilities, so it has no "
            "predictive distribution. Use `loss: log`, or predict from another method."
        )
    return PredictionSource(run.model, fit.estimate, run.reference.posterior, run.seed)


def _fit_warnings(fit: Fit) -> Iterable[str]:
    if fit.verdict != "pass":
        opening = (
            f"These predictions come from the {fit.method} fit, whose verdict is {fit.verdict}."
        )
        yield with_reason(opening, fit.checks)
    if isinstance(fit.estimate, Point):
        yield (
            f"{fit.method} is a point fit, so these are plug-in predictions. They leave out the "
            "uncertainty in the parameters, and their intervals are too narrow."
        )
