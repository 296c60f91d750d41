"""Each fold's training and held-out rows, encoded with nothing learned from the held-out ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.data.dataset import Dataset
from workbench.data.encoding import Encoding, learn_encoding
from workbench.errors import WorkbenchError
from workbench.model.glm import Glm
from workbench.model.rows import Rows
from workbench.spec.schema import Spec
from workbench.verify.splits import HELD_OUT_PARTS, Standardised, fold_numbers

_BLOCK_CELLS = 250_000  # a QR factorisation is fastest on a block that fits in the cache


@dataclass(frozen=True)
class FoldRows:
    """`count` rows or, for least squares, fewer rows with the same cross-products."""

    design: Array
    response: Array
    size: Array
    count: int

    @classmethod
    def of(cls, rows: Rows, which: Array | slice = slice(None)) -> "FoldRows":
        response = rows.response[which]
        return cls(rows.design[which], response, rows.size[which], len(response))


@dataclass(frozen=True)
class RescaledFold:
    """Rows that are encoded already, and need only their centres and scales set again."""

    training: FoldRows
    held_out: FoldRows
    standardised: Standardised

    def parts(self) -> tuple[FoldRows, FoldRows]:
        training, held_out = self.standardised.relearned(
            self.training.design, self.held_out.design, self.training.count
        )
        return replace(self.training, design=training), replace(self.held_out, design=held_out)


@dataclass(frozen=True)
class RawFold:
    """Rows to be encoded afresh. They keep the full data's columns, whatever levels they lack."""

    dataset: Dataset
    size: Array
    held: Array
    like: Encoding

    def parts(self) -> tuple[FoldRows, FoldRows]:
        training, held_out = self.dataset.take(~self.held), self.dataset.take(self.held)
        try:
            encoding = learn_encoding(training, like=self.like)
            first, second = (
                FoldRows(encoding.design(rows), encoding.response(rows), self.size[mask], len(rows))
                for rows, mask in ((training, ~self.held), (held_out, self.held))
            )
        except WorkbenchError as error:
            raise WorkbenchError(
                f"{error} That is so with {len(held_out):,} of the rows held out to choose the "
                "penalty; giving the strength as a number also avoids it."
            ) from None
        return first, second


type Fold = RescaledFold | RawFold


def assign_folds(spec: Spec, model: Glm) -> tuple[Array, int]:
    """Each row's fold, and how many of the folds, from the first, take a turn at being held out."""
    options, rows = spec.choose_penalty, model.rows
    is_split = options.by == "validation"
    count = HELD_OUT_PARTS if is_split else options.folds
    if not is_split and "folds" not in options.model_fields_set:
        count = min(count, len(rows))
    if len(rows) < max(count, 2 * HELD_OUT_PARTS if is_split else 3):
        what = "an 80/20 split" if is_split else f"{max(count, 2)} folds"
        raise WorkbenchError(
            f"{spec.place('choose_penalty')}: {len(rows)} rows are too few for {what}. Use "
            "`by: cv` with fewer `folds`, or give the strength as a number."
        )
    if model.family.discrete:
        rarer = min(np.count_nonzero(rows.response), np.count_nonzero(rows.size - rows.response))
        if rarer < 2:
            raise WorkbenchError(
                f"{spec.place('formula')}: one outcome of {model.encoding.responses[0]} occurs in "
                f"{rarer} of the rows, and choosing a penalty needs it in at least 2. Give the "
                "strength as a number."
            )
    rng = random_stream(spec.seed, "penalty folds")
    numbers = fold_numbers(rows.response, count, rng, stratify=model.family.binary)
    return numbers, 1 if is_split else count


def make_folds(
    model: Glm, dataset: Dataset, numbers: Array, turns: int
) -> tuple[FoldRows, Iterator[Fold]]:
    """All the rows, and the folds. A fold is made only when it is asked for, to save memory."""
    rows, standardised = model.rows, Standardised.of(model.encoding)
    is_gaussian = model.family_name == "gaussian"
    masks = (numbers == number for number in range(turns))
    if is_gaussian and standardised.is_everything and turns > 1:
        # One pass over the rows serves every fold.
        pieces = [compressed([FoldRows.of(rows, held)]) for held in masks]
        return compressed(pieces), (
            RescaledFold(training, held_out, standardised)
            for training, held_out in zip(_all_but_each(pieces, []), pieces, strict=True)
        )
    everything = compressed([FoldRows.of(rows)]) if is_gaussian else FoldRows.of(rows)
    if standardised.is_everything:
        return everything, (
            RescaledFold(FoldRows.of(rows, ~held), FoldRows.of(rows, held), standardised)
            for held in masks
        )
    return everything, (RawFold(dataset, rows.size, held, model.encoding) for held in masks)


def compressed(parts: Sequence[FoldRows]) -> FoldRows:
    """The parts together, as the R factor of [X y] if that is the smaller."""
    table = np.vstack([np.column_stack([part.design, part.response]) for part in parts])
    width = table.shape[1]
    step = max(_BLOCK_CELLS // width, 8 * width)
    while len(table) > width:
        blocks = (table[start : start + step] for start in range(0, len(table), step))
        table = np.vstack([np.linalg.qr(block, mode="r") for block in blocks])
    return FoldRows(table[:, :-1], table[:, -1], np.ones(len(table)), sum(p.count for p in parts))


def _all_but_each(pieces: Sequence[FoldRows], outside: list[FoldRows]) -> Iterator[FoldRows]:
    """For each piece, all the others. Halving shares the work, and nothing is subtracted."""
    if len(pieces) == 1:
        yield outside[0]
        return
    first, second = pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :]
    yield from _all_but_each(first, [compressed([*outside, *second])])
    yield from _all_but_each(second, [compressed([*outside, *first])])


def unseen_levels(model: Glm, dataset: Dataset, numbers: Array, turns: int) -> list[str]:
    """The levels that some fold holds out entirely, as `column = level`."""
    found = []
    for name, seen in model.encoding.inputs.items():
        if seen.levels is not None:
            labels = dataset.labels(name)
            present = np.zeros((len(labels.levels), numbers.max() + 1), bool)
            present[labels.codes, numbers] = True
            alone = (present.sum(axis=1) == 1) & present[:, :turns].any(axis=1)
            found += [f"{name} = {labels.levels[code]}" for code in np.flatnonzero(alone)]
    return found
