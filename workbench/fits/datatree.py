"""A fit laid out in ArviZ's groups."""

from typing import TYPE_CHECKING

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.fits.estimates import Draws, Estimate, Point
from workbench.model.model import Model
from workbench.model.names import variable_names

if TYPE_CHECKING:
    import xarray

type Group = dict[str, tuple[tuple[str, ...], Array]]  # variable: (dimensions, values)

_CHAINS, _DRAWS = 4, 1000  # for a fit that is a distribution
_MOST_CELLS = 20_000_000  # rows × draws
_SAMPLES = ("chain", "draw")


def draws_of(model: Model, estimate: Estimate, seed: int) -> Array:
    """Theta with shape (chain, draw, parameter)."""
    if isinstance(estimate, Draws):
        return estimate.theta
    if isinstance(estimate, Point):
        return estimate.theta[None, None]
    theta = estimate.draw(model, _CHAINS * _DRAWS, random_stream(seed, "draws"))
    return theta.reshape(_CHAINS, _DRAWS, -1)


def groups_of(
    model: Model, estimate: Estimate, seed: int, *, predictive: bool = False
) -> tuple[dict[str, Group], dict[str, str]]:
    """The groups, and attributes for the root. Large data are cut to a seeded sample of rows."""
    theta = draws_of(model, estimate, seed)
    names, response = variable_names(model)
    values = model.reported(theta)
    groups: dict[str, Group] = {
        "posterior": {name: (_SAMPLES, values[..., j]) for j, name in enumerate(names)}
    }
    if isinstance(estimate, Draws) and estimate.sampler_statistics:
        groups["sample_stats"] = {k: (_SAMPLES, v) for k, v in estimate.sampler_statistics.items()}

    cells_in_a_row = theta.shape[0] * max(theta.shape[1], _DRAWS) * model.rows.response[0].size
    rows = model.rows.sample(max(_MOST_CELLS // cells_in_a_row, 1), random_stream(seed, "rows"))
    per_row = ("row", "response")[: rows.response.ndim]
    groups["observed_data"] = {response: (per_row, rows.response)}
    if predictive:
        simulated = model.predict(model.named(theta), rows).simulate(
            random_stream(seed, "predictive")
        )
        groups["posterior_predictive"] = {response: ((*_SAMPLES, *per_row), simulated)}
        groups["log_likelihood"] = {
            response: ((*_SAMPLES, "row"), model.log_likelihood(theta, rows))
        }
    sampled = f"a seeded sample of {len(rows)} of the {model.row_count} rows"
    return groups, {"rows": "all" if len(rows) == model.row_count else sampled}


def coordinates_of(group: Group) -> dict[str, Array]:
    return {
        dimension: np.arange(size)
        for dimensions, values in group.values()
        for dimension, size in zip(dimensions, values.shape, strict=True)
    }


def to_datatree(
    model: Model, estimate: Estimate, seed: int, *, predictive: bool = False
) -> "xarray.DataTree":
    import xarray

    groups, attributes = groups_of(model, estimate, seed, predictive=predictive)
    datasets = {
        name: xarray.Dataset(group, coordinates_of(group)).copy(deep=True)
        for name, group in groups.items()
    }
    return xarray.DataTree.from_dict({"/": xarray.Dataset(attrs=attributes), **datasets})
