"""The posterior mode by proximal Newton steps, which with PyMC's engine finish `pm.find_MAP`."""

import numpy as np

from workbench.arrays import Array
from workbench.fits.fit import Answer
from workbench.inference.optimum import find_mode
from workbench.inference.preconditioner import Preconditioner
from workbench.inference.problem import Problem
from workbench.spec.methods import Options

_MOST_SEARCHES = 4  # PyMC compiles afresh for each


def fit(problem: Problem, options: Options, seed: int) -> Answer:
    mode = find_mode(problem, _by_find_map(problem) if problem.uses_pymc_routines else None)
    model, theta = problem.model, mode.point.theta
    zeros = [
        p.name
        for p, value in zip(model.parameters, theta, strict=True)
        if p.prior and value == p.prior.kink == 0
    ]
    notes = []
    if zeros:
        notes.append(
            f"{len(zeros)} of the coefficients are exactly 0 at the mode. The posterior itself "
            "gives no coefficient any probability of being exactly 0."
        )
    return Answer(mode.point, notes=tuple(notes))


def _by_find_map(problem: Problem) -> list[Array]:
    """Where PyMC's search ends, from the starts of the highest peaks."""
    from workbench.inference.pymc_engine.routines import find_map

    density, ends = problem.density.without_jacobian().rounded(), []
    highest = sorted(problem.regions, key=lambda region: -region.height)
    for start in (region.start for region in highest[:_MOST_SEARCHES]):
        scaling = Preconditioner.linear(start.u, start.root)
        u = scaling.unwhiten(find_map(density, scaling))
        ends.append(u if np.isfinite(density(u)[0]) else start.u)
    return ends
