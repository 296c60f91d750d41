"""Runs a sampler's chains until their draws are enough, and keeps as many as memory allows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.fits.estimates import Draws, affordable_draws
from workbench.model.model import Model

_ENOUGH_DRAWS, _ENOUGH_R_HAT = 1000, 1.008
_FAIR_TRIAL, _TOO_FEW_DRAWS = 0.125, 250
_GROWTH = 1.4  # of the number of sweeps, between one look at the draws and the next


@dataclass(frozen=True)
class ChainPlan:
    """A small model's sweep costs hardly more for many chains, so each is made of `copies`."""

    chains: int
    draws: int  # of each chain. With `sweeps`, the most that are kept.
    copies: int = 1
    sweeps: tuple[int, int] | None = None  # the least and the most, if it may stop when it likes


def run_chains(model: Model, sweep: Callable[[], Array], plan: ChainPlan) -> Draws:
    """`sweep` gives theta for every copy of the first chain, then of the second, and so on."""
    length = math.ceil(plan.draws / plan.copies)
    look, most = plan.sweeps or (length, length)
    count = plan.chains * plan.copies
    room = max(affordable_draws(model, count * length) // count, 2)
    if plan.sweeps and not model.is_thinned:
        length = room

    def joined(kept: list[Array]) -> Array:
        return np.stack(kept, axis=1).reshape(plan.chains, -1, kept[0].shape[-1])

    common, whole, every, stride = list[Array](), list[Array](), 1, 1
    for done in range(most):
        if done == look:
            values = model.reported(joined(common))
            if _are_enough(values) or _are_hopeless(values, done / most):
                break
            look = math.ceil(look * _GROWTH)
        theta = sweep()
        if done % every == 0:
            common.append(theta[:, : model.common_count].copy())
        if done % stride == 0:
            whole.append(theta.copy())
        if len(common) > length:
            common, every = common[::2], 2 * every
        if stride < every or (model.is_thinned and len(whole) > room):
            whole, stride = whole[::2], 2 * stride
    if (stride := stride // every) == 1:
        return Draws(joined(whole)[:, : plan.draws])
    if plan.copies > 1:  # so that the stride holds across the joins
        common, whole = common[: (len(whole) - 1) * stride], whole[:-1]
    return Draws(joined(common), {}, joined(whole), stride)


def _are_hopeless(values: Array, share: float) -> bool:
    """Whether all the work allowed, of which this `share` is spent, would still give too few."""
    from arviz_stats.base import array_stats

    if share < _FAIR_TRIAL:
        return False
    sizes = (array_stats.ess(own / own.std()) for own in np.moveaxis(values, -1, 0))
    return any(size < _TOO_FEW_DRAWS * share for size in sizes)


def _are_enough(values: Array) -> bool:
    from arviz_stats.base import array_stats

    values = np.moveaxis(values, -1, 0)
    values = (values - values[:, :1, :1]) / values.std(axis=(1, 2), keepdims=True)
    # The scales come last and mix the slowest, so a look that fails is soon over.
    return all(
        array_stats.ess(own) >= _ENOUGH_DRAWS
        and array_stats.ess(own, method="tail", prob=(0.05, 0.95)) >= _ENOUGH_DRAWS / 1.5
        and (len(own) == 1 or array_stats.rhat(own) <= _ENOUGH_R_HAT)
        for own in values[::-1]
    )
