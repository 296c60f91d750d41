"""Run a spec from start to finish."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from workbench.api import catalogue
from workbench.api.preparation import Prepared, prepare
from workbench.api.result import Result
from workbench.errors import WorkbenchError
from workbench.exhibits import Study
from workbench.model.build import load_dataset
from workbench.quiet import quiet
from workbench.spec.load import load_spec
from workbench.spec.schema import Spec
from workbench.spec.section import shown
from workbench.store.record import Record, Run, StudyRun, versions
from workbench.verify.analysis import Analysis, analyse

type SpecSource = str | os.PathLike[str] | Mapping[str, Any]


def run(
    spec: SpecSource | list[str],
    *,
    data: object = None,
    methods: Sequence[str] | Mapping[str, Any] | None = None,
    seed: int | None = None,
    scheduler: str | None = None,
    **keys: Any,
) -> Result:
    """Fit a spec by each of its methods and check every fit. Nothing is written to disk.

    Args:
        spec: The path of a YAML, TOML or JSON file, a dict, or a formula such as "y ~ x"
            or ["y ~ x", "sigma ~ x"].
        data: A path, a pandas or Polars frame or a dict of columns, in place of the spec's data.
        methods: Names of methods, or a mapping to their options, in place of the spec's.
        seed: In place of the spec's seed.
        scheduler: The address of a Dask cluster, for streamed data and refits.
        **keys: With a formula or a dict, any other keys of a spec, such as `family`.
    """
    loaded = load_spec(_with_keys(spec, keys), methods=methods, seed=seed)
    return Result(run_spec(loaded, data, scheduler))


def _with_keys(spec: SpecSource | list[str], keys: dict[str, Any]) -> SpecSource:
    # A path can hold a tilde too.
    if isinstance(spec, list) or (isinstance(spec, str) and "~" in spec[1:] and not _is_path(spec)):
        if "family" not in keys:
            raise WorkbenchError(f'{shown(spec)} needs a family. Add one, as in family="gaussian".')
        spec = {"formula": spec}
    if keys and not isinstance(spec, Mapping):
        raise WorkbenchError(
            f"{next(iter(keys))}: keys can be given by name only with a formula or a dict. Write "
            "it in the spec's file."
        )
    return {**spec, **keys} if isinstance(spec, Mapping) and keys else spec


def _is_path(text: str) -> bool:
    is_spec_name = text.lower().endswith((".yaml", ".yml", ".toml", ".json"))
    # Unlike `Path.exists`, this takes a name that is too long for one that does not exist.
    return is_spec_name or os.path.exists(text)  # noqa: PTH110


def run_spec(
    spec: Spec,
    data: object = None,
    scheduler: str | None = None,
    *,
    meanwhile: Sequence[str] | None = None,
) -> Record:
    """`meanwhile` is as for `analyse`."""
    if spec.by:
        from workbench.analyses.groups import fit_groups
        from workbench.report.sections import groups

        with quiet():
            study = groups.describe(fit_groups(spec, load_dataset(spec, data), scheduler))
        subtitle = f"{spec.formula}, for each {spec.by}"
        return StudyRun(spec.name, spec.seed, spec.interval, subtitle, study, spec.text, versions())
    return run_prepared(prepare(spec, data, scheduler), scheduler, meanwhile)


def run_prepared(
    prepared: Prepared, scheduler: str | None = None, meanwhile: Sequence[str] | None = None
) -> Run:
    catalogue.require_suitable(prepared.spec, prepared.model)
    analysis = analyse(prepared.spec, prepared.model, meanwhile=meanwhile)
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
