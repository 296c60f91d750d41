"""The No-U-Turn sampler on the whitened density, by nutpie or by PyMC's own implementation."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.cores import available_cores
from workbench.fits.estimates import Draws, affordable_draws
from workbench.fits.fit import Answer
from workbench.inference import sampling
from workbench.inference.problem import Problem
from workbench.inference.stand_in import StandIn
from workbench.spec.methods import NutsOptions
from workbench.verdicts import Check

if TYPE_CHECKING:
    from workbench.inference.shrinkage.wide import WideSampler

TARGETS = (0.8, 0.95, 0.995)
# In multiplications: a run that took more than about a minute is not redone unasked.
_COST_OF_A_CALL, _MOST_WORK_TO_REDO = 100_000, 3e11
_LONG_RUN = 100_000  # gradients
# Below this many multiplications, threads spend longer on the GIL than they save.
_WORTH_THREADS = 30_000
_OTHER_MODE_SHARE = 0.01
_SWAPPED = (
    "With more columns than rows, one can stand in for another. So PyMC's NUTS ran, and Metropolis "
    "steps swapped coefficients between columns after each trajectory."
)
_SHARED_STATISTICS = ("diverging", "energy", "n_steps", "step_size")
_NUTPIE_NAMES = {
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
    "lp": "logp",
    "acceptance_rate": "mean_tree_accept",
}


def fit(problem: Problem, options: NutsOptions, seed: int) -> Answer:
    """Unless the user set `target_accept`, a run with divergences is redone with smaller steps."""
    if answer := _by_stand_in(problem, options, seed):
        return answer
    notes: tuple[str, ...] = ()
    details: dict[str, Any] = {}
    sample, least, overhead = partial(_sample, problem), problem.least_target, _COST_OF_A_CALL
    asks_for_nutpie = "sampler" in options.model_fields_set and options.sampler == "nutpie"
    if problem.is_wide and not asks_for_nutpie:
        from workbench.inference.shrinkage.wide import WideSampler

        wide, notes, details = WideSampler(problem), (_SWAPPED,), {"sampler": "pymc"}
        sample, least, overhead = partial(_sample_wide, wide), wide.least_target, wide.step_cost
    # No step is small enough for the edge of a link's range, and the smallest take minutes.
    most = TARGETS[-1 - problem.model.mean.link.is_clipped]
    targets = [target for target in TARGETS if least <= target <= most]
    for target in [options.target_accept] if options.target_accept else targets:
        draws = sample(options.model_copy(update={"target_accept": target}), seed)
        statistics = draws.sampler_statistics
        work = float(statistics["n_steps"].sum()) * (problem.density.cost + overhead)
        if not statistics["diverging"].any() or work > _MOST_WORK_TO_REDO:
            break
    if not options.target_accept and target != targets[0]:
        notes += (
            f"Some trajectories diverged at first, so the sampler was run again with smaller "
            f"steps (`target_accept: {target}`). Only that run is reported.",
        )
    return Answer(draws, _other_modes(problem), notes, details={"target_accept": target} | details)


def _by_stand_in(problem: Problem, options: NutsOptions, seed: int) -> Answer | None:
    """None where the true density must be sampled."""
    if not problem.has_one_region or problem.uses_pymc_routines:
        return None
    stand_in, rng = StandIn(problem.density, problem.preconditioner), random_stream(seed, "cubic")
    if (cubic := stand_in.cubic(rng)) is None:
        return None
    options = options.model_copy(update={"target_accept": options.target_accept or TARGETS[0]})
    z, _, found = sampling.sample(cubic, problem.preconditioner.size, options, sampler_seed(seed))
    statistics = statistics_of(found)
    if statistics["diverging"].any() or (correction := stand_in.correct(cubic, z, rng)) is None:
        return None
    kept = np.arange(len(z))[:, None], correction.kept
    statistics["energy"] = statistics["energy"] + statistics["lp"] - correction.log_densities
    statistics["lp"] = correction.log_densities
    theta = problem.model.space.constrain(problem.preconditioner.unwhiten(z[kept]))
    note = (
        "With this many rows the log density is nearly a cubic, so the chains ran on that. Every "
        "draw was then weighed against every row and resampled, which removes the difference. The "
        f"weights left {correction.effective_share:.2%} of the draws effective."
    )
    return Answer(
        Draws(theta, {name: values[kept] for name, values in statistics.items()}),
        notes=(note,),
        details={"target_accept": options.target_accept, "stand_in": correction.effective_share},
    )


def sampler_seed(seed: int) -> int:
    return int(random_stream(seed, "nuts").integers(2**31))


def _sample_wide(sampler: "WideSampler", options: NutsOptions, seed: int) -> Draws:
    theta, found = sampler.sample(options, sampler_seed(seed))
    return Draws(theta, statistics_of(found))


def _sample(problem: Problem, options: NutsOptions, seed: int) -> Draws:
    model, cores = problem.model, min(options.chains, available_cores())
    if problem.uses_pymc_routines:
        from workbench.inference.pymc_engine import routines

        z, found = routines.sample(
            problem.density, problem.preconditioner, options, sampler_seed(seed), cores
        )
        thinned, stride = None, 1
    else:
        total = options.chains * options.draws
        stride = -(-total // affordable_draws(model, total)) if model.is_thinned else 1
        steps = options.chains * (options.tune + options.draws) * problem.steps_a_draw
        density = problem.density.for_long_run() if steps > _LONG_RUN else problem.density
        z, thinned, found = sampling.sample(
            problem.whitening.whitened(density),
            problem.whitening.size,
            options,
            sampler_seed(seed),
            # A function that PyMC compiled has one workspace.
            threads=cores if density.cost > _WORTH_THREADS and density.engine == "kernel" else 1,
            kept=model.common_count if stride > 1 else None,
            stride=stride,
        )
    theta = model.space.constrain(problem.whitening.unwhiten(z))
    if thinned is not None:
        thinned = model.space.constrain(problem.whitening.unwhiten(thinned))
    return Draws(theta, statistics_of(found), thinned, stride)


def statistics_of(sample_stats: Any) -> dict[str, Array]:
    """Those that the sampler kept, under PyMC's names."""
    names = {theirs: ours for ours, theirs in _NUTPIE_NAMES.items()}
    names |= {name: name for name in (*_SHARED_STATISTICS, *_NUTPIE_NAMES)}
    return {ours: np.asarray(sample_stats[n]) for n, ours in names.items() if n in sample_stats}


def _other_modes(problem: Problem) -> tuple[Check, ...]:
    share = problem.other_peaks
    if share <= _OTHER_MODE_SHARE:
        return ()
    message = (
        f"The posterior has a second peak, with roughly {share:.0%} of the probability, that the "
        "chains may visit too rarely. This usually means that a prior conflicts with the data."
    )
    return (Check("other_modes", "warn", share, _OTHER_MODE_SHARE, message),)
