"""A fit's draws as netCDF that ArviZ opens, written without the cost of importing xarray."""

import io

import h5netcdf
import h5py
import numpy as np

from workbench.fits.estimates import Estimate
from workbench.model.layout import Layout
from workbench.model.model import Model
from workbench.store.arviz_groups import ChainDraws, coordinates, fit_groups, root_attributes


def netcdf_bytes(model: Model, estimate: Estimate, seed: int) -> bytes:
    layout = Layout(model)
    groups = fit_groups(model, layout, ChainDraws.of(model, estimate, seed))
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
