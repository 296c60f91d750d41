"""NUTS on a compiled density, by nutpie or by PyMC's own implementation."""

import ctypes
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import count
from typing import Any

import numpy as np

from workbench import progress
from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.inference.preconditioner import LogDensity
from workbench.spec.methods import NutsOptions


def sample(
    log_density: LogDensity,
    size: int,
    options: NutsOptions,
    seed: int,
    *,
    threads: int = 1,
    kept: int | None = None,
    stride: int = 1,
) -> tuple[Array, Array | None, Any]:
    """The draws as (chain, draw, z); with a `stride`, as for `Draws.thinned`; the statistics."""
    kept = kept or size
    with progress.task("Sampling", options.chains * (options.tune + options.draws)) as advance:
        if options.sampler == "nutpie":
            recorder = _Recorder(options, size, kept, stride)
            trace = _sample_nutpie(log_density, recorder, options, seed, advance, threads)
            z = trace["posterior"]["z"].to_numpy()
            thinned = recorder.thinned(z) if stride > 1 else None
        else:
            trace = _sample_pymc(log_density, size, options, seed, advance)
            z = trace["posterior"]["z"].to_numpy()
            z, thinned = z[..., :kept], z[:, ::stride]
    return z, thinned if stride > 1 else None, trace["sample_stats"]


class _Recorder:
    """Gives nutpie's trace the first `kept` coordinates, and holds every `stride`th draw whole."""

    def __init__(self, options: NutsOptions, size: int, kept: int, stride: int) -> None:
        self.size, self.kept, self._stride, self._tune = size, kept, stride, options.tune
        self._chains: list[list[Array]] = []

    def for_chain(self, *seeds_and_chain: int) -> Callable[[Array], Any]:
        steps, whole = count(-self._tune), list[Array]()
        self._chains.append(whole)

        def record(z: Array) -> dict[str, Array]:
            if self._stride > 1 and (step := next(steps)) >= 0 and not step % self._stride:
                whole.append(np.array(z))
            return {"z": np.array(z[: self.kept])}

        return record

    def thinned(self, z: Array) -> Array:
        """nutpie numbers every chain 0, so each is known by its draws in the trace, `z`."""
        chains = [np.array(whole) for whole in self._chains if whole]
        by_draws = {whole[:, : self.kept].tobytes(): whole for whole in chains}
        return np.array([by_draws[draws[:: self._stride].tobytes()] for draws in z])


def initial_point(log_density: LogDensity, size: int, seed: int | None) -> Array:
    """Wider than the posterior, so that R-hat can see chains that fail to meet."""
    z = np.random.default_rng(seed).uniform(-2, 2, size)
    for _ in range(20):
        if log_density(z)[0] > log_density(np.zeros(size))[0] - 20 * size:
            break
        z /= 2
    return z


def _import_nutpie() -> Any:
    """nutpie needs only `arviz_base`, but imports all of ArviZ, and matplotlib with it."""
    if "arviz" in sys.modules or "nutpie" in sys.modules:
        return import_module("nutpie")
    sys.modules["arviz"] = import_module("arviz_base")
    try:
        return import_module("nutpie")
    finally:
        del sys.modules["arviz"]


def _sample_nutpie(
    log_density: LogDensity,
    recorder: _Recorder,
    options: NutsOptions,
    seed: int,
    advance: Callable[[int], None],
    threads: int,
) -> Any:
    nutpie = _import_nutpie()

    def quietly(z: Array) -> tuple[float, Array]:
        # The sampler's threads do not inherit the caller's error state.
        with np.errstate(all="ignore"):
            return log_density(z)

    def for_this_thread() -> LogDensity:
        # Python builds and frees a thread state for each call from one of nutpie's threads, which
        # costs more than a small model's gradient. This extra reference keeps the state alive.
        ctypes.pythonapi.PyGILState_Ensure()
        return quietly

    compiled = nutpie.compiled_pyfunc.from_pyfunc(
        recorder.size,
        for_this_thread,
        recorder.for_chain,
        [np.dtype(np.float64)],
        [(recorder.kept,)],
        ["z"],
        make_initial_point_fn=partial(initial_point, log_density, recorder.size),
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
    from workbench.inference.pymc_engine import MERGED, pymc_settings

    each, done = options.tune + options.draws, [0]

    def report(trace: Any, draw: Any) -> None:
        done[0] += 1
        advance(done[0])

    compiling = {"mode": MERGED}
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
                {"z": initial_point(log_density, size, seed + c)} for c in range(options.chains)
            ],
            random_seed=seed,
            progressbar=False,
            compute_convergence_checks=False,
            callback=report,
            compile_kwargs=compiling,
        )
    if done[0] < each * options.chains:  # PyMC swallows Ctrl-C
        raise KeyboardInterrupt
    return trace
