"""Column means and standard deviations, merged stably over blocks of rows."""

from dataclasses import dataclass, replace

import numpy as np

from workbench.arrays import Array
from workbench.model.family import Family
from workbench.model.rows import Rows


@dataclass(frozen=True)
class Spreads:
    """For the columns of the design, then the responses, then the size."""

    count: float  # of the rows, by their weights
    mean: Array
    scatter: Array

    @property
    def sd(self) -> Array:
        """With divisor n - 1; exactly 0 for a column that is constant to rounding."""
        sd = np.sqrt(self.scatter / (self.count - 1 if self.count >= 2 else self.count))
        return np.where(sd > 4 * np.finfo(float).eps * np.abs(self.mean), sd, 0.0)


def spreads_of(rows: Rows) -> Spreads:
    columns = np.column_stack([rows.design, rows.response, rows.size])
    origin = columns[0].copy()
    columns -= origin
    mean = np.average(columns, axis=0, weights=rows.weights)
    columns -= mean
    count: float = len(rows)
    if rows.weights is not None:
        columns *= np.sqrt(rows.weights)[:, None]
        count = float(rows.weights.sum())
    return Spreads(count, origin + mean, np.einsum("ij,ij->j", columns, columns))


def merge_spreads(a: Spreads, b: Spreads) -> Spreads:
    """The pairwise update of Chan, Golub and LeVeque."""
    count, apart = a.count + b.count, b.mean - a.mean
    scatter = a.scatter + b.scatter + apart**2 * a.count * b.count / count
    return Spreads(count, a.mean + apart * b.count / count, scatter)


def scaling_spreads(family: Family, rows: Rows) -> Spreads:
    """Of rows in memory, with the response as the family's default priors see it."""
    scaled = replace(rows, response=family.scaling_values(rows.response))
    return scaled.reduce(spreads_of, merge_spreads)
