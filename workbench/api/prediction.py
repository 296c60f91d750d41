"""Predictions for new rows, as a table."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench import progress
from workbench.arrays import Array, random_stream
from workbench.data.cells import Table
from workbench.data.table import read_table
from workbench.errors import NoAnswerError, WorkbenchError
from workbench.fits.estimates import Point
from workbench.fits.fit import Fit
from workbench.fits.summary import interval_ends
from workbench.model.model import Model
from workbench.quiet import quiet
from workbench.runs.record import Run
from workbench.spec.schema import DataSpec
from workbench.studies.prediction.averaging import average
from workbench.studies.prediction.forecast import Forecast, Predictor
from workbench.verdicts import Verdict

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_ROWS = 10_000
_MOST_DRAWN_VALUES = 50_000_000
_MOST_DRAWS = 100_000
# How values are spelt carries over from the training data. The file's layout is detected afresh.
_SPELLING_OPTIONS = ("decimal", "thousands", "missing_values", "date_format")

type Columns = dict[str, Array]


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
class _Encoded:
    """`design` and `size` cover the valid rows; the masks cover all the rows."""

    design: Array
    size: Array
    valid: Array
    extrapolated: Array
    warnings: tuple[str, ...]


def predict(run: Run, method: str, new: object, *, draws: int = 0) -> "pd.DataFrame":
    return predict_from_fit(run, method, new, draws).deliver(new)


def predict_from_fit(run: Run, method: str, new: object, draws: int) -> Prediction:
    model, fit = run.model, run.fits[method]
    with quiet():
        table = _read(run, new)
        rows = _encode(model, table)
        _require_draws(draws, len(table) * len(model.encoding.responses))
        first, copies = _distinct([rows.design], [rows.size])
        predictor = _predictor(run, fit, len(first))

        def summarise(block: Array) -> Columns:
            design, size = rows.design[block], rows.size[block]
            columns: Columns = {}
            for j, suffix in enumerate(_suffixes(model)):
                forecast = predictor.forecast(design, size, j)
                columns |= _summary(forecast, run.interval, suffix)
            if predictor.transform:
                original = predictor.on_original_scale(forecast, design, size)
                columns["original_mean"] = original.mean
                columns["original_sd"] = np.sqrt(original.epistemic + original.aleatoric)
                for name in ("lower", "upper", "median"):
                    columns[f"original_{name}"] = predictor.transform.invert(columns[name])
            return columns

        columns = _in_blocks(summarise, first, copies)
        rng = random_stream(run.seed, "predictive draws")
        drawn = predictor.draws(rows.design, rows.size, draws, rng) if draws else None
    notes = [*table.warnings, *rows.warnings, *_doubts(fit), *predictor.caveats(original=True)]
    return _finish(table, model, columns, drawn, rows.valid, rows.extrapolated, fit.verdict, notes)


@dataclass(frozen=True)
class Average:
    """Models to predict from together, each by its `best` fit."""

    runs: Sequence[Run]
    weights: Array
    original_scale: bool  # their responses are different transforms of one column
    seed: int
    interval: float
    verdict: Verdict  # on the weights and the fits
    warnings: tuple[str, ...]


def predict_from_average(models: Average, new: object, draws: int) -> Prediction:
    runs, model = models.runs, models.runs[0].model
    with quiet():
        table = _read(runs[0], new)
        encoded = [_encode(run.model, table) for run in runs]
        _require_draws(draws, len(table) * len(model.encoding.responses))
        valid = np.all([rows.valid for rows in encoded], axis=0)
        designs = [rows.design[valid[rows.valid]] for rows in encoded]
        sizes = [rows.size[valid[rows.valid]] for rows in encoded]
        first, copies = _distinct(designs, sizes)
        predictors = [_predictor(run, run.fits[str(run.best)], len(first)) for run in runs]

        def forecast(m: int, block: Array, response: int) -> Forecast:
            design, size = designs[m][block], sizes[m][block]
            own = predictors[m].forecast(design, size, response)
            if models.original_scale:
                return predictors[m].on_original_scale(own, design, size)
            return own

        def summarise(block: Array) -> Columns:
            columns: Columns = {}
            for j, suffix in enumerate(_suffixes(model)):
                each = [forecast(m, block, j) for m in range(len(runs))]
                mixture, share = average(each, models.weights, model.family.discrete)
                columns |= _summary(mixture, models.interval, suffix)
                columns[f"between_model_share{suffix}"] = share
            return columns

        columns = _in_blocks(summarise, first, copies)
        drawn = _draw_from_average(models, predictors, designs, sizes, draws) if draws else None
    notes = [*table.warnings, *(note for rows in encoded for note in rows.warnings)]
    notes += [note for each in predictors for note in each.caveats(original=models.original_scale)]
    extrapolated = valid & np.any([rows.extrapolated for rows in encoded], axis=0)
    notes += models.warnings
    return _finish(table, model, columns, drawn, valid, extrapolated, models.verdict, notes)


def _draw_from_average(
    models: Average,
    predictors: list[Predictor],
    designs: list[Array],
    sizes: list[Array],
    count: int,
) -> Array:
    rng, drawn = random_stream(models.seed, "predictive draws"), []
    shares = rng.multinomial(count, models.weights)
    for predictor, design, size, share in zip(predictors, designs, sizes, shares, strict=True):
        if share:
            values = predictor.draws(design, size, share, rng)
            back = predictor.transform if models.original_scale else None
            drawn.append(back.invert(values) if back else values)
    return rng.permutation(np.concatenate(drawn))


def _read(run: Run, new: object) -> Table:
    if new is None:
        raise WorkbenchError("There are no new rows. Give a path, a frame or a dict of columns.")
    written = run.spec.get("data") or {}
    options = DataSpec(**{key: written[key] for key in _SPELLING_OPTIONS if key in written})
    return read_table(options, Path(), new).holding(list(run.model.encoding.inputs))


def _encode(model: Model, table: Table) -> _Encoded:
    column = model.size_column
    if column and not table.has(column):
        raise WorkbenchError(
            f"{table.origin} has no column {column!r}, which gives each row's "
            f"{model.family.size_key}. Add it; a column of ones predicts for one unit."
        )
    rows = model.encoding.encode_new(table, numbers=[column] if column else [])
    size = rows.numbers[column] if column else np.ones(len(rows.design))
    for broken, rule in model.family.invalid_rows(np.zeros(len(size)), size):
        if broken.any():
            row = int(np.argmax(broken))
            raise WorkbenchError(
                f"{table.places.describe(int(np.flatnonzero(rows.valid)[row]))}: {column} is "
                f"{size[row]:.12g}, but {rule.format(y='the response', size=column)}."
            )
    return _Encoded(rows.design, size, rows.valid, rows.extrapolated, rows.warnings)


def _require_draws(draws: object, values_in_each: int) -> None:
    if isinstance(draws, bool) or not isinstance(draws, Integral) or int(draws) < 0:
        raise WorkbenchError(f"draws: expected a whole number, 0 or more, but found {draws!r}.")
    most = min(_MOST_DRAWS, _MOST_DRAWN_VALUES // values_in_each)
    if int(draws) > most:
        raise WorkbenchError(
            f"draws: {draws:,} is more than the limit for these rows, {most:,}. Ask for fewer, or "
            "predict for fewer rows at a time."
        )


def _predictor(run: Run, fit: Fit, row_count: int) -> Predictor:
    if fit.estimate is None:
        raise NoAnswerError(f"{fit.method}: {fit.error}")
    if (loss := fit.options.get("loss", "log")) != "log":
        raise NoAnswerError(
            f"{fit.method}: the {loss} loss fits a boundary, not probabilities, so it has no "
            "predictive distribution. Use `loss: log`, or predict from another method."
        )
    return Predictor(run.model, fit.estimate, run.seed, row_count, exact=run.reference.posterior)


def _distinct(designs: list[Array], sizes: list[Array]) -> tuple[Array, Array]:
    """The first row of each kind, and which of those each row repeats."""
    table = np.ascontiguousarray(np.column_stack([*designs, *sizes]))
    as_bytes = table.view(f"V{table.shape[1] * table.itemsize}").ravel()
    return np.unique(as_bytes, return_index=True, return_inverse=True)[1:]


def _suffixes(model: Model) -> list[str]:
    return [f"[{name}]" for name in model.encoding.responses] if model.family.multivariate else [""]


def _summary(forecast: Forecast, interval: float, suffix: str) -> Columns:
    lower, upper = interval_ends(interval).tolist()
    columns = {
        "mean": forecast.mean,
        "sd": np.sqrt(forecast.epistemic + forecast.aleatoric),
        "lower": forecast.quantile(lower),
        "upper": forecast.quantile(upper),
        "epistemic_sd": np.sqrt(forecast.epistemic),
        "aleatoric_sd": np.sqrt(forecast.aleatoric),
        "median": forecast.quantile(0.5),
    }
    return {name + suffix: values for name, values in columns.items()}


def _in_blocks(summarise: Callable[[Array], Columns], first: Array, copies: Array) -> Columns:
    blocks = []
    with progress.task("Predicting", len(first)) as advance:
        for start in range(0, max(len(first), 1), _BLOCK_ROWS):
            blocks.append(summarise(first[start : start + _BLOCK_ROWS]))
            advance(start + _BLOCK_ROWS)
    return {name: np.concatenate([block[name] for block in blocks])[copies] for name in blocks[0]}


def _doubts(fit: Fit) -> Iterable[str]:
    if fit.verdict != "pass":
        reasons = [check.message for check in fit.checks if check.verdict == fit.verdict]
        opening = (
            f"These predictions come from the {fit.method} fit, whose verdict is {fit.verdict}."
        )
        yield " ".join([opening, *reasons[:1]])
    if isinstance(fit.estimate, Point):
        yield (
            f"{fit.method} is a point fit, so these are plug-in predictions. They leave out the "
            "uncertainty in the parameters, and their intervals are too narrow."
        )


def _finish(
    table: Table,
    model: Model,
    columns: Columns,
    drawn: Array | None,
    valid: Array,
    extrapolated: Array,
    verdict: Verdict,
    notes: list[str],
) -> Prediction:
    if lacking := [name for name, values in columns.items() if not np.isfinite(values).all()]:
        notes.append(
            f"The tails are too heavy for {', '.join(lacking)} to have a dependable value, so in "
            "some or all rows it is empty or infinite. Use the median and the interval."
        )

    def in_place(values: Array) -> Array:
        placed = np.full(len(valid), np.nan)
        placed[valid] = values
        return placed

    placed = {name: in_place(values) for name, values in columns.items()}
    placed["extrapolated"] = extrapolated
    for number, draw in enumerate([] if drawn is None else np.atleast_3d(drawn), 1):
        for j, suffix in enumerate(_suffixes(model)):
            placed[f"draw_{number}{suffix}"] = in_place(draw[:, j])
    return Prediction(table, placed, verdict, tuple(dict.fromkeys(notes)))
