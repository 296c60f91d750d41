"""A model on a seeded share of very many rows, for analyses that refit it."""

from dataclasses import replace

import numpy as np

from workbench.model.model import Model

_MOST_ROWS, _FEWEST_LEVELS = 20_000, 100


def with_fewer_rows(model: Model, rng: np.random.Generator) -> Model:
    """With group terms they are those of some levels, so that a level keeps its size."""
    rows = model.rows
    if len(rows) <= _MOST_ROWS:
        return model
    if model.groups:
        term = max(model.groups, key=lambda each: len(each.levels))
        count = max(len(term.levels) * _MOST_ROWS // len(rows), _FEWEST_LEVELS)
        is_kept = rng.permutation(len(term.levels)) < count
        rows = rows.take(is_kept[term.codes(rows.encoded[term.name])])
    return replace(model, rows=rows.sample(_MOST_ROWS, rng))
