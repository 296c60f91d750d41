"""A fit as an `xarray.DataTree`. It holds every row under its own label, or no row at all."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import xarray
from xarray.backends import BackendArray
from xarray.core import indexing

from workbench.arrays import Array, random_stream
from workbench.fits.estimates import Draws, Estimate, affordable_draws
from workbench.model.family import ResponseDistribution
from workbench.model.layout import ROW, Layout
from workbench.model.model import Model
from workbench.model.variables import Variable, split_by_variable
from workbench.quiet import quiet
from workbench.reference.density import draw_prior, is_possible, log_prior_terms
from workbench.store.arviz_groups import (
    DRAWS,
    SAMPLES,
    ChainDraws,
    Group,
    as_response,
    coordinates,
    fit_groups,
    parameter_group,
    root_attributes,
)

# In rows × draws, at 8 bytes each.
MOST_CELLS = 200_000_000
_MOST_CELLS_AT_ONCE = 5_000_000  # more are computed only when they are first read
_JACOBIAN = (
    "The log likelihood is that of the response as the formula writes it. For that of the column "
    "itself, pass constant_data.log_jacobian to arviz.loo as log_jacobian."
)

type Quantity = Callable[[Model, ResponseDistribution, np.random.Generator], Array]


def _simulated(model: Model, at: ResponseDistribution, rng: np.random.Generator) -> Array:
    return as_response(model, at.simulate(rng))


def _log_likelihood(model: Model, at: ResponseDistribution, rng: np.random.Generator) -> Array:
    return at.log_probability(model.rows.response, model.rows.censoring) * model.rows.counts


def _mean(model: Model, at: ResponseDistribution, rng: np.random.Generator) -> Array:
    return at.moments()[0]


def _residual_variance(model: Model, at: ResponseDistribution, rng: np.random.Generator) -> Array:
    return at.moments()[1].mean(axis=1)


class _FromRows(BackendArray):
    """A quantity that takes every row, at every draw. It is NaN at the `strays`."""

    def __init__(
        self, model: Model, theta: Array, strays: Array, seed: int, quantity: Quantity
    ) -> None:
        self._model, self._strays, self._seed, self._quantity = model, strays, seed, quantity
        self._theta = theta
        first = self._at(self._theta[0, :1], random_stream(seed, "predictive"))
        self.shape = theta.shape[:2] + first.shape[1:]
        self.dtype = np.dtype(float) if strays.any() else first.dtype

    def _at(self, theta: Array, rng: np.random.Generator) -> Array:
        model = self._model
        with quiet():
            return self._quantity(model, model.predict(model.named(theta), model.rows), rng)

    @cached_property
    def values(self) -> Array:
        values, rng = np.empty(self.shape, self.dtype), random_stream(self._seed, "predictive")
        step = max(_MOST_CELLS_AT_ONCE // self._model.rows.response.size, 1)
        for chain, theta in zip(values, self._theta, strict=True):
            for start in range(0, len(theta), step):
                chain[start : start + step] = self._at(theta[start : start + step], rng)
        if self._strays.any():
            values[self._strays] = np.nan
        return values

    def __getitem__(self, key: Any) -> Array:
        basic = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, basic, self.values.__getitem__)


def _row_groups(
    model: Model, layout: Layout, theta: Array, strays: Array, seed: int
) -> dict[str, Group]:
    is_small = theta[..., 0].size * model.rows.response.size <= _MOST_CELLS_AT_ONCE
    each = layout.response_dims
    # A possible draw takes each stray's place, so that the family's formulas raise nothing.
    theta = np.where(strays[..., None], theta[~strays][0], theta)

    def at_draws(quantity: Quantity, dims: tuple[str, ...]) -> tuple[tuple[str, ...], Any]:
        found = _FromRows(model, theta, strays, seed, quantity)
        return (*SAMPLES, *dims), found.values if is_small else indexing.LazilyIndexedArray(found)

    return {
        "posterior_predictive": {layout.response: at_draws(_simulated, each)},
        "log_likelihood": {layout.response: at_draws(_log_likelihood, (ROW,))},
        # Not in the posterior, where ArviZ would summarise and plot every row.
        "fitted": {
            "mean": at_draws(_mean, each),
            "residual_variance": at_draws(_residual_variance, each[1:]),
        },
    }


def _why_no_rows(model: Model, chains: ChainDraws) -> str | None:
    opening = "The log likelihood, predictive draws and fitted values are left out, because"
    if not model.has_all_rows:
        return (
            f"{opening} this run keeps only a sample of its {model.row_count:,} rows. To get them, "
            "run the spec in Python with `stream: false` under `data`."
        )
    count, length = chains.theta.shape[:2]
    if (most := MOST_CELLS // (count * model.rows.response.size)) >= length:
        return None
    return (
        f"{opening} {model.row_count:,} rows at {count * length:,} draws pass the limit of "
        f"{MOST_CELLS:,} values. To get them, call to_datatree(draws={max(most, 1)})."
    )


def to_datatree(
    model: Model, estimate: Estimate, seed: int, draws: int | None = None
) -> tuple[xarray.DataTree, str | None]:
    """The tree, and a warning if anything is missing from it."""
    layout, chains = Layout(model), ChainDraws.of(model, estimate, seed)
    chains = chains.thinned(draws or chains.theta.shape[1])  # also a copy, for the caller to keep
    groups, attributes = fit_groups(model, layout, chains), root_attributes(model)
    of_groups = {variable.name for term in model.groups for variable in term.variables}
    names = {block.variable: block.name for block in layout.blocks if block.variable in of_groups}
    names |= dict(zip(model.reported_names, layout.reported, strict=True))
    terms = log_prior_terms(model, chains.theta).items()
    groups["log_prior"] = {names.get(name, name): (SAMPLES, values) for name, values in terms}
    if model.is_proper:
        prior = draw_prior(model, affordable_draws(model, 4 * DRAWS), random_stream(seed, "prior"))
        groups["prior"] = parameter_group(model, layout, prior[None])
    if (warning := _why_no_rows(model, chains)) is None:
        theta = chains.theta
        strays = ~is_possible(model, estimate, theta.reshape(-1, theta.shape[-1]))
        groups |= _row_groups(model, layout, theta, strays.reshape(theta.shape[:2]), seed)
        if strays.any():
            warning = (
                f"{strays.sum():,} of the {strays.size:,} draws are outside the parameters' range, "
                "so their predictions and log likelihoods are NaN. Leave out `space: natural`."
            )
        if (jacobian := model.rows.log_jacobian) is not None and jacobian.any():
            groups["constant_data"] = {"log_jacobian": ((ROW,), jacobian.copy())}
            attributes["jacobian"] = _JACOBIAN
    datasets = {
        name: xarray.Dataset(group, coordinates(model, layout, group))
        for name, group in groups.items()
    }
    return xarray.DataTree.from_dict({"/": xarray.Dataset(attrs=attributes), **datasets}), warning


def variables_datatree(
    variables: Sequence[Variable], estimate: Estimate, draws: int | None
) -> xarray.DataTree:
    """For an audit, which has the draws of some variables and knows no rows."""
    assert isinstance(estimate, Draws)
    length = estimate.theta.shape[1]
    kept = np.linspace(0, length - 1, min(draws or length, length)).astype(int)
    parts = zip(variables, split_by_variable(variables, estimate.theta[:, kept]), strict=True)
    samples = dict(zip(SAMPLES, map(np.arange, (len(estimate.theta), len(kept))), strict=True))
    posterior = xarray.Dataset(
        {v.name: ((*SAMPLES, *v.dims), values) for v, values in parts},
        samples | {dim: list(labels) for v in variables for dim, labels in v.dims.items()},
    )
    statistics = {name: (SAMPLES, v[:, kept]) for name, v in estimate.sampler_statistics.items()}
    groups = {"posterior": posterior, "sample_stats": xarray.Dataset(statistics, samples)}
    return xarray.DataTree.from_dict({name: group for name, group in groups.items() if group})
