"""The models of a comparison: read from specs or runs, and fitted no more than they must be."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from workbench.analyses.comparison.observations import CandidateModel, shared_ids
from workbench.analyses.comparison.refits import ComparedFit, best_posterior, fit_posterior
from workbench.api.catalogue import run_guard
from workbench.api.preparation import Prepared, prepare, prepare_rows
from workbench.api.result import Result
from workbench.api.running import record_of
from workbench.data.dataset import Dataset
from workbench.errors import NoAnswerError, WorkbenchError
from workbench.model.build import load_dataset, resolve, wants_stream
from workbench.spec.load import load_spec
from workbench.spec.schema import Spec
from workbench.store.record import Record, Run
from workbench.store.saved import load_record

type Source = Spec | Run


def read_source(source: object, seed: int | None, engine: str | None) -> Source:
    if isinstance(source, Result):
        return _single(source._record, source._record.name)
    if isinstance(source, str | os.PathLike) and (folder := Path(source).expanduser()).is_dir():
        return _single(load_record(folder), str(source))
    if not isinstance(source, str | os.PathLike | Mapping):
        raise WorkbenchError(
            f"A {type(source).__name__} cannot be compared. Give a spec's path, a dict, a saved "
            "run's folder or the result of `workbench.run`."
        )
    spec = load_spec(source, seed=seed, engine=engine)
    if spec.by:
        raise WorkbenchError(
            f"{spec.place('by')}: `by: {spec.by}` makes one model for each group, and only single "
            "models can be compared. Remove `by`."
        )
    return spec


def _single(record: Record, name: str) -> Run:
    if not isinstance(record, Run):
        raise WorkbenchError(f"{name} is not one model's run. Compare single specs or their runs.")
    return record


def distinct_names(sources: Sequence[Source]) -> list[str]:
    """A model with no name of its own goes by its formula, and namesakes are numbered."""
    wanted = []
    for source in sources:
        formula = source.formula if isinstance(source, Spec) else source.model.encoding.formula
        unnamed = source.name == Spec.model_fields["name"].default
        wanted.append(" ".join(formula.split()) if unnamed else source.name)
    counts, names = Counter(wanted), []
    for number, name in enumerate(wanted, 1):
        while counts[name] > 1 or name in names:
            name = f"{name} ({number})"
        names.append(name)
    return names


@dataclass(frozen=True)
class ModelEntry(CandidateModel):
    """Until it is fitted, a spec with an `auto` penalty stands under the default priors."""

    source: Source

    @property
    def is_tuned(self) -> bool:
        if isinstance(self.source, Run):
            return "penalty_choice" in self.source.studies
        return self.source.has_auto_penalty()

    def fitted(self, seed: int | None, engine: str | None) -> tuple[Run, ComparedFit]:
        """A run whose `best` fit is exact or a sampler's, and that fit as it is scored."""
        source, model, name = self.source, self.model, self.name
        run = source if isinstance(source, Run) and best_posterior(source.fits) else None
        spec = (
            load_spec(source.spec, seed=seed, engine=engine) if isinstance(source, Run) else source
        )
        if run is None:
            if isinstance(source, Run) and not model.has_all_rows:
                raise WorkbenchError(
                    f"{name} has no exact or sampled fit, and too few of its rows are kept to make "
                    "one. Compare its spec instead."
                )
            if spec.has_auto_penalty() and self.dataset is not None:
                prepared = prepare_rows(spec, self.dataset)
                spec, model = prepared.spec, prepared.model
            analysis = fit_posterior(spec, model)
            run = record_of(analysis, run_guard(analysis))
        if (fit := best_posterior(run.fits)) is None:
            reasons = " ".join(fit.error or "" for fit in run.fits.values())
            raise NoAnswerError(f"{name} could not be fitted. {reasons}")
        scored = ComparedFit(name, spec, model, run.reference, fit, self.is_tuned, run.surrogate)
        return replace(run, best=fit.method), scored


def read_entries(
    sources: Sequence[Source],
    names: Sequence[str],
    data: object,
    common_rows: bool,
    in_memory: bool,
) -> tuple[list[ModelEntry], list[str]]:
    """Read every model's rows, fitting nothing. Returns warnings too."""
    runs = {n: source for n, source in zip(names, sources, strict=True) if isinstance(source, Run)}
    specs = {
        n: source for n, source in zip(names, sources, strict=True) if isinstance(source, Spec)
    }
    if runs and data is not None:
        raise WorkbenchError(
            f"{next(iter(runs))} is already fitted, so its data cannot be replaced. Give its spec, "
            "or leave out --data (in Python, data=)."
        )
    if isinstance(data, str) and data == "-":
        raise WorkbenchError("--data: each model reads the data for itself, so give a file, not -.")
    datasets = {
        name: load_dataset(spec, data)
        for name, spec in specs.items()
        if common_rows or in_memory or not wants_stream(spec, data)
    }
    warnings: list[str] = []
    if common_rows:
        datasets, warnings = _restricted(datasets, runs)
    entries = []
    for name, source in zip(names, sources, strict=True):
        if isinstance(source, Run):
            entries.append(ModelEntry(name, source.model, None, source))
        else:
            prepared = (
                _unfitted(source, datasets[name]) if name in datasets else prepare(source, data)
            )
            entries.append(ModelEntry(name, prepared.model, prepared.dataset, source))
    return entries, warnings


def _unfitted(spec: Spec, dataset: Dataset) -> Prepared:
    if spec.has_auto_penalty():
        return Prepared(spec, resolve(spec.model_copy(update={"priors": {}}), dataset), dataset)
    return prepare_rows(spec, dataset)


def _restricted(
    datasets: dict[str, Dataset], runs: dict[str, Run]
) -> tuple[dict[str, Dataset], list[str]]:
    kept = [run.model.rows.ids for run in runs.values() if run.model.has_all_rows]
    each = [dataset.ids for dataset in datasets.values()] + kept
    if not each:
        return datasets, []
    ids = shared_ids(each)
    if not len(ids):
        raise WorkbenchError("--common-rows: no row is complete for every model. Leave one out.")
    for name, run in runs.items():
        if run.model.row_count != len(ids):
            raise WorkbenchError(
                f"--common-rows: {name} was fitted to {run.model.row_count:,} rows, but the models "
                f"share {len(ids):,}. Give its spec in place of its run, so that it is refitted."
            )
    restricted = {}
    for name, dataset in datasets.items():
        dropped = dataset.summary.dropped + len(dataset) - len(ids)
        summary = replace(dataset.summary, used=len(ids), dropped=dropped)
        restricted[name] = replace(dataset.take(np.isin(dataset.ids, ids)), summary=summary)
    changed = any(len(dataset) > len(ids) for dataset in datasets.values())
    return restricted, [f"Every model is fitted to the {len(ids):,} rows that all share."] * changed
