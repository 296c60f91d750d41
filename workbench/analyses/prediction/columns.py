"""The columns of a table of predictions, from one fit or from an average of models."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from workbench import progress
from workbench.analyses.prediction.averaging import average
from workbench.analyses.prediction.components import predict_within_limits
from workbench.analyses.prediction.expectation import (
    Expectation,
    expected_response,
    pooled_mean,
    pooled_quantiles,
)
from workbench.analyses.prediction.forecast import Forecaster
from workbench.analyses.prediction.transforms import transform_of
from workbench.arrays import Array, random_stream
from workbench.data.cells import number_text
from workbench.fits.estimates import Estimate
from workbench.fits.summary import interval_ends
from workbench.model.model import Model
from workbench.model.new_rows import EncodedTable
from workbench.model.rows import Covariates
from workbench.model.variables import NamedDraws
from workbench.reference.predictive import Predictive

_BLOCK_ROWS = 10_000

type Columns = dict[str, Array]


@dataclass(frozen=True)
class PredictionSource:
    """A fit to predict from. `exact` is the model's exact posterior, if it has one."""

    model: Model
    estimate: Estimate
    exact: Estimate | None
    seed: int

    def forecaster(self, row_count: int) -> Forecaster:
        return Forecaster(self.model, self.estimate, self.seed, row_count, exact=self.exact)


@dataclass(frozen=True)
class WeightedSources:
    sources: Sequence[PredictionSource]
    weights: Array
    original_scale: bool  # their responses are different transforms of one column
    seed: int


def from_fit(
    source: PredictionSource, table: EncodedTable, interval: float, draws: int
) -> tuple[Columns, list[str]]:
    """Each column has a value for every row, valid or not. The texts are warnings."""
    first, copies = _distinct([table.rows])
    forecaster = source.forecaster(len(first))
    notes = forecaster.caveats()

    def summarise(block: Array) -> Columns:
        columns: Columns = {}
        for j, suffix in enumerate(_suffixes(source.model)):
            forecast = forecaster.forecast(table.rows.take(block), j)
            columns |= _summary(forecast, interval, suffix)
            notes.extend(forecast.caveats)
        if forecaster.transform:
            original = forecaster.on_original_scale(forecast)
            notes.extend(original.caveats)
            columns["original_mean"], columns["original_sd"] = original.mean, original.sd
            for name in ("lower", "upper", "median"):
                columns[f"original_{name}"] = forecaster.transform.invert(columns[name])
        return columns

    columns = _in_blocks(summarise, first, copies)
    rng = random_stream(source.seed, "predictive draws")
    drawn = forecaster.draws(table.rows, draws, rng) if draws else None
    return _laid_out(source.model, table, columns, drawn), notes + _lacking(columns)


def means_from_fit(
    source: PredictionSource, table: EncodedTable, interval: float, draws: int
) -> tuple[Columns, list[str]]:
    """As `from_fit`, of E[y] in place of a new response."""
    model, (first, copies) = source.model, _distinct([table.rows])
    forecaster = source.forecaster(len(first))
    expectation, of_column = (
        Expectation(forecaster, len(first), random_stream(source.seed, "means"), original=original)
        for original in (False, True)
    )
    notes = forecaster.caveats()

    def summarise(block: Array) -> Columns:
        rows = table.rows.take(block)
        columns: Columns = {}
        for j, suffix in enumerate(_suffixes(model)):
            forecast = forecaster.forecast(rows, j)
            quantiles = expectation.quantiles(rows, forecast, j, interval)
            columns |= _mean_summary(forecast, quantiles, suffix=suffix)
            notes.extend(forecast.caveats)
        if forecaster.transform and model.family.normal:
            original = forecaster.on_original_scale(forecast)
            notes.extend(original.caveats)
            quantiles = of_column.quantiles(rows, original, 0, interval)
            columns |= _mean_summary(original, quantiles, prefix="original_")
        return columns

    columns = _in_blocks(summarise, first, copies)
    rng = random_stream(source.seed, "predictive draws")
    drawn = expectation.draws(table.rows, draws, rng) if draws else None
    return _laid_out(model, table, columns, drawn), notes + _lacking(columns)


def from_average(
    models: WeightedSources, encodings: Sequence[EncodedTable], interval: float, draws: int
) -> tuple[Columns, list[str]]:
    """As `from_fit`, given each model's own encoding of the rows."""
    model, encodings = models.sources[0].model, _in_common(encodings)
    first, copies = _distinct([table.rows for table in encodings])
    members = [
        (source.forecaster(len(first)), table.rows)
        for source, table in zip(models.sources, encodings, strict=True)
    ]
    notes = [note for forecaster, _ in members for note in forecaster.caveats()]

    def summarise(block: Array) -> Columns:
        columns: Columns = {}
        for j, suffix in enumerate(_suffixes(model)):
            each = [_forecast(models, one, rows.take(block), j) for one, rows in members]
            notes.extend(note for one in each for note in one.caveats)
            mixture, share = average(each, models.weights, model.family.discrete)
            columns |= _summary(mixture, interval, suffix)
            columns[f"between_model_share{suffix}"] = share
        return columns

    columns = _in_blocks(summarise, first, copies)
    drawn = _draw_from_average(models, members, draws) if draws else None
    return _laid_out(model, encodings[0], columns, drawn), notes + _lacking(columns)


def means_from_average(
    models: WeightedSources, encodings: Sequence[EncodedTable], interval: float, draws: int
) -> tuple[Columns, list[str]]:
    """As `from_average`, of E[y]. The quantiles are those of the models' pooled draws."""
    model, encodings = models.sources[0].model, _in_common(encodings)
    first, copies = _distinct([table.rows for table in encodings])
    forecasters = [source.forecaster(len(first)) for source in models.sources]
    rng = random_stream(models.seed, "means")
    each = [Expectation(f, len(first), rng, original=models.original_scale) for f in forecasters]
    notes = [note for forecaster in forecasters for note in forecaster.caveats()]

    def summarise(block: Array) -> Columns:
        rows = [table.rows.take(block) for table in encodings]
        columns: Columns = {}
        for j, suffix in enumerate(_suffixes(model)):
            own = [_forecast(models, *pair, j) for pair in zip(forecasters, rows, strict=True)]
            notes.extend(note for one in own for note in one.caveats)
            mixture = average(own, models.weights, model.family.discrete)[0]
            quantiles = pooled_quantiles(each, models.weights, rows, j, interval)
            columns |= _mean_summary(mixture, quantiles, suffix=suffix)
        return columns

    columns, drawn = _in_blocks(summarise, first, copies), None
    if draws:
        members = zip(each, encodings, rng.multinomial(draws, models.weights), strict=True)
        parts = [one.draws(table.rows, share, rng) for one, table, share in members if share]
        drawn = rng.permutation(np.concatenate(parts))
    return _laid_out(model, encodings[0], columns, drawn), notes + _lacking(columns)


def of_categories(
    models: WeightedSources, encodings: Sequence[EncodedTable], interval: float, draws: int
) -> tuple[Columns, list[str]]:
    """Each category's probability. The draws are categories."""
    model, encodings = models.sources[0].model, _in_common(encodings)
    events = {name: partial(expected_response, category=name) for name in model.data.categories}
    columns = _chances(models, encodings, interval, events, ("probability", "lower", "upper"))
    rng, drawn = random_stream(models.seed, "predictive draws"), []
    shares, valid = rng.multinomial(draws, models.weights), encodings[0].valid
    for source, table, share in zip(models.sources, encodings, shares, strict=True):
        for numbers in source.forecaster(len(valid)).draws(table.rows, share, rng) if share else ():
            drawn.append(np.full(len(valid), "", object))
            drawn[-1][valid] = np.array(source.model.data.categories, object)[numbers.astype(int)]
    named = {f"draw_{n}": drawn[j] for n, j in enumerate(rng.permutation(draws), 1)}
    return columns | named, []


def survival_at(
    models: WeightedSources,
    encodings: Sequence[EncodedTable],
    interval: float,
    times: Sequence[float],
) -> Columns:
    """The chance of a value above each time. For log(y), they are times of y itself."""

    def above(time: float, model: Model, values: NamedDraws, rows: Covariates) -> Array:
        back = transform_of(model)
        bounds = np.full(len(rows), back.apply(np.array(time)) if back else time)
        return np.exp(predict_within_limits(model, values, rows).log_tail(bounds, 1))

    events = {number_text(time): partial(above, time) for time in times}
    names = ("survival", "survival_lower", "survival_upper")
    return _chances(models, _in_common(encodings), interval, events, names)


def _chances(
    models: WeightedSources,
    encodings: Sequence[EncodedTable],
    interval: float,
    events: Mapping[str, Callable[[Model, NamedDraws, Covariates], Array]],
    names: tuple[str, str, str],
) -> Columns:
    first, copies = _distinct([table.rows for table in encodings])
    forecasters = [source.forecaster(len(first)) for source in models.sources]

    def summarise(block: Array) -> Columns:
        rows = [table.rows.take(block) for table in encodings]
        columns: Columns = {}
        for label, chance in events.items():
            # The same draws for every event, so that the categories add up to 1.
            each = [
                Expectation(one, len(first), random_stream(models.seed, "means"), quantity=chance)
                for one in forecasters
            ]
            ends = pooled_quantiles(each, models.weights, rows, 0, interval)[:2]
            found = zip(names, (pooled_mean(each, models.weights, rows), *ends), strict=True)
            columns |= {f"{name}[{label}]": values for name, values in found}
        return columns

    model = models.sources[0].model
    return _laid_out(model, encodings[0], _in_blocks(summarise, first, copies), None)


def _forecast(
    models: WeightedSources, forecaster: Forecaster, rows: Covariates, response: int
) -> Predictive:
    own = forecaster.forecast(rows, response)
    return forecaster.on_original_scale(own) if models.original_scale else own


def _in_common(encodings: Sequence[EncodedTable]) -> list[EncodedTable]:
    """Several models' encodings of one table, each cut to the rows that all of them can use."""
    valid = np.all([table.valid for table in encodings], axis=0)
    outside = valid & np.any([table.extrapolated for table in encodings], axis=0)
    flags = [table.new_group for table in encodings if table.new_group is not None]
    new_group = valid & np.any(flags, axis=0) if flags else None
    return [
        EncodedTable(table.rows.take(valid[table.valid]), valid, outside, table.warnings, new_group)
        for table in encodings
    ]


def _distinct(encodings: Sequence[Covariates]) -> tuple[Array, Array]:
    """The first row of each kind, and which of those each row repeats."""
    parts = [part for rows in encodings for part in (*rows.encoded.values(), rows.size)]
    flat = [part.reshape(len(part), math.prod(part.shape[1:])) for part in parts]
    table = np.ascontiguousarray(np.hstack(flat))
    as_bytes = table.view(f"V{table.shape[1] * table.itemsize}").ravel()
    return np.unique(as_bytes, return_index=True, return_inverse=True)[1:]


def _draw_from_average(
    models: WeightedSources, members: list[tuple[Forecaster, Covariates]], count: int
) -> Array:
    rng, drawn = random_stream(models.seed, "predictive draws"), []
    shares = rng.multinomial(count, models.weights)
    for (forecaster, rows), share in zip(members, shares, strict=True):
        if share:
            values = forecaster.draws(rows, share, rng)
            back = forecaster.transform if models.original_scale else None
            drawn.append(back.invert(values) if back else values)
    return rng.permutation(np.concatenate(drawn))


def _suffixes(model: Model) -> list[str]:
    return [f"[{name}]" for name in model.encoding.responses] if model.family.multivariate else [""]


def _summary(forecast: Predictive, interval: float, suffix: str) -> Columns:
    lower, upper = interval_ends(interval).tolist()
    columns = {
        "mean": forecast.mean,
        "sd": forecast.sd,
        "lower": forecast.quantile(lower),
        "upper": forecast.quantile(upper),
        "epistemic_sd": np.sqrt(forecast.epistemic),
        "aleatoric_sd": np.sqrt(forecast.aleatoric),
        "median": forecast.quantile(0.5),
    }
    return {name + suffix: values for name, values in columns.items()}


def _mean_summary(
    forecast: Predictive, quantiles: Array, prefix: str = "", suffix: str = ""
) -> Columns:
    values = (forecast.mean, np.sqrt(forecast.epistemic), *quantiles)
    names = ("mean", "sd", "lower", "upper", "median")
    return {prefix + name + suffix: each for name, each in zip(names, values, strict=True)}


def _in_blocks(summarise: Callable[[Array], Columns], first: Array, copies: Array) -> Columns:
    blocks = []
    with progress.task("Predicting", len(first)) as advance:
        for start in range(0, max(len(first), 1), _BLOCK_ROWS):
            blocks.append(summarise(first[start : start + _BLOCK_ROWS]))
            advance(start + _BLOCK_ROWS)
    return {name: np.concatenate([block[name] for block in blocks])[copies] for name in blocks[0]}


def _laid_out(model: Model, table: EncodedTable, columns: Columns, drawn: Array | None) -> Columns:
    def in_place(values: Array) -> Array:
        among_all = np.full(len(table.valid), np.nan)
        among_all[table.valid] = values
        return among_all

    placed = {name: in_place(values) for name, values in columns.items()}
    placed["extrapolated"] = table.extrapolated
    if table.new_group is not None:
        placed["new_group"] = table.new_group
    for number, draw in enumerate([] if drawn is None else np.atleast_3d(drawn), 1):
        for j, suffix in enumerate(_suffixes(model)):
            placed[f"draw_{number}{suffix}"] = in_place(draw[:, j])
    return placed


def _lacking(columns: Columns) -> list[str]:
    names = [name for name, values in columns.items() if not np.isfinite(values).all()]
    if not names:
        return []
    return [
        f"The tails are too heavy for {', '.join(names)} to have a dependable value, so in some "
        "or all rows it is empty or infinite. Use the median and the interval."
    ]
