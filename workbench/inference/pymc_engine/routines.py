"""`pm.find_MAP`, `pm.fit` and `pm.sample` on the reparameterised model. All return values of `z`.

Each would turn Ctrl-C into an answer that looks complete, so each is checked for that.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.inference.density import Density
from workbench.inference.preconditioner import Preconditioner
from workbench.inference.pymc_engine import INTERPRETED, pymc_settings
from workbench.inference.pymc_engine.reparameterised import reparameterise
from workbench.spec.methods import NutsOptions

_MOST_MAP_STEPS = 500
_WORTH_COMPILING = 500_000  # multiplications in one evaluation, for the few that a search takes
_LEARNING_RATE = 0.1  # of a Newton step
_LARGEST_GRADIENT = 10.0  # in sds; keeps one wild draw from throwing the fit away
_BURN_IN = 0.25  # the share of the steps that is left out of the average
_UNIT_SCALE = float(np.log(np.expm1(1.0)))  # PyMC holds each scale as the inverse of a softplus


def find_map(density: Density, preconditioner: Preconditioner) -> Array:
    """By L-BFGS-B, from z = 0."""
    with pymc_settings():
        model = reparameterise(density.model, density.target, preconditioner)
        with model:
            found = pm.find_MAP(
                "L-BFGS-B",
                jitter=False,
                return_inferencedata=True,
                progressbar=False,
                random_seed=0,
                compile_kwargs={"mode": INTERPRETED} if density.cost < _WORTH_COMPILING else None,
                maxiter=_MOST_MAP_STEPS,
            )
    if "KeyboardInterrupt" in str(found["optimizer_result"]["message"].item()):
        raise KeyboardInterrupt
    return found["posterior"][model.free_RVs[0].name].to_numpy().ravel()


@dataclass(frozen=True)
class VariationalFit:
    mean: Array
    factor: Array  # lower triangular, of the covariance
    elbo: Array  # at each step, up to the preconditioner's constant


def fit_advi(
    density: Density,
    preconditioner: Preconditioner,
    root: Array,
    *,
    full_rank: bool,
    steps: int,
    draws: int,
    seed: int,
) -> VariationalFit:
    """From a standard Normal in z. `root` is that of the posterior's rough covariance in z.

    PyMC's default optimiser stalls along ridges and never settles. This one takes steps scaled by
    the curvature, and averages them (Polyak and Juditsky, 1992). Each step is `draws` short ones
    of one draw each, because PyMC is slow to compile a loop over draws.
    """

    shared_root = pytensor.shared(root)

    def bounded(gradient: Any) -> Any:
        finite = pt.where(pt.isnan(gradient), 0, gradient / draws)
        return pt.clip(finite, -_LARGEST_GRADIENT, _LARGEST_GRADIENT)

    def descend(gradients: list[Any], parameters: list[Any]) -> dict[Any, Any]:
        updates = {}
        for parameter, gradient in zip(parameters, gradients, strict=True):
            if parameter.name == "mu":
                step = shared_root @ bounded(shared_root.T @ gradient)
            else:
                step = bounded(gradient)
            updates[parameter] = parameter - _LEARNING_RATE * step
        return updates

    size, totals = preconditioner.size, dict[str, Array]()
    first = int(_BURN_IN * steps)

    def average(approximation: Any, losses: Array, step: int) -> None:
        if step % draws or step <= first * draws:
            return
        for parameter in approximation.params:
            share = parameter.get_value() / (steps - first)
            totals[parameter.name] = totals.get(parameter.name, 0) + share

    with pymc_settings(), reparameterise(density.model, density.target, preconditioner):
        inference = (pm.FullRankADVI if full_rank else pm.ADVI)(random_seed=seed)
        start = _UNIT_SCALE * (np.eye(size)[np.tril_indices(size)] if full_rank else np.ones(size))
        scales = inference.approx.groups[0].params_dict["L_tril" if full_rank else "rho"]
        scales.set_value(start)
        fitted = pm.fit(
            steps * draws,
            inference,
            obj_optimizer=descend,
            callbacks=[average],
            progressbar=False,
        )
    if len(fitted.hist) < steps * draws:
        raise KeyboardInterrupt
    factor = np.zeros((size, size))
    factor[np.tril_indices(size) if full_rank else np.diag_indices(size)] = totals[scales.name]
    np.fill_diagonal(factor, np.logaddexp(0, np.diag(factor)))
    return VariationalFit(totals["mu"], factor, -fitted.hist.reshape(steps, draws).mean(axis=1))


def sample(
    density: Density, preconditioner: Preconditioner, options: NutsOptions, seed: int, cores: int
) -> tuple[Array, Any]:
    """The draws, with shape (chain, draw, z), and the sampler's statistics."""
    with pymc_settings():
        model = reparameterise(density.model, density.target, preconditioner)
        try:
            with model:
                trace = pm.sample(
                    draws=options.draws,
                    tune=options.tune,
                    chains=options.chains,
                    cores=cores if options.sampler == "nutpie" else 1,
                    nuts_sampler=options.sampler,
                    nuts={
                        "target_accept": options.target_accept,
                        "max_treedepth": options.max_treedepth,
                    },
                    random_seed=seed,
                    progressbar=False,
                    compute_convergence_checks=False,
                )
        except RuntimeError as error:
            raise NoAnswerError(f"The sampler could not run: {error}") from error
    z = trace["posterior"][model.free_RVs[0].name].to_numpy()
    if z.shape[:2] != (options.chains, options.draws) or np.isnan(z).any():
        raise KeyboardInterrupt
    return z, trace["sample_stats"]
