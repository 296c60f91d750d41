"""Mergeable summaries of the rows, each computed once however many answers need it."""

import math
import operator
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.families import family_named
from workbench.model.glm import Glm, as_glm
from workbench.model.model import Model
from workbench.model.rows import Rows

# Keyed on the rows, not the model, so that refits under other priors share the work.
_REMEMBERED: dict[int, dict[tuple[Any, ...], Any]] = {}


def _reduce_once[T](
    model: Glm, summarise: Callable[[Rows], T], merge: Callable[[T, T], T], *, grows: bool = False
) -> T:
    """A summary that `grows` with the rows is slow to merge, so it is made whole if it can be."""
    rows = id(model.rows)
    if rows not in _REMEMBERED:
        _REMEMBERED[rows] = {}
        weakref.finalize(model.rows, _REMEMBERED.pop, rows, None)
    known, key = _REMEMBERED[rows], (summarise, model.row_count)
    if key not in known:
        at_once = grows and model.has_all_rows
        known[key] = summarise(model.rows) if at_once else model.reduce(summarise, merge)
    return known[key]


def triangle(matrix: Array) -> Array:
    """The R of a QR decomposition, with no negative entry on its diagonal. It takes a stack too."""
    if not len(matrix):
        return matrix
    factor = np.linalg.qr(matrix, mode="r")
    return factor * np.where(np.diagonal(factor, 0, -2, -1) < 0, -1.0, 1.0)[..., None]


@dataclass(frozen=True)
class Scatter:
    """The mean of some columns, and a factor of their centred scatter, `root.T @ root`."""

    count: int
    mean: Array
    root: Array  # at most count - 1 rows, so that a rank that is short is exactly short


def _scatter(values: Array) -> Scatter:
    count = len(values)
    if not count:
        return Scatter(0, np.zeros(values.shape[1]), values)
    centred = values - values[0]
    offset = centred.mean(axis=0)
    centred -= offset
    # A reflection that moves the constant direction into the first row, which is then zero.
    contrasts = centred[1:] - centred[0] / (1 + math.sqrt(count))
    return Scatter(count, values[0] + offset, triangle(contrasts))


def _merge_scatters(a: Scatter, b: Scatter) -> Scatter:
    if not (a.count and b.count):
        return a if a.count else b
    count, apart = a.count + b.count, b.mean - a.mean
    between = math.sqrt(a.count * b.count / count) * apart
    root = triangle(np.vstack([a.root, b.root, between]))
    return Scatter(count, a.mean + apart * (b.count / count), root)


def _regression_scatter(rows: Rows) -> Scatter:
    return _scatter(np.column_stack([rows.design, rows.response]).astype(float, copy=False))


def _response_scatter(rows: Rows) -> Scatter:
    return _scatter(np.asarray(rows.response, dtype=float).reshape(len(rows), -1))


def response_scatter(model: Glm) -> Scatter:
    return _reduce_once(model, _response_scatter, _merge_scatters)


def regression_factor(model: Glm) -> Array:
    """The R factor of [X y]. Centring first keeps the digits that a large offset would take."""
    scatter = _reduce_once(model, _regression_scatter, _merge_scatters)
    return triangle(np.vstack([math.sqrt(scatter.count) * scatter.mean, scatter.root]))


def group_factors(rows: Rows, edges: Array) -> Array:
    """The R factor of [X y] for each run of rows between `edges`, padded to be square."""
    table, counts = np.column_stack([rows.design, rows.response]), np.diff(edges)
    factors = np.zeros((len(counts), table.shape[1], table.shape[1]))
    for count in np.unique(counts):
        alike = np.flatnonzero(counts == count)
        factors[alike, :count] = triangle(table[edges[alike, None] + np.arange(count)])
    return factors


@dataclass(frozen=True)
class Counts[T]:
    events: T
    size: T  # trials or exposure
    log_constant: T  # the part of the log likelihood that is free of the parameter


def success_terms(rows: Rows) -> Array:
    """Each row's part of the fields of `Counts`, with shape (3, rows)."""
    at_even_odds = family_named("binomial").log_likelihood(rows.response, np.zeros(1), rows.size)
    return np.array([rows.response, rows.size, at_even_odds + rows.size * math.log(2)], float)


def event_terms(rows: Rows) -> Array:
    """As `success_terms`, for Poisson rows."""
    constants = rows.response * np.log(rows.size) - special.gammaln(rows.response + 1.0)
    return np.array([rows.response, rows.size, constants], float)


def _successes(rows: Rows) -> Array:
    return success_terms(rows).sum(axis=1)


def _events(rows: Rows) -> Array:
    return event_terms(rows).sum(axis=1)


def success_counts(model: Glm) -> Counts[float]:
    return Counts(*_reduce_once(model, _successes, operator.add).tolist())


def event_counts(model: Glm) -> Counts[float]:
    return Counts(*_reduce_once(model, _events, operator.add).tolist())


def group_counts(terms: Array, edges: Array) -> Counts[Array]:
    """For each run of rows between `edges`."""
    return Counts(*np.add.reduceat(terms, edges[:-1], axis=1))


def _distinct(table: Array, weights: Array) -> tuple[Array, Array]:
    # Equal rows have equal keys. Sorting by every column in turn would take ten times as long.
    keys = np.zeros(len(table))
    for column, factor in zip(table.T, np.sqrt(np.arange(table.shape[1]) + np.pi), strict=True):
        keys += factor * column
    order = np.argsort(keys, kind="stable")
    table = table[order]
    starts = np.flatnonzero(np.r_[True, np.any(table[1:] != table[:-1], axis=1)][: len(table)])
    return table[starts], np.add.reduceat(weights[order], starts)


def _distinct_rows(rows: Rows) -> tuple[Array, Array]:
    return _distinct(np.column_stack([rows.design, rows.response, rows.size]), np.ones(len(rows)))


def distinct_count(rows: Rows) -> int:
    return len(_distinct_rows(rows)[1])


def _merge_distinct(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    return _distinct(np.vstack([a[0], b[0]]), np.concatenate([a[1], b[1]]))


def condensed_rows(model: Model) -> tuple[Rows, Array]:
    """A GLM's rows as fewer, with weights under which they have the data's log likelihood."""
    glm = as_glm(model)
    if isinstance(glm, str) or model.family.multivariate:
        return model.rows, np.ones(len(model.rows))
    if model.family_name == "gaussian":
        # The rotated rows, and one row of zeros to stand for all those the rotation emptied.
        factor = regression_factor(glm)
        table = np.pad(factor, ((0, 1), (0, 1)))
        table[:, -1] = 1
        weights = np.append(np.ones(len(factor)), model.row_count - len(factor))
    else:
        table, weights = _reduce_once(glm, _distinct_rows, _merge_distinct, grows=True)
    design, response, size = table[:, :-2].copy(), table[:, -2].copy(), table[:, -1].copy()
    return Rows.of_design(design, response, size), weights
