"""Names that PyMC, xarray and netCDF accept, as close to the user's own as they can be."""

import re
from collections.abc import Iterable

from workbench.model.model import Model

_DIMENSIONS = ("chain", "draw", "row", "response", "sample")


def _acceptable(name: str) -> str:
    # netCDF reads `/` as a path, PyMC `::` as a nested model and a final `__` as a transform.
    name = re.sub(r"[\x00-\x1f\x7f]", " ", name).replace("/", "∕").replace("::", "∶∶").strip()
    return f"{name}'" if name.endswith("__") or name in ("", ".") else name


def _distinct(names: Iterable[str]) -> list[str]:
    taken = dict.fromkeys(_DIMENSIONS)
    for name in map(_acceptable, names):
        while name in taken:
            name += "'"
        taken[name] = None
    return list(taken)[len(_DIMENSIONS) :]


def variable_names(model: Model) -> tuple[list[str], str]:
    """The variables for `model.reported_names`, and the one for the response."""
    *parameters, response = _distinct([*model.reported_names, ", ".join(model.encoding.responses)])
    return parameters, response
