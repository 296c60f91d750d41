"""Compare several models of the same rows, and predict from their average."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from workbench import progress
from workbench.analyses.comparison.observations import CandidateModel, common_observations
from workbench.analyses.comparison.scores import ComparedFit, compare_fits
from workbench.analyses.prediction.transforms import transform_of
from workbench.api.entries import Source, distinct_names, read_entries, read_source
from workbench.api.prediction import Prediction, WeightedRuns, predict_from_average
from workbench.api.result import Result
from workbench.api.running import SpecSource
from workbench.errors import WorkbenchError
from workbench.model.model import Model
from workbench.quiet import quiet
from workbench.report.sections.comparison import describe
from workbench.spec.formula import parse_factor
from workbench.spec.load import load_spec
from workbench.store.record import Run, StudyRun, versions

if TYPE_CHECKING:
    import pandas as pd

NAME = "comparison"
_MOST_MODELS = 50
_NEGLIGIBLE_WEIGHT = 1e-9


class _ComparisonResult(Result):
    """The fitted models stay with this object, and are not saved with its report."""

    def __init__(self, record: StudyRun, average: WeightedRuns) -> None:
        super().__init__(record)
        self._average = average

    def _prediction(self, new: object, draws: int = 0) -> Prediction:
        for run in self._average.runs if self._average.original_scale else ():
            if not _can_predict_its_column(run.model):
                raise WorkbenchError(
                    f"{run.name} models {run.model.encoding.responses[0]}, which cannot be carried "
                    "back to the others' scale. Average models of y, log(y), log10(y), log1p(y) "
                    "and sqrt(y), or give them all the same response."
                )
        return predict_from_average(self._average, new, draws)

    def predict(self, new: object, *, draws: int = 0, kind: str = "response") -> "pd.DataFrame":
        """Predict from the weighted average of the models.

        Args:
            new: The rows to predict for, in any form that `Fit.predict` takes.
            draws: How many columns of simulated responses to add.
            kind: Only `response`. An average of models does not give `mean`.
        """
        if kind != "response":
            raise WorkbenchError(
                f"kind: an average of models predicts only 'response', not {kind!r}. Its column "
                "`mean` is the expected response; for an interval, predict from one model."
            )
        return self._prediction(new, draws).deliver(new)


def _can_predict_its_column(model: Model) -> bool:
    is_plain = all(parse_factor(text).kind == "name" for text in model.encoding.response_sources)
    return is_plain or transform_of(model) is not None


def compare(
    *models: SpecSource | Result | Sequence[SpecSource | Result],
    data: object = None,
    common_rows: bool = False,
    weights: Literal["evidence", "stacking"] | None = None,
    seed: int | None = None,
) -> Result:
    """Compare models by their evidence and by leave-one-out. Nothing is written to disk.

    Args:
        models: Two or more, or a list of them: spec paths, dicts, saved runs' folders or results.
        data: A path, a frame or a dict of columns, in place of every spec's data.
        common_rows: Fit every spec to the rows that are complete for all the models.
        weights: How the result's `predict` averages. By default `evidence`, the posterior model
            probabilities, if every model has one, and otherwise `stacking`.
        seed: In place of the specs' seeds.
    """
    listed = models[0] if len(models) == 1 and isinstance(models[0], list | tuple) else models
    return compare_sources(listed, data, common_rows, weights, seed)


def compare_sources(
    given: Sequence[object],
    data: object,
    common_rows: bool,
    weights: str | None,
    seed: int | None,
    engine: str | None = None,
) -> _ComparisonResult:
    if not 2 <= len(given) <= _MOST_MODELS:
        raise WorkbenchError(f"Give from 2 to {_MOST_MODELS} models to compare, not {len(given)}.")
    if weights not in (None, "evidence", "stacking"):
        raise WorkbenchError(f"weights: expected evidence or stacking, but found {weights!r}.")
    with quiet():
        sources = [read_source(source, seed, engine) for source in given]
        own_seed, names = _seed(sources[0], seed), distinct_names(sources)
        with progress.task("Reading the data"):
            entries, warnings = read_entries(sources, names, data, common_rows)
        observations = common_observations(entries)
        if weights == "evidence":
            _require_proper(entries)
        runs = [entry.fitted(seed, engine) for entry in entries]
        fitted = [
            ComparedFit(name, run.model, run.reference, run.fits[str(run.best)], entry.is_tuned)
            for name, run, entry in zip(names, runs, entries, strict=True)
        ]
        comparison = compare_fits(fitted, observations, weights, own_seed)
        study = describe(replace(comparison, warnings=(*warnings, *comparison.warnings)))
    interval = runs[0].interval
    texts = (f"# {name}\n{run.spec_text.strip()}\n" for name, run in zip(names, runs, strict=True))
    record = StudyRun(
        NAME, own_seed, interval, ", ".join(names), study, "---\n".join(texts), versions()
    )
    shares, checks = comparison.weights()
    kept = np.flatnonzero(shares > _NEGLIGIBLE_WEIGHT)
    average = WeightedRuns(
        [runs[m] for m in kept],
        shares[kept] / shares[kept].sum(),
        comparison.original_scale,
        own_seed,
        interval,
        checks,
    )
    return _ComparisonResult(record, average)


def _seed(first: Source, seed: int | None) -> int:
    if seed is not None and isinstance(first, Run):
        return load_spec(first.spec, seed=seed).seed
    return first.seed


def _require_proper(candidates: Sequence[CandidateModel]) -> None:
    for candidate in candidates:
        if not candidate.model.is_proper:
            raise WorkbenchError(
                f"weights: {candidate.name} has an improper prior, so its evidence is undefined. "
                "Give it proper priors, or use stacking weights."
            )
