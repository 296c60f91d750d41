"""A fit's draws as netCDF that ArviZ opens, written without the cost of importing xarray."""

import io

import h5netcdf
import numpy as np

from workbench.fits.datatree import coordinates_of, groups_of
from workbench.fits.estimates import Estimate
from workbench.model.model import Model


def netcdf_bytes(model: Model, estimate: Estimate, seed: int) -> bytes:
    groups, attributes = groups_of(model, estimate, seed)
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        file.attrs.update(attributes)
        for group_name, variables in groups.items():
            group = file.create_group(group_name)
            for dimension, values in coordinates_of(variables).items():
                group.dimensions[dimension] = len(values)
                group.create_variable(dimension, (dimension,), data=values)
            for name, (dimensions, values) in variables.items():
                is_flag = values.dtype == bool
                stored = values.astype(np.int8) if is_flag else values
                variable = group.create_variable(name, dimensions, data=stored)
                if is_flag:
                    variable.attrs["dtype"] = "bool"  # xarray's convention
    return buffer.getvalue()
