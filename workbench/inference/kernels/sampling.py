"""NUTS on a kernel, by nutpie or by PyMC's own implementation."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from workbench import progress
from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.inference.density import Density
from workbench.inference.preconditioner import LogDensity, Preconditioner
from workbench.spec.methods import NutsOptions

# Below this many multiplications, threads spend longer on the GIL than they save.
_WORTH_THREADS = 30_000


def sample(
    density: Density, preconditioner: Preconditioner, options: NutsOptions, seed: int, cores: int
) -> tuple[Array, Any]:
    """The draws, with shape (chain, draw, z), and the sampler's statistics."""
    log_density, size = preconditioner.whitened(density), preconditioner.size
    with progress.task("Sampling", options.chains * (options.tune + options.draws)) as advance:
        if options.sampler == "nutpie":
            threads = cores if density.cost > _WORTH_THREADS else 1
            trace = _sample_nutpie(log_density, size, options, seed, advance, threads)
        else:
            trace = _sample_pymc(log_density, size, options, seed, advance)
    return trace["posterior"]["z"].to_numpy(), trace["sample_stats"]


def _initial_point(log_density: LogDensity, size: int, seed: int | None) -> Array:
    """Wider than the posterior, so that R-hat can see chains that fail to meet."""
    z = np.random.default_rng(seed).uniform(-2, 2, size)
    for _ in range(20):
        if log_density(z)[0] > log_density(np.zeros(size))[0] - 20 * size:
            break
        z /= 2
    return z


def _sample_nutpie(
    log_density: LogDensity,
    size: int,
    options: NutsOptions,
    seed: int,
    advance: Callable[[int], None],
    threads: int,
) -> Any:
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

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


def _sample_pymc(
    log_density: LogDensity,
    size: int,
    options: NutsOptions,
    seed: int,
    advance: Callable[[int], None],
) -> Any:
    import pymc as pm

    from workbench.inference.kernels.wrapped import as_pymc
    from workbench.inference.pymc_engine import INTERPRETED, pymc_settings

    each, done = options.tune + options.draws, [0]

    def count(trace: Any, draw: Any) -> None:
        done[0] += 1
        advance(done[0])

    compiling = {"mode": INTERPRETED}
    with pymc_settings(), as_pymc(log_density, size):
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
