"""Swaps of a wide horseshoe's coefficients, each with its local scale.

Where two columns can stand in for one another, each has a mode of its own, and a trajectory seldom
crosses between them. A swap does, and leaves the horseshoe's density as it was.
"""

import numpy as np

from workbench.arrays import Array
from workbench.inference.kernels.swaps import swap
from workbench.inference.shrinkage.problem import ShrinkageProblem
from workbench.model.horseshoe import LOCAL

_TRIES_A_COLUMN = 4


class Swaps:
    """A run of swaps is only a proposal (Liu, 2001, 9.4), which the fitted density then judges."""

    def __init__(self, problem: ShrinkageProblem) -> None:
        model = problem.model
        self.model, self.density, self.places = model, problem.density, problem.scales.shrunk
        design = model.rows.design
        # An intercept takes up the change in the columns' means.
        has_intercept = self.places[0] > 0 and np.all(design[:, 0] == 1)
        self.means = design[:, self.places].mean(axis=0) * has_intercept
        self.columns = np.ascontiguousarray((design[:, self.places] - self.means).T)
        self.y = model.rows.response.astype(float)
        self.trials = np.empty(0) if model.family.normal else model.rows.size.astype(float)

    def __call__(self, u: Array, rng: np.random.Generator) -> Array:
        model, density, local = self.model, self.density, self.model.spans[LOCAL]
        named, values = model.named(model.space.constrain(u)), u[self.places]
        totals = model.mean.evaluate(named, model.rows.encoded)
        rows = self.y, self.trials, float(named.get("sigma", 1.0)) ** -2
        # Large values are moved most. Their chances go with them, so each try is symmetric.
        count, squares = _TRIES_A_COLUMN * len(values), values**2
        tries = (
            rng.choice(len(values), count, p=squares / squares.sum()),
            rng.integers(len(values), size=count),
            rng.standard_exponential(count),
        )
        sources, gain = swap(self.columns, values, totals, rows, tries)
        moved = u.copy()
        moved[0] -= self.means @ (values - u[self.places])
        moved[self.places], moved[local] = values, u[local][sources]
        is_accepted = density(moved)[0] - density(u)[0] - gain > -rng.standard_exponential()
        return moved if is_accepted else u
