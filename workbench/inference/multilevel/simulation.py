"""Draws from an approximation whose group effects are Normal given the other parameters."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from workbench.arrays import Array, random_stream
from workbench.fits.estimates import SimulatedDraws, affordable_draws
from workbench.fits.normal import NormalApproximation
from workbench.fits.skewed import SkewedApproximation
from workbench.inference.multilevel.standardisation import Standardisation
from workbench.inference.shrinkage.whitening import ShrinkageWhitening
from workbench.model.model import Model

_CHAINS, _DRAWS = 4, 1024


def simulate(
    model: Model,
    whitening: Standardisation | ShrinkageWhitening,
    common: NormalApproximation | SkewedApproximation,
    seed: int,
    latent: tuple[Array | float, Array | float] = (0.0, 1.0),
) -> SimulatedDraws:
    """`latent` holds the mean and sd of the standardised effects. The draws are stratified."""
    rng, count, total = random_stream(seed, "simulate"), model.common_count, _CHAINS * _DRAWS
    points = common.at(ndtri(qmc.Sobol(count, rng=rng).random(total).clip(1e-12, 1 - 1e-12)))
    x = np.linalg.solve(whitening.root, (rng.permutation(points) - whitening.centre).T).T
    x = x.reshape(_CHAINS, _DRAWS, count)
    stride = -(-total // affordable_draws(model, total)) if model.is_thinned else 1
    kept = x[:, ::stride]
    whole = np.empty((kept[..., 0].size, whitening.size))
    scores = ndtri((np.arange(len(whole)) + 0.5) / len(whole))
    whole[:] = scores[:, None] / scores.std()
    rng.permuted(whole, axis=0, out=whole)
    whole[:, :count] = kept.reshape(-1, count)
    whole[:, count:] *= latent[1]
    whole[:, count:] += latent[0]
    theta = model.space.constrain(whitening.unwhiten(whole)).reshape(*kept.shape[:2], -1)
    if stride == 1:
        return SimulatedDraws(theta)
    return SimulatedDraws(model.space.constrain(whitening.unwhiten(x)), {}, theta, stride)
