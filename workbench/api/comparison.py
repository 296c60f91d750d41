"""Compare several models of the same rows, and predict from their average."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from workbench import progress
from workbench.analyses import model_fit
from workbench.analyses.comparison.kfold import require_foldable
from workbench.analyses.comparison.left_out_groups import cross_validate_groups, factor_to_leave_out
from workbench.analyses.comparison.loo import cross_validate
from workbench.analyses.comparison.observations import (
    CandidateModel,
    Observations,
    common_observations,
)
from workbench.analyses.comparison.r_squared import loo_r2
from workbench.analyses.comparison.refits import ComparedFit
from workbench.analyses.comparison.scores import compare_fits
from workbench.analyses.prediction.predictors import Predictors
from workbench.analyses.prediction.transforms import transform_of
from workbench.api.entries import ModelEntry, Source, distinct_names, read_entries, read_source
from workbench.api.prediction import Prediction, WeightedRuns, predict_from_average
from workbench.api.result import Result
from workbench.api.running import SpecSource
from workbench.errors import WorkbenchError
from workbench.model.model import Model
from workbench.quiet import quiet
from workbench.report.sections.comparison import describe
from workbench.report.sections.comparison.loo import loo_results
from workbench.spec.factors import parse_factor
from workbench.spec.load import load_spec
from workbench.store.record import Run, StudyRun, versions
from workbench.verdicts import verdict_of
from workbench.verify.analysis import Analysis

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

    def _prediction(
        self,
        new: object,
        draws: int = 0,
        kind: str = "response",
        groups: str = "known",
        times: object = (),
    ) -> Prediction:
        for run in self._average.runs if self._average.original_scale else ():
            if not _can_predict_its_column(run.model):
                raise WorkbenchError(
                    f"{run.name} models {run.model.encoding.responses[0]}, which cannot be carried "
                    "back to the others' scale. Average models of y, log(y), log10(y), log1p(y) "
                    "and sqrt(y), or give them all the same response."
                )
            if kind == "mean" and transform_of(run.model) and not run.model.family.normal:
                raise WorkbenchError(
                    f"kind: {run.name} gives {run.model.encoding.response_column} itself no "
                    "dependable mean. Use 'response', or give every model the same response."
                )
        return predict_from_average(self._average, new, draws, kind, groups, times)

    def predict(
        self,
        new: object,
        *,
        draws: int = 0,
        kind: str = "response",
        groups: str = "known",
        times: object = (),
    ) -> "pd.DataFrame":
        """Predict from the weighted average of the models.

        Args:
            new: The rows to predict for, in any form that `Fit.predict` takes.
            draws: How many columns of simulated responses to add.
            kind: `response` for a new response, noise included, or `mean` for its expected value.
            groups: As for `Fit.predict`.
            times: As for `Fit.predict`.
        """
        return self._prediction(new, draws, kind, groups, times).deliver(new)


def _can_predict_its_column(model: Model) -> bool:
    is_plain = all(parse_factor(text).kind == "name" for text in model.encoding.response_sources)
    return is_plain or transform_of(model) is not None


def compare(
    *models: SpecSource | Result | Sequence[SpecSource | Result],
    data: object = None,
    common_rows: bool = False,
    weights: Literal["evidence", "stacking"] | None = None,
    kfold: int | None = None,
    leave_out: str | None = None,
    seed: int | None = None,
) -> Result:
    """Compare models by their evidence and by leave-one-out. Nothing is written to disk.

    Args:
        models: Two or more, or a list of them: spec paths, dicts, saved runs' folders or results.
        data: A path, a frame or a dict of columns, in place of every spec's data.
        common_rows: Fit every spec to the rows that are complete for all the models.
        weights: How the result's `predict` averages. By default `evidence`, the posterior model
            probabilities, if every model has one, and otherwise `stacking`.
        kfold: Score by refitting without each of this many folds, in place of leave-one-out.
        leave_out: A grouping factor, whose levels are then left out whole, in place of rows.
        seed: In place of the specs' seeds.
    """
    listed = models[0] if len(models) == 1 and isinstance(models[0], list | tuple) else models
    return compare_sources(
        listed, data, common_rows, weights, seed, kfold=kfold, leave_out=leave_out
    )


def compare_sources(
    given: Sequence[object],
    data: object,
    common_rows: bool,
    weights: str | None,
    seed: int | None,
    engine: str | None = None,
    kfold: int | None = None,
    leave_out: str | None = None,
) -> _ComparisonResult:
    if not 2 <= len(given) <= _MOST_MODELS:
        raise WorkbenchError(f"Give from 2 to {_MOST_MODELS} models to compare, not {len(given)}.")
    if weights not in (None, "evidence", "stacking"):
        raise WorkbenchError(f"weights: expected evidence or stacking, but found {weights!r}.")
    with quiet():
        sources = [read_source(source, seed, engine) for source in given]
        own_seed, names = _seed(sources[0], seed), distinct_names(sources)
        with progress.task("Reading the data"):
            in_memory = bool(kfold or leave_out)
            entries, warnings = read_entries(sources, names, data, common_rows, in_memory)
        observations = common_observations(entries)
        if weights == "evidence":
            _require_proper(entries)
        for entry in entries if kfold is not None else ():
            require_foldable(entry.name, entry.model, kfold)
        factor = (
            None if leave_out is None else factor_to_leave_out(entries, leave_out, kfold, own_seed)
        )
        runs, fitted = zip(*(entry.fitted(seed, engine) for entry in entries), strict=True)
        checked = list(map(_with_model_checks, runs, fitted))
        comparison = compare_fits(checked, observations, weights, own_seed, kfold, factor)
        for name, run in zip(names, runs, strict=True):
            warnings += (f"{name}: {text}" for text in run.prior_warnings)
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


def _with_model_checks(run: Run, fitted: ComparedFit) -> ComparedFit:
    if "model_fit" in run.studies:
        return replace(fitted, model_checks=run.studies["model_fit"].model_checks)
    fits = {fitted.fit.method: fitted.fit}
    found = model_fit.compute(Analysis(fitted.spec, fitted.model, fitted.reference, fits))
    return replace(fitted, model_checks=found.checks if found else ())


def loo_of(run: Run, kfold: int | None, leave_out: str | None) -> "pd.Series":
    """What `Result.loo` returns."""
    import pandas as pd

    if kfold is not None:
        require_foldable(run.name, run.model, kfold)
    with quiet():
        entry = ModelEntry(run.name, run.model, None, run)
        factor = (
            None if leave_out is None else factor_to_leave_out([entry], leave_out, kfold, run.seed)
        )
        fitted = entry.fitted(None, None)[1]
        if factor:
            (loo,), _ = cross_validate_groups([fitted], factor, False, kfold, run.seed)
        else:
            observations = Observations(run.model.rows.ids, False, ())
            (loo,), _ = cross_validate([fitted], observations, kfold, run.seed)
        has_r2 = (Predictors(run.model).names or run.model.groups) and not (kfold or factor)
        is_measured = not run.model.family.categories and run.model.rows.censoring is None
        r2 = loo_r2(fitted.model, fitted.fit, run.seed) if has_r2 and is_measured else None
    checks = fitted.fit_check, *loo.checks
    summary: dict[str, object] = {"method": fitted.fit.method, "verdict": verdict_of(checks)}
    if r2:
        summary |= {"r2": r2.value, "r2_se": r2.se, "r2_verdict": r2.verdict}
    return pd.Series(loo_results(loo) | summary | {"checks": list(map(asdict, checks))}, name="loo")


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
