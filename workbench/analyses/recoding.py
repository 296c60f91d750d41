"""The same columns under other reference levels, to see whether an answer turns on the choice."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from workbench.arrays import Array
from workbench.data.encoding import Encoding, Factor
from workbench.data.evaluation import RawColumns
from workbench.data.labels import Column, Labels
from workbench.data.training import Input
from workbench.errors import WorkbenchError
from workbench.spec.expressions import names_in
from workbench.spec.factors import parse_factor

_MOST_COLUMNS, _MOST_LEVELS = 300, 12
_ROWS_PER_COLUMN = 30


@dataclass(frozen=True)
class Recoding:
    """`level` and `reference` change places, and every column keeps its name."""

    column: str
    reference: str
    level: str
    encoding: Encoding
    change: Array  # the new design is the old one times this


def recodings(encoding: Encoding, rng: np.random.Generator) -> Iterator[Recoding]:
    """Each change is found from made-up rows, so a saved run needs none of its own."""
    reduced = {}
    for factor in (factor for block in encoding.blocks for factor in block if factor.levels):
        (column,) = names_in(parse_factor(factor.source))
        for reference in set(encoding.inputs[column].levels or ()).difference(factor.levels or ()):
            reduced[factor] = column, reference
    if not reduced or len(encoding.columns) > _MOST_COLUMNS:
        return
    count = _ROWS_PER_COLUMN * len(encoding.columns)
    columns = {name: _made_up(seen, count, rng) for name, seen in encoding.inputs.items()}
    rows = RawColumns(count, columns.__getitem__, str, encoding.bases)
    try:
        design = encoding.design_of(rows)
    except WorkbenchError:  # a transform that is undefined between the values seen
        return
    lengths = np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    inverse = np.linalg.pinv(design / lengths) / lengths[:, None]
    for factor, (column, reference) in reduced.items():
        levels = factor.levels or ()
        for level in levels[:: -(-len(levels) // _MOST_LEVELS)]:
            swapped = Factor(factor.source, tuple(reference if x == level else x for x in levels))
            blocks = (tuple(swapped if f == factor else f for f in b) for b in encoding.blocks)
            other = replace(encoding, blocks=tuple(blocks))
            wanted = other.design_of(rows)
            change = np.round(inverse @ wanted)
            if np.allclose(design @ change, wanted) and np.linalg.det(change):
                yield Recoding(column, reference, level, other, change)


def _made_up(seen: Input, count: int, rng: np.random.Generator) -> Column:
    if seen.levels is None:
        return rng.uniform(seen.low or 0, seen.high or 0, count)
    codes = rng.integers(len(seen.levels), size=count)
    return Labels(seen.levels, codes) if seen.low is None else np.array(seen.levels, float)[codes]
