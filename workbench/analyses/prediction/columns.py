"""The columns of a table of predictions, from one fit or from an average of models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from workbench import progress
from workbench.analyses.prediction.averaging import average
from workbench.analyses.prediction.forecast import Forecast, Predictor
from workbench.analyses.prediction.new_rows import EncodedRows, distinct, in_common
from workbench.arrays import Array, random_stream
from workbench.fits.estimates import Estimate
from workbench.fits.summary import interval_ends
from workbench.model.model import Model

_BLOCK_ROWS = 10_000

type Columns = dict[str, Array]


@dataclass(frozen=True)
class Source:
    """A fit to predict from. `exact` is the model's exact posterior, if it has one."""

    model: Model
    estimate: Estimate
    exact: Estimate | None
    seed: int

    def predictor(self, row_count: int) -> Predictor:
        return Predictor(self.model, self.estimate, self.seed, row_count, exact=self.exact)


@dataclass(frozen=True)
class Average:
    sources: Sequence[Source]
    weights: Array
    original_scale: bool  # their responses are different transforms of one column
    seed: int


def from_fit(
    source: Source, rows: EncodedRows, interval: float, draws: int
) -> tuple[Columns, list[str]]:
    """Each column has a value for every row, valid or not. The texts are warnings."""
    first, copies = distinct([rows])
    predictor = source.predictor(len(first))
    notes = predictor.caveats()

    def summarise(block: Array) -> Columns:
        design, size = rows.design[block], rows.size[block]
        columns: Columns = {}
        for j, suffix in enumerate(_suffixes(source.model)):
            forecast = predictor.forecast(design, size, j)
            columns |= _summary(forecast, interval, suffix)
        if predictor.transform:
            original = predictor.on_original_scale(forecast, design, size)
            notes.extend(original.caveats)
            columns["original_mean"], columns["original_sd"] = original.mean, original.sd
            for name in ("lower", "upper", "median"):
                columns[f"original_{name}"] = predictor.transform.invert(columns[name])
        return columns

    columns = _in_blocks(summarise, first, copies)
    rng = random_stream(source.seed, "predictive draws")
    drawn = predictor.draws(rows.design, rows.size, draws, rng) if draws else None
    return _laid_out(source.model, rows, columns, drawn), notes + _lacking(columns)


def from_average(
    models: Average, encodings: Sequence[EncodedRows], interval: float, draws: int
) -> tuple[Columns, list[str]]:
    """As `from_fit`, given each model's own encoding of the rows."""
    model, encodings = models.sources[0].model, in_common(encodings)
    first, copies = distinct(encodings)
    members = [
        (source.predictor(len(first)), rows)
        for source, rows in zip(models.sources, encodings, strict=True)
    ]
    notes = [note for predictor, _ in members for note in predictor.caveats()]

    def forecast(predictor: Predictor, rows: EncodedRows, block: Array, response: int) -> Forecast:
        design, size = rows.design[block], rows.size[block]
        own = predictor.forecast(design, size, response)
        return predictor.on_original_scale(own, design, size) if models.original_scale else own

    def summarise(block: Array) -> Columns:
        columns: Columns = {}
        for j, suffix in enumerate(_suffixes(model)):
            each = [forecast(*member, block, j) for member in members]
            notes.extend(note for one in each for note in one.caveats)
            mixture, share = average(each, models.weights, model.family.discrete)
            columns |= _summary(mixture, interval, suffix)
            columns[f"between_model_share{suffix}"] = share
        return columns

    columns = _in_blocks(summarise, first, copies)
    drawn = _draw_from_average(models, members, draws) if draws else None
    return _laid_out(model, encodings[0], columns, drawn), notes + _lacking(columns)


def _draw_from_average(
    models: Average, members: list[tuple[Predictor, EncodedRows]], count: int
) -> Array:
    rng, drawn = random_stream(models.seed, "predictive draws"), []
    shares = rng.multinomial(count, models.weights)
    for (predictor, rows), share in zip(members, shares, strict=True):
        if share:
            values = predictor.draws(rows.design, rows.size, share, rng)
            back = predictor.transform if models.original_scale else None
            drawn.append(back.invert(values) if back else values)
    return rng.permutation(np.concatenate(drawn))


def _suffixes(model: Model) -> list[str]:
    return [f"[{name}]" for name in model.encoding.responses] if model.family.multivariate else [""]


def _summary(forecast: Forecast, interval: float, suffix: str) -> Columns:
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


def _in_blocks(summarise: Callable[[Array], Columns], first: Array, copies: Array) -> Columns:
    blocks = []
    with progress.task("Predicting", len(first)) as advance:
        for start in range(0, max(len(first), 1), _BLOCK_ROWS):
            blocks.append(summarise(first[start : start + _BLOCK_ROWS]))
            advance(start + _BLOCK_ROWS)
    return {name: np.concatenate([block[name] for block in blocks])[copies] for name in blocks[0]}


def _laid_out(model: Model, rows: EncodedRows, columns: Columns, drawn: Array | None) -> Columns:
    placed = {name: rows.in_place(values) for name, values in columns.items()}
    placed["extrapolated"] = rows.extrapolated
    for number, draw in enumerate([] if drawn is None else np.atleast_3d(drawn), 1):
        for j, suffix in enumerate(_suffixes(model)):
            placed[f"draw_{number}{suffix}"] = rows.in_place(draw[:, j])
    return placed


def _lacking(columns: Columns) -> list[str]:
    names = [name for name, values in columns.items() if not np.isfinite(values).all()]
    if not names:
        return []
    return [
        f"The tails are too heavy for {', '.join(names)} to have a dependable value, so in some "
        "or all rows it is empty or infinite. Use the median and the interval."
    ]
