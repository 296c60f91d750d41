"""A fit laid out in ArviZ's groups, as plain arrays."""

from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.fits.estimates import Draws, Estimate, Point, affordable_draws
from workbench.model.layout import RESPONSE, ROW, Layout
from workbench.model.model import Model

SAMPLES = ("chain", "draw")
DRAWS = 1000
_CHAINS = 4  # for a fit that is a distribution

type Group = dict[str, tuple[tuple[str, ...], Array]]  # variable: (dimensions, values)


@dataclass(frozen=True)
class ChainDraws:
    theta: Array  # (chain, draw, parameter)
    statistics: dict[str, Array]

    @classmethod
    def of(cls, model: Model, estimate: Estimate, seed: int, most: int = DRAWS) -> "ChainDraws":
        """`most` limits the draws that are made, in each chain, of a fit that has none."""
        if isinstance(estimate, Draws):
            kept = {k: v[:, :: estimate.stride] for k, v in estimate.sampler_statistics.items()}
            return cls(estimate.whole, kept)
        if isinstance(estimate, Point):
            return cls(estimate.theta[None, None], {})
        each = affordable_draws(model, _CHAINS * min(DRAWS, most)) // _CHAINS
        theta = estimate.draw(model, _CHAINS * each, random_stream(seed, "draws"))
        return cls(theta.reshape(_CHAINS, each, -1), {})

    def thinned(self, most: int) -> "ChainDraws":
        """At most this many evenly spaced draws of each chain."""
        length = self.theta.shape[1]
        kept = np.arange(min(most, length)) * length // min(most, length)
        return ChainDraws(self.theta[:, kept], {k: v[:, kept] for k, v in self.statistics.items()})


def parameter_group(model: Model, layout: Layout, theta: Array) -> Group:
    """Each reported parameter, the group effects, and then any other variable of the PyMC model.

    PyMC would silently draw a variable that it did not find here from its prior.
    """
    reported = model.reported(theta)
    group: Group = {name: (SAMPLES, reported[..., j]) for j, name in enumerate(layout.reported)}
    for term, (name, dims) in zip(model.groups, layout.effects, strict=True):
        group[name] = ((*SAMPLES, *dims), term.effects(model.named(theta)))
    values = layout.values(theta)
    return group | {b.name: ((*SAMPLES, *b.dims), values[b.name]) for b in layout.blocks}


def as_response(model: Model, values: Array) -> Array:
    return values.astype(np.int64 if model.family.discrete else float)


def fit_groups(model: Model, layout: Layout, chains: ChainDraws) -> dict[str, Group]:
    """The draws and, unless only a sample of the rows is at hand, the observations."""
    groups = {"posterior": parameter_group(model, layout, chains.theta)}
    if chains.statistics:
        groups["sample_stats"] = {k: (SAMPLES, v) for k, v in chains.statistics.items()}
    if model.has_all_rows:
        observed = as_response(model, model.rows.response)
        groups["observed_data"] = {layout.response: (layout.response_dims, observed)}
    return groups


def coordinates(model: Model, layout: Layout, group: Group) -> dict[str, Array]:
    labels = layout.coords | {ROW: model.rows.ids, RESPONSE: model.encoding.responses}
    return {
        dimension: np.array(labels[dimension]) if dimension in labels else np.arange(size)
        for dimensions, values in group.values()
        for dimension, size in zip(dimensions, values.shape, strict=True)
    }


def root_attributes(model: Model) -> dict[str, str]:
    return {"rows": "all" if model.has_all_rows else "none"}
