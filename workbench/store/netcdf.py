"""A fit's draws as netCDF that ArviZ opens, written without the cost of importing xarray."""

import io
from typing import Any

import h5netcdf
import h5py
import numpy as np

from workbench.fits.estimates import Estimate
from workbench.model.layout import Layout
from workbench.model.model import Model
from workbench.store.arviz_groups import ChainDraws, Group, coordinates, fit_groups, root_attributes

_MOST_LATENT_VALUES, _LEAST_DRAWS = 1_000_000, 20  # past the first, a file keeps fewer draws
_MOST_MADE_VALUES, _LEAST_MADE = 600_000, 100  # in each chain, for a fit that is no sampler


def netcdf_bytes(model: Model, estimate: Estimate, seed: int) -> bytes:
    made = max(_MOST_MADE_VALUES // len(model.names), _LEAST_MADE)
    layout, chains = Layout(model), ChainDraws.of(model, estimate, seed, made)
    if latents := len(model.names) - model.common_count:
        most = max(_MOST_LATENT_VALUES // latents, _LEAST_DRAWS)
        chains = chains.thinned(-(-most // len(chains.theta)))
    groups = fit_groups(model, layout, chains)
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", track_order=True) as plain, h5netcdf.File(plain, "w") as file:
        file.attrs.update(root_attributes(model))
        for group_name, variables in groups.items():
            group = file.create_group(group_name)
            for dimension, values in coordinates(model, layout, variables).items():
                group.dimensions[dimension] = len(values)
                is_text = values.dtype.kind == "U"
                labels = values.astype(h5py.string_dtype()) if is_text else values
                group.create_variable(dimension, (dimension,), labels.dtype, labels)
            _write(variables, group, plain[group_name])
    return buffer.getvalue()


def _write(variables: Group, group: h5netcdf.Group, plain: h5py.Group) -> None:
    """Variables of one shape copy the first one's attributes, which name its dimensions.

    h5netcdf would also list each under its dimensions, at a cost that grows as their square.
    """
    attributes: dict[tuple[str, ...], list[tuple[str, Any, Any]]] = {}
    for name, (dimensions, values) in variables.items():
        stored = values.astype(np.int8) if values.dtype == bool else values
        if dimensions in attributes:
            dataset = plain.create_dataset(name, data=stored)
            for key, value, kind in attributes[dimensions]:
                dataset.attrs.create(key, value, dtype=kind)
        else:
            group.create_variable(name, dimensions, data=stored)
            own = plain[name].attrs
            attributes[dimensions] = [(key, own[key], own.get_id(key).dtype) for key in own]
        if values.dtype == bool:
            plain[name].attrs["dtype"] = "bool"  # xarray's convention
