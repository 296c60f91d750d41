"""Checks for draws from elsewhere, which can be wrong in ways that their marginal ranks hide."""

from dataclasses import replace

import numpy as np

from workbench.arrays import Array
from workbench.checks import approximation, sampler
from workbench.checks.standard import Standard
from workbench.fits.marginals import Marginal, Sampled
from workbench.verdicts import Check

_NORMAL_RANGE = 4.88  # from the 0.05% to the 99.95% point, in interquartile ranges
_NO_SPREAD = 1e-10  # of a direction that a constraint fixes, as in a simplex


def moments(
    own: dict[str, Marginal], own_size: float, standard: Standard, interval: float
) -> tuple[Check, ...]:
    """A few wild draws ruin a mean and an sd. Heavy tails make both noisy, and get more room."""
    sizes = {}
    for name, size in standard.effective_sizes.items():
        low, first, third, high = standard.marginals[name].quantile(
            np.array([5e-4, 0.25, 0.75, 0.9995])
        )
        sizes[name] = (
            min(size, own_size) / max((high - low) / (third - first) / _NORMAL_RANGE, 1) ** 4
        )
    return approximation.accuracy(own, replace(standard, effective_sizes=sizes), interval)[:2]


def dependence(values: Array, reference: Array, standard: Standard, interval: float) -> Check:
    """Agreement along the reference's narrowest and widest axes, and in distance from its centre.

    Both sets of draws have the shape (chain, draw, parameter). Half of the reference sets the axes,
    and the other half is compared.
    """
    fitting, held_out = (half.reshape(-1, half.shape[-1]) for half in np.array_split(reference, 2))
    centre, sds = fitting.mean(axis=0), fitting.std(axis=0)
    variances, axes = np.linalg.eigh(np.corrcoef(fitting, rowvar=False))
    axes = (axes / np.sqrt(np.abs(variances)))[:, variances > _NO_SPREAD]

    def summaries(draws: Array) -> Array:
        z = (draws - centre) / sds @ axes
        return np.stack([z[..., 0], z[..., -1], np.linalg.norm(z, axis=-1)], axis=-1)

    names = [
        f"the parameters' {each}"
        for each in ("narrowest axis", "widest axis", "distance from their centre")
    ]
    marginals: dict[str, Marginal] = dict(
        zip(names, map(Sampled, summaries(held_out).T), strict=True)
    )
    sizes = dict.fromkeys(names, min(standard.effective_sizes.values()) / 2)
    jointly = replace(standard, marginals=marginals, effective_sizes=sizes)
    check = sampler.agreement(names, summaries(values), jointly, interval)
    if check.verdict == "pass":
        check = replace(check, message=f"The parameters vary together as in {standard.title}.")
    return replace(check, name="joint_agreement")
