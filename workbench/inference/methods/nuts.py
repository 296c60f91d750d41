"""The No-U-Turn sampler on the whitened density, by nutpie or by PyMC's own implementation."""

import ctypes
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from workbench import progress
from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Draws
from workbench.fits.fit import Answer
from workbench.inference.frame import LogDensity
from workbench.inference.problem import Problem
from workbench.spec.methods import NutsOptions
from workbench.verdicts import Check

# Below this many multiplications, threads spend longer on the GIL than they save.
_WORTH_THREADS = 30_000
_TARGETS = (0.8, 0.95, 0.995)
# In multiplications: a run that took more than about a minute is not redone unasked.
_COST_OF_A_CALL, _MOST_WORK_TO_REDO = 100_000, 3e11
_OTHER_MODE_SHARE = 0.01
_SHARED_STATISTICS = ("diverging", "energy", "n_steps", "step_size")
_NUTPIE_NAMES = {
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
    "lp": "logp",
    "acceptance_rate": "mean_tree_accept",
}


def fit(problem: Problem, options: NutsOptions, seed: int) -> Answer:
    """Unless the user set `target_accept`, a run with divergences is redone with smaller steps."""
    notes: tuple[str, ...] = ()
    for target in [options.target_accept] if options.target_accept else _TARGETS:
        draws = _sample(problem, options.model_copy(update={"target_accept": target}), seed)
        statistics = draws.sampler_statistics
        work = float(statistics["n_steps"].sum()) * (problem.density.cost + _COST_OF_A_CALL)
        if not statistics["diverging"].any() or work > _MOST_WORK_TO_REDO:
            break
    if not options.target_accept and target != _TARGETS[0]:
        notes = (
            f"Some trajectories diverged at first, so the sampler was run again with smaller "
            f"steps (`target_accept: {target}`). Only that run is reported.",
        )
    return Answer(draws, _other_modes(problem), notes, details={"target_accept": target})


def _sample(problem: Problem, options: NutsOptions, seed: int) -> Draws:
    frame = problem.frame
    sample = _sample_nutpie if options.sampler == "nutpie" else _sample_pymc
    sampler_seed = int(random_stream(seed, "nuts").integers(2**31))
    total = options.chains * (options.tune + options.draws)
    with progress.task("Sampling", total) as advance:
        trace = sample(problem, frame.whitened(problem.density), options, sampler_seed, advance)
    names = {name: name for name in _SHARED_STATISTICS}
    names |= _NUTPIE_NAMES if options.sampler == "nutpie" else {n: n for n in _NUTPIE_NAMES}
    statistics = {ours: trace["sample_stats"][theirs].to_numpy() for ours, theirs in names.items()}
    theta = problem.model.space.constrain(frame.unwhiten(trace["posterior"]["z"].to_numpy()))
    return Draws(theta, statistics)


def _initial_point(log_density: LogDensity, size: int, seed: int | None) -> Array:
    """Wider than the posterior, so that R-hat can see chains that fail to meet."""
    z = np.random.default_rng(seed).uniform(-2, 2, size)
    for _ in range(20):
        if log_density(z)[0] > log_density(np.zeros(size))[0] - 20 * size:
            break
        z /= 2
    return z


def _sample_nutpie(
    problem: Problem,
    log_density: LogDensity,
    options: NutsOptions,
    seed: int,
    advance: Callable[[int], None],
) -> Any:
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    size = problem.frame.size

    def quietly(z: Array) -> tuple[float, Array]:
        # The sampler's threads do not inherit the caller's error state.
        with np.errstate(all="ignore"):
            return log_density(z)

    def for_this_thread() -> LogDensity:
        # Python builds and frees a thread state for each call from one of nutpie's threads, which
        # costs more than a small model's gradient. This extra reference keeps the state alive.
        ctypes.pythonapi.PyGILState_Ensure()
        return quietly

    compiled = from_pyfunc(
        size,
        for_this_thread,
        lambda *seeds_and_chain: lambda z: {"z": np.array(z)},
        [np.dtype(np.float64)],
        [(size,)],
        ["z"],
        make_initial_point_fn=partial(_initial_point, log_density, size),
    )
    threads = min(options.chains, _cores()) if problem.density.cost > _WORTH_THREADS else 1
    # The blocking call would turn Ctrl-C into a short trace that looks complete.
    sampler = nutpie.sample(
        compiled,
        draws=options.draws,
        tune=options.tune,
        chains=options.chains,
        cores=threads,
        seed=seed,
        target_accept=options.target_accept,
        maxdepth=options.max_treedepth,
        save_warmup=False,
        progress_bar=False,
        progress_callback=lambda chains: advance(sum(chain.finished_draws for chain in chains)),
        blocking=False,
    )
    try:
        return sampler.wait()
    except RuntimeError as error:
        raise NoAnswerError(f"The sampler could not run: {error}") from error
    except BaseException:
        sampler.cancel()
        raise


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _sample_pymc(
    problem: Problem,
    log_density: LogDensity,
    options: NutsOptions,
    seed: int,
    advance: Callable[[int], None],
) -> Any:
    import pymc as pm

    from workbench.inference.plain import INTERPRETED
    from workbench.inference.wrapped import as_pymc

    size, each, done = problem.frame.size, options.tune + options.draws, [0]

    def count(trace: Any, draw: Any) -> None:
        done[0] += 1
        advance(done[0])

    compiling = {"mode": INTERPRETED}
    with as_pymc(log_density, size):
        step = pm.NUTS(
            scaling=np.ones(size),
            target_accept=options.target_accept,
            max_treedepth=options.max_treedepth,
            compile_kwargs=compiling,
        )
        trace = pm.sample(
            draws=options.draws,
            tune=options.tune,
            chains=options.chains,
            cores=1,
            step=step,
            nuts_sampler="pymc",
            initvals=[
                {"z": _initial_point(log_density, size, seed + c)} for c in range(options.chains)
            ],
            random_seed=seed,
            progressbar=False,
            compute_convergence_checks=False,
            callback=count,
            compile_kwargs=compiling,
        )
    if done[0] < each * options.chains:  # PyMC swallows Ctrl-C
        raise KeyboardInterrupt
    return trace


def _other_modes(problem: Problem) -> tuple[Check, ...]:
    masses = np.exp([frame.log_mass - problem.frame.log_mass for frame in problem.frames])
    share = float(1 - 1 / masses.sum())
    if share <= _OTHER_MODE_SHARE:
        return ()
    message = (
        f"The posterior has a second peak, with roughly {share:.0%} of the probability, that the "
        "chains may visit too rarely. This usually means that a prior conflicts with the data."
    )
    return (Check("other_modes", "warn", share, _OTHER_MODE_SHARE, message),)
