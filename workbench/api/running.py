"""Run a spec from start to finish."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from workbench.api import catalogue
from workbench.api.preparation import Prepared, prepare
from workbench.api.result import Result
from workbench.exhibits import Study
from workbench.model.build import load_dataset
from workbench.quiet import quiet
from workbench.spec.load import load_spec
from workbench.spec.schema import Spec
from workbench.store.record import Record, Run, StudyRun, versions
from workbench.verify.analysis import Analysis, analyse

type SpecSource = str | os.PathLike[str] | Mapping[str, Any]


def run(
    spec: SpecSource,
    *,
    data: object = None,
    methods: Sequence[str] | Mapping[str, Any] | None = None,
    seed: int | None = None,
    scheduler: str | None = None,
) -> Result:
    """Fit a spec by each of its methods and check every fit. Nothing is written to disk.

    Args:
        spec: The path of a YAML, TOML or JSON file, or a dict.
        data: A path, a pandas or Polars frame or a dict of columns, in place of the spec's data.
        methods: Names of methods, or a mapping to their options, in place of the spec's.
        seed: In place of the spec's seed.
        scheduler: The address of a Dask cluster, for streamed data and refits.
    """
    return Result(run_spec(load_spec(spec, methods=methods, seed=seed), data, scheduler))


def run_spec(spec: Spec, data: object = None, scheduler: str | None = None) -> Record:
    if spec.by:
        from workbench.analyses.groups import fit_groups
        from workbench.report.sections import groups

        with quiet():
            study = groups.describe(fit_groups(spec, load_dataset(spec, data), scheduler))
        subtitle = f"{spec.formula}, for each {spec.by}"
        return StudyRun(spec.name, spec.seed, spec.interval, subtitle, study, spec.text, versions())
    return run_prepared(prepare(spec, data, scheduler), scheduler)


def run_prepared(prepared: Prepared, scheduler: str | None = None) -> Run:
    catalogue.require_suitable(prepared.spec, prepared.model)
    analysis = analyse(prepared.spec, prepared.model)
    analysis = replace(analysis, dataset=prepared.dataset, scheduler=scheduler)
    return record_of(analysis, catalogue.run_studies(analysis) | prepared.studies)


def record_of(analysis: Analysis, studies: dict[str, Study]) -> Run:
    spec, best = analysis.spec, analysis.best
    return Run(
        spec.name,
        spec.seed,
        spec.interval,
        spec.to_plain(),
        spec.text,
        analysis.model,
        analysis.reference,
        analysis.fits,
        best.method if best else None,
        studies,
        versions(),
    )
