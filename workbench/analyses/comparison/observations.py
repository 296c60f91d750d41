"""Whether models describe the same observations, so that their densities can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from workbench.analyses.prediction.transforms import transform_of
from workbench.arrays import Array
from workbench.data.cells import widened
from workbench.data.dataset import Dataset
from workbench.data.spellings import read_number
from workbench.errors import WorkbenchError
from workbench.model.model import Model
from workbench.spec.expressions import names_in
from workbench.spec.factors import parse_factor

_ROUNDING = 1e-9  # as a share of the response's range


@dataclass(frozen=True)
class CandidateModel:
    name: str
    model: Model
    dataset: Dataset | None  # its raw rows, if they are in memory


@dataclass(frozen=True)
class Observations:
    ids: Array  # the rows that every model holds in memory
    original_scale: bool  # the responses differ, so each density needs its Jacobian
    warnings: tuple[str, ...]


def shared_ids(each: Sequence[Array]) -> Array:
    return reduce(np.intersect1d, each)


def positions(model: Model, ids: Array) -> Array:
    order = np.argsort(model.rows.ids, kind="stable")
    return order[np.searchsorted(model.rows.ids, ids, sorter=order)]


def common_observations(candidates: Sequence[CandidateModel]) -> Observations:
    first, *others = candidates
    for other in others:
        _require_same_kind(first, other)
        _require_same_rows(first, other)
    ids = shared_ids([each.model.rows.ids for each in candidates])
    if not len(ids):
        raise WorkbenchError(
            "These runs keep only samples of their rows, and the samples have no row in common. "
            "Compare their specs instead."
        )
    for other in others:
        _require_same_counting(first, other, ids)
    responses = [_comparable(each.model)[positions(each.model, ids)] for each in candidates]
    differing = [
        other
        for other, response in zip(others, responses[1:], strict=True)
        if _first_difference(responses[0], response) is not None
    ]
    if differing:
        _require_one_column(candidates, differing[0], ids)
    warnings: tuple[str, ...] = ()
    if len(ids) < first.model.row_count:
        warnings = (
            f"Only {len(ids):,} of the {first.model.row_count:,} rows are kept with every model, "
            "so only those were confirmed to be the same.",
        )
    return Observations(ids, bool(differing), warnings)


def _comparable(model: Model) -> Array:
    """The response. Categories are numbered by name, as two models may order them differently."""
    if not (names := model.data.categories):
        return model.rows.response
    numbers = [spelt.value for spelt in map(read_number, names) if spelt]
    values = np.array(numbers) if len(numbers) == len(names) else np.argsort(np.argsort(names))
    return values[model.rows.response.astype(int)].astype(float)


def _require_same_counting(a: CandidateModel, b: CandidateModel, ids: Array) -> None:
    ours, theirs = (each.model.rows.take(positions(each.model, ids)) for each in (a, b))
    pairs = {
        "weights": (ours.counts, theirs.counts),
        "censored": (ours.censoring, theirs.censoring),
    }
    for key in (key for key, (one, other) in pairs.items() if np.any(one != other)):
        raise WorkbenchError(
            f"{a.name} and {b.name} differ in `{key}`, so they describe different observations. "
            "Give them the same."
        )
    zeros = [each.model.family.extra_zeros for each in (a, b)]
    if not a.model.family.discrete and zeros[0] != zeros[1] and not ours.response.all():
        raise WorkbenchError(
            f"Only one of {a.name} and {b.name} is a hurdle. It gives a zero a probability where "
            "the other gives a density, and those cannot be compared. Use two hurdles."
        )


def _require_same_kind(a: CandidateModel, b: CandidateModel) -> None:
    families = a.model.family, b.model.family
    if families[0].discrete != families[1].discrete:
        raise WorkbenchError(
            f"{a.name} is {families[0].name} and {b.name} is {families[1].name}. One gives "
            "probabilities of counts and the other densities, which cannot be compared. Use "
            "families that are all discrete or all continuous."
        )
    if len(a.model.encoding.responses) != len(b.model.encoding.responses):
        raise WorkbenchError(
            f"{a.name} models {_response(a)} and {b.name} models {_response(b)}. Give them the "
            "same responses."
        )


def _require_same_rows(a: CandidateModel, b: CandidateModel) -> None:
    counts = a.model.row_count, b.model.row_count
    strays = [
        np.setdiff1d(one.model.rows.ids, other.model.rows.ids)
        for one, other in ((a, b), (b, a))
        if other.model.has_all_rows
    ]
    if counts[0] == counts[1] and not any(map(len, strays)):
        return
    totals = {m.row_count + m.data.dropped + m.data.excluded for m in (a.model, b.model)}
    fix = "Use --common-rows (in Python, common_rows=True) to fit them all to the rows they share."
    if len(totals) > 1:
        fix = "Give them the same data, as --data does (in Python, data=)."
    raise WorkbenchError(
        f"{a.name} and {b.name} use different rows: {counts[0]:,} of {a.model.data.origin} and "
        f"{counts[1]:,} of {b.model.data.origin}, with {a.model.data.dropped:,} and "
        f"{b.model.data.dropped:,} dropped for missing values. {fix}"
    )


def _require_one_column(
    candidates: Sequence[CandidateModel], differing: CandidateModel, ids: Array
) -> None:
    first = candidates[0]
    if first.model.family.discrete:
        ours, theirs = (_comparable(e.model)[positions(e.model, ids)] for e in (first, differing))
        _require_equal(first, ours, differing, theirs, ids)
    columns = [
        _raw_response(each, first, differing)[positions(each.model, ids)] for each in candidates
    ]
    for other, column in zip(candidates[1:], columns[1:], strict=True):
        _require_equal(first, columns[0], other, column, ids)


def _raw_response(candidate: CandidateModel, a: CandidateModel, b: CandidateModel) -> Array:
    """The column that the response was made from."""
    model, dataset = candidate.model, candidate.dataset
    sources = [parse_factor(source) for source in model.encoding.response_sources]
    if all(source.kind == "name" for source in sources):
        return model.rows.response
    problem = f"{a.name} models {_response(a)} and {b.name} models {_response(b)}"
    if model.rows.log_jacobian is None:
        raise WorkbenchError(
            f"{problem}. {_response(candidate)} is not a smooth, monotone function of one "
            "column, so they cannot be put on one scale. Give them the same response."
        )
    if dataset is not None:
        return dataset.numbers(names_in(sources[0])[0])
    if transform := transform_of(model):
        return transform.invert(model.rows.response)
    raise WorkbenchError(
        f"{problem}, and {candidate.name} does not keep the column behind {_response(candidate)}. "
        "Compare its spec, with the rows in memory, in place of its run."
    )


def _require_equal(
    a: CandidateModel, ours: Array, b: CandidateModel, theirs: Array, ids: Array
) -> None:
    if (row := _first_difference(ours, theirs)) is not None:
        raise WorkbenchError(
            f"{a.name} and {b.name} describe different observations: in data row {ids[row] + 1:,}, "
            f"the value behind {_response(a)} is {ours[row]} in one, and that behind "
            f"{_response(b)} is {theirs[row]} in the other. Give them the same response, in the "
            "same order, and write any transform in the formula."
        )


def _first_difference(a: Array, b: Array) -> int | None:
    allowed = _ROUNDING * np.ptp(a, axis=0) + 1e-13 * np.abs(a)
    apart = np.abs(a - b) > allowed
    if apart.any():
        apart &= np.abs(_as_typed(a) - _as_typed(b)) > allowed
    rows = apart.reshape(len(a), -1).any(axis=1)
    return int(rows.argmax()) if rows.any() else None


@np.errstate(over="ignore")
def _as_typed(values: Array) -> Array:
    """Older saved runs hold a 32-bit 0.1 as 0.10000000149, where the readers give 0.1."""
    narrow = values.astype(np.float32)
    return np.where(np.isclose(narrow, values, rtol=1e-13, atol=0), widened(narrow), values)


def _response(candidate: CandidateModel) -> str:
    return " + ".join(candidate.model.encoding.responses)
