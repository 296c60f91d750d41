"""NUTS for a wide horseshoe, with swaps between its trajectories.

nutpie cannot have a chain moved between draws, so this takes the steps of PyMC's NUTS.
"""

from collections.abc import Iterator
from itertools import count, islice
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiagAdaptExp

from workbench import progress
from workbench.arrays import Array
from workbench.fits.estimates import affordable_draws
from workbench.inference.kernels.wrapped import as_pymc
from workbench.inference.problem import Problem
from workbench.inference.pymc_engine import MERGED, pymc_settings
from workbench.inference.sampling import initial_point
from workbench.inference.shrinkage.collapsed import Collapsed, can_collapse
from workbench.inference.shrinkage.problem import ShrinkageProblem
from workbench.inference.shrinkage.swaps import Swaps
from workbench.spec.methods import NutsOptions

_MORE_DRAWS, _MOST_DRAWS = 500, 3000  # of each chain
_COST_OF_A_STEP, _MOST_WORK = 1_000_000, 6e11  # in multiplications, or the time that they take
_WATCHED, _ENOUGH_DRAWS, _ENOUGH_R_HAT = 100, 500, 1.008
_STATISTICS = {
    "n_steps": "tree_size",
    "lp": "model_logp",
    **{name: name for name in ("diverging", "energy", "step_size", "depth", "mean_tree_accept")},
    "reached_max_treedepth": "reached_max_treedepth",
}


class _Whitened:
    def __init__(self, problem: ShrinkageProblem) -> None:
        self.whitening, self.size = problem.whitening, problem.whitening.size
        self.log_density = self.whitening.whitened(problem.density)
        self.to_x = self.whitening.whiten

    def to_u(self, x: Array, rng: np.random.Generator) -> Array:
        return self.whitening.unwhiten(x)


class WideSampler:
    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem, ShrinkageProblem)
        self.model, self.shrunk, self.swaps = problem.model, problem.scales.shrunk, Swaps(problem)
        self.space = Collapsed(problem) if can_collapse(problem) else _Whitened(problem)
        self.step_cost, self.least_target = _COST_OF_A_STEP, problem.least_target
        if isinstance(self.space, Collapsed):  # no funnel is left
            self.step_cost += self.model.row_count**2 * self.space.width // 4
            self.least_target = 0.0

    def sample(self, options: NutsOptions, seed: int) -> tuple[Array, dict[str, Array]]:
        """theta and the statistics. Unless `draws` was set, the chains go on while they need to."""
        model, space, wanted = self.model, self.space, options.draws
        most = affordable_draws(model, options.chains * _MOST_DRAWS) // options.chains
        streams = np.random.default_rng(seed).spawn(options.chains)
        chains = [self._chain(options, rng) for rng in streams]
        kept: list[list[tuple[Array, dict[str, Any]]]] = [[] for _ in chains]
        with pymc_settings(), as_pymc(space.log_density, space.size), np.errstate(all="ignore"):
            while True:
                with progress.task("Sampling", options.chains * wanted) as advance:
                    for chain, own in zip(chains, kept, strict=True):
                        for draw in islice(chain, wanted - len(own)):
                            own.append(draw)
                            advance(sum(map(len, kept)))
                theta = model.space.constrain(np.array([[u for u, _ in own] for own in kept]))
                found = {
                    ours: np.array([[step[theirs] for _, step in own] for own in kept])
                    for ours, theirs in _STATISTICS.items()
                }
                wanted += _MORE_DRAWS
                if (
                    "draws" in options.model_fields_set
                    or wanted > most
                    or float(found["n_steps"].sum()) * self.step_cost > _MOST_WORK
                    or _are_enough(theta[..., : model.common_count], self.shrunk)
                ):
                    return theta, found

    def _chain(
        self, options: NutsOptions, rng: np.random.Generator
    ) -> Iterator[tuple[Array, dict[str, Any]]]:
        """Each u after tuning, with the statistics of the trajectory that led to it."""
        space = self.space
        masses = QuadPotentialDiagAdaptExp(
            space.size,
            np.zeros(space.size),
            alpha=0.02,
            use_grads=True,
            stop_adaptation=options.tune * 3 // 4,
            rng=rng.spawn(1)[0],
        )
        step = pm.NUTS(
            potential=masses,
            target_accept=options.target_accept,
            max_treedepth=options.max_treedepth,
            compile_kwargs={"mode": MERGED},
            rng=rng.spawn(1)[0],
        )
        x = initial_point(space.log_density, space.size, int(rng.integers(2**31)))
        for draw in count(-options.tune):
            step.tune = draw < 0
            point, (statistics,) = step.step({"z": x})
            u = space.to_u(point["z"], rng)
            if draw >= 0:
                yield u, statistics
            x = space.to_x(self.swaps(u, rng))


def _are_enough(values: Array, shrunk: Array) -> bool:
    """Judged by the slowest to mix: the coefficients that are ever large, and all the rest."""
    from arviz_stats.base import array_stats

    small = shrunk[np.argsort(np.mean(values[..., shrunk] ** 2, axis=(0, 1)))[:-_WATCHED]]
    watched = np.moveaxis(np.delete(values, small, axis=-1), -1, 0)
    return all(
        array_stats.ess(own) >= _ENOUGH_DRAWS
        and array_stats.ess(own, method="tail", prob=(0.05, 0.95)) >= _ENOUGH_DRAWS
        and (len(own) == 1 or array_stats.rhat(own) <= _ENOUGH_R_HAT)
        for own in (watched / watched.std(axis=(1, 2), keepdims=True))[::-1]
    )
