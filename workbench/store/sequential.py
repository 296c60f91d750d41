"""Sequential updating: an earlier run's conjugate posterior as this spec's prior."""

from workbench.data.dataset import Dataset
from workbench.errors import WorkbenchError
from workbench.model.build import encode_rows
from workbench.model.formula_priors import FormulaPriors
from workbench.model.model import Model
from workbench.model.variables import Parameter
from workbench.spec.formula import parse_formula
from workbench.spec.schema import Spec
from workbench.store.record import Run
from workbench.store.saved import load_record


def _earlier_run(spec: Spec) -> Run:
    place = spec.place("prior_from")
    if spec.priors:
        raise WorkbenchError(
            f"{spec.place('priors')}: `prior_from` gives every prior, so {', '.join(spec.priors)} "
            "cannot have another. Remove one of the two keys."
        )
    if spec.se or parse_formula(spec.formula, spec.place("formula")).groups:
        raise WorkbenchError(
            f"{place}: a model with `se` or group terms has no closed form to carry forward. Fit "
            "all the rows at once."
        )
    try:
        earlier = load_record(spec.folder / str(spec.prior_from))
    except WorkbenchError as error:
        raise WorkbenchError(f"{place}: {error}") from None
    if not isinstance(earlier, Run) or not earlier.reference.as_priors:
        raise WorkbenchError(
            f"{place}: the posterior in {spec.prior_from} has no closed form, so it cannot be a "
            "prior. Give the first run conjugate priors, or fit all the rows at once."
        )
    return earlier


def with_earlier_success(spec: Spec) -> Spec:
    """The spec, counting as success what the earlier run was told to, unless it says otherwise."""
    success = _earlier_run(spec).spec.get("success") if spec.family == "bernoulli" else None
    return spec.model_copy(update={"success": spec.success or success})


def _require_same_outcomes(place: str, before: dict[str, float], now: dict[str, float]) -> None:
    for value in before.keys() & now.keys():
        if before[value] != now[value]:
            raise WorkbenchError(
                f"{place}: {value!r} counted as {before[value]:g} in that run, but counts as "
                f"{now[value]:g} here. Give both specs the same `success`."
            )


def resolve_sequential(spec: Spec, dataset: Dataset) -> Model:
    """The new rows are encoded with the earlier levels, centres and scales."""
    place, earlier = spec.place("prior_from"), _earlier_run(spec)
    before, priors = earlier.model, earlier.reference.as_priors or {}
    ours = (spec.family, "".join(spec.formula.split()))
    if ours != (before.family_name, "".join(earlier.spec["formula"].split())):
        raise WorkbenchError(
            f"{place}: that run has family {before.family_name} and formula "
            f"{earlier.spec['formula']}, but this spec has {spec.family} and {spec.formula}. "
            "Make them the same."
        )
    size_column = spec.trials or spec.exposure
    if before.size_column and not size_column:
        raise WorkbenchError(
            f"{place}: that run had `exposure: {before.size_column}`, so its rate is for each unit "
            "of that. Give this spec an `exposure` in the same units."
        )
    plain = {"0": 0.0, "1": 1.0}
    _require_same_outcomes(place, before.data.outcomes or plain, dataset.summary.outcomes or plain)
    rows = encode_rows(spec.family, before.encoding, size_column, dataset)
    warnings: tuple[str, ...] = ()
    if dataset.summary.checksum == before.data.checksum:
        warnings = (f"The rows are the same as those in {spec.prior_from}, so they count twice.",)
    parameters = tuple(Parameter(name, priors.get(name)) for name in before.names)
    updated = FormulaPriors(parameters, before.known, before.direct, None, priors.get("joint"))
    return Model(
        before.family_name,
        before.encoding,
        *updated.arguments(before.family, before.encoding),
        rows=rows,
        row_count=len(rows),
        data=dataset.summary,
        size_column=size_column,
        warnings=warnings,
    )
