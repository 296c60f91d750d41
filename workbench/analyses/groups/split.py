"""Divide the rows into groups that share one encoding and one set of priors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from workbench.analyses.questions.answers import MOST_ANSWERS
from workbench.arrays import Array
from workbench.data.cells import folded
from workbench.data.dataset import Dataset
from workbench.data.encoding import learn_encoding
from workbench.data.labels import match_level
from workbench.data.training import observe
from workbench.errors import WorkbenchError, suggest
from workbench.model.build import encode_rows, resolve
from workbench.model.corrected_defaults import correct_defaults
from workbench.model.model import Model
from workbench.model.spreads import scaling_spreads
from workbench.model.terms.linear import Linear
from workbench.spec.expressions import names_in
from workbench.spec.schema import Spec

_MOST_GROUPS = 50_000


@dataclass(frozen=True)
class Split:
    """`model` holds the rows of every usable group, one group after another."""

    levels: tuple[str, ...]
    counts: dict[str, int]
    control: str | None  # named, or the first of two
    refused: dict[str, str]  # the groups with an impossible row, and why
    usable: tuple[str, ...]
    model: Model
    edges: Array  # where each usable group's rows start, and where the last ends

    def model_of(self, position: int) -> Model:
        rows = self.model.rows.take(slice(self.edges[position], self.edges[position + 1]))
        return self.model.with_rows(rows)

    def totals(self, values: Array) -> Array:
        """Each usable group's sum of a value that every row has."""
        return np.add.reduceat(values, self.edges[:-1])

    def unidentified(self) -> list[str]:
        """The groups whose own rows cannot pin down every parameter."""
        model, starts = self.model, self.edges[:-1]
        needed = len(model.names_of("coefficient", "auxiliary"))
        if model.family.multivariate:
            needed = len(model.encoding.responses) + 1
        short = self.totals(1 * (model.rows.size > 0)) < needed
        for term in model.terms:
            if isinstance(term, Linear):
                has_intercept = term.encoding.has_intercept
                slopes = model.rows.encoded[term.name][:, has_intercept:]
                low, high = np.minimum.reduceat(slopes, starts), np.maximum.reduceat(slopes, starts)
                short |= ((low == high) & (has_intercept | (high == 0))).any(axis=1)
        return [self.usable[position] for position in np.flatnonzero(short)]


def split_rows(spec: Spec, dataset: Dataset) -> Split:
    assert spec.by
    _require_separable(spec, dataset, spec.by)
    levels, codes = dataset.labels(spec.by)
    _require_few_enough(spec, len(levels))
    control = _control(spec, levels)
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes, minlength=len(levels))
    members = dict(zip(levels, np.split(order, np.cumsum(counts)[:-1]), strict=True))
    model, refused = _pooled_model(spec, dataset, members)
    usable = tuple(level for level in levels if level not in refused)
    edges = np.cumsum([0, *(len(members[level]) for level in usable)])
    model = correct_defaults(model, scaling_spreads(model.family, model.rows), edges)
    sizes = dict(zip(levels, counts.tolist(), strict=True))
    return Split(levels, sizes, control, refused, usable, model, edges)


def _require_separable(spec: Spec, dataset: Dataset, by: str) -> None:
    unsupported = {
        ("prior_from",): spec.prior_from,
        ("se",): spec.se,
        ("studies",): spec.studies,
        ("data", "stream"): spec.data and spec.data.stream,
    }
    for keys, is_set in unsupported.items():
        if is_set:
            raise WorkbenchError(
                f"{spec.place(*keys)}: `{keys[-1]}` is for a single model, and `by: {by}` makes "
                "one for each group. Remove one of the two."
            )
    if spec.has_auto_penalty():
        raise WorkbenchError(
            f"{spec.place('priors')}: an `auto` penalty would give each group of `by: {by}` its "
            "own prior. Give the strength as a number, such as Ridge(1)."
        )
    formula = dataset.formula
    if formula.every_group:
        raise WorkbenchError(
            f"{spec.place('by')}: `by: {by}` fits each group apart, and takes no group terms. "
            f"Remove it, and put {by} in the formula or choose one of its levels with `subset`."
        )
    used = [name for part in formula.every_factor for name in names_in(part)]
    if folded(by) in map(folded, [*used, spec.trials or spec.exposure or ""]):
        raise WorkbenchError(
            f"{spec.place('by')}: the model itself uses the column {by!r}, which never varies "
            "within a group. Take it out of the model, or remove `by`."
        )


def _require_few_enough(spec: Spec, groups: int) -> None:
    if groups > _MOST_GROUPS:
        raise WorkbenchError(
            f"{spec.place('by')}: column {spec.by!r} has {groups:,} values, and the limit is "
            f"{_MOST_GROUPS:,} groups. Check that it is the right column, or divide the data."
        )
    if groups * len(spec.questions) > MOST_ANSWERS:
        raise WorkbenchError(
            f"{spec.place('questions')}: {len(spec.questions)} questions for each of {groups:,} "
            f"groups are more than the limit of {MOST_ANSWERS:,} answers. Ask fewer."
        )


def _control(spec: Spec, levels: tuple[str, ...]) -> str | None:
    if spec.control is None:
        return levels[0] if len(levels) == 2 else None
    if (level := match_level(spec.control, levels)) is None:
        raise WorkbenchError(
            f"{spec.place('control')}: no complete row has {spec.control!r} in column "
            f"{spec.by!r}. {suggest(spec.control, levels)}"
        )
    return level


def _pooled_model(
    spec: Spec, dataset: Dataset, members: dict[str, Array]
) -> tuple[Model, dict[str, str]]:
    """The model of all the groups whose rows are possible, and what is wrong with the others."""
    refused: dict[str, str] = {}

    def rows_of(levels: list[str]) -> Dataset:
        return dataset.take(np.concatenate([members[level] for level in levels]))

    def faults(probe: Callable[[Dataset], object], levels: list[str]) -> Iterator[tuple[str, str]]:
        try:
            probe(rows_of(levels))
        except WorkbenchError as error:
            if len(levels) == 1:
                yield levels[0], str(error)
            else:
                yield from faults(probe, levels[: len(levels) // 2])
                yield from faults(probe, levels[len(levels) // 2 :])

    def survivors(probe: Callable[[Dataset], object], levels: list[str]) -> list[str]:
        refused.update(faults(probe, levels))
        # A fault in every group is a fault in the spec or the file.
        if len(refused) == len(members):
            raise WorkbenchError(next(iter(refused.values())))
        return [level for level in levels if level not in refused]

    levels = list(members)
    try:
        return resolve(spec, rows_of(levels)), refused
    except WorkbenchError:
        levels = survivors(partial(observe, bases={}), levels)
    encoding = learn_encoding(rows_of(levels), reference_levels=spec.reference_levels)
    encode = partial(encode_rows, spec.family, encoding, spec.trials or spec.exposure)
    return resolve(spec, rows_of(survivors(encode, levels))), refused
