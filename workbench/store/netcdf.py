"""A fit's draws as netCDF that ArviZ opens, written without the cost of importing xarray."""

import io

import h5netcdf
import h5py
import numpy as np

from workbench.fits.estimates import Estimate
from workbench.model.layout import Layout
from workbench.model.model import Model
from workbench.store.arviz_groups import ChainDraws, coordinates, fit_groups, root_attributes

_MOST_LATENT_VALUES, _LEAST_DRAWS = 1_000_000, 20  # past the first, a file keeps fewer draws


def netcdf_bytes(model: Model, estimate: Estimate, seed: int) -> bytes:
    layout, chains = Layout(model), ChainDraws.of(model, estimate, seed)
    if latents := len(model.names) - model.common_count:
        most = max(_MOST_LATENT_VALUES // latents, _LEAST_DRAWS)
        chains = chains.thinned(-(-most // len(chains.theta)))
    groups = fit_groups(model, layout, chains)
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        file.attrs.update(root_attributes(model))
        for group_name, variables in groups.items():
            group = file.create_group(group_name)
            for dimension, values in coordinates(model, layout, variables).items():
                group.dimensions[dimension] = len(values)
                is_text = values.dtype.kind == "U"
                labels = values.astype(h5py.string_dtype()) if is_text else values
                group.create_variable(dimension, (dimension,), labels.dtype, labels)
            for name, (dimensions, values) in variables.items():
                is_flag = values.dtype == bool
                stored = values.astype(np.int8) if is_flag else values
                variable = group.create_variable(name, dimensions, data=stored)
                if is_flag:
                    variable.attrs["dtype"] = "bool"  # xarray's convention
    return buffer.getvalue()
