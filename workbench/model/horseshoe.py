"""The variables of a regularised horseshoe, and its defaults (Piironen and Vehtari, 2017)."""

import math
from collections.abc import Sequence

import numpy as np

from workbench.arrays import Array
from workbench.errors import WorkbenchError
from workbench.model.family import DEFAULT_WIDTH
from workbench.model.model import Model
from workbench.model.variables import Parameter, Variable
from workbench.priors.prior import Horseshoe, HorseshoePrior, Prior

GLOBAL, SLAB, LOCAL = "horseshoe_scale", "horseshoe_slab", "horseshoe_local"
_UNEVEN = 10.0  # the ratio of two columns' sds beyond which one scale cannot suit both


def coefficient_prior(index: int) -> HorseshoePrior:
    parents = {"global": GLOBAL, "slab": SLAB, "local": LOCAL}
    return HorseshoePrior("Normal", {"mu": 0.0, "sigma": 1.0}, parents, index)


def local_scales(names: Sequence[str]) -> Variable:
    each = Prior("HalfCauchy", {"beta": 1.0})
    local = tuple(Parameter(f"{LOCAL}[{name}]", each) for name in names)
    return Variable(LOCAL, local, "latent", {"horseshoe_coefficient": tuple(names)})


def horseshoe_variables(
    written: Horseshoe, names: Sequence[str], sds: Array, spread: float, rows: float, place: str
) -> tuple[Variable, ...]:
    """`sds` are the columns', and `spread` is the response's on the link's scale."""
    count, sds = len(names), sds[sds > 0] if sds.any() else np.ones(1)
    nonzero = written.nonzero or min(math.sqrt(count), count / 2)
    if nonzero >= count:
        raise WorkbenchError(
            f"{place}: nonzero is {nonzero:g}, but the horseshoe covers only {count} "
            f"coefficients. Give a number below {count}."
        )
    error = spread / math.sqrt(rows) / math.exp(np.log(sds).mean())
    scale = written.global_scale or nonzero / (count - nonzero) * error
    slab, shape = written.slab_scale or DEFAULT_WIDTH * spread / np.median(sds), written.slab_df / 2
    on_scale = Parameter(GLOBAL, Prior("HalfCauchy", {"beta": scale}), not written.global_scale)
    on_slab = Prior("InverseGamma", {"alpha": shape, "beta": float(shape * slab**2)})
    return (
        Variable.scalar(on_scale, "hyperparameter"),
        local_scales(names),
        Variable.scalar(Parameter(SLAB, on_slab, not written.slab_scale), "latent"),
    )


def with_finite_variance(model: Model) -> set[str]:
    """The coefficients that the slab gives one, however far their tails reach from the spike."""
    slab = next((p.prior for p in model.parameters if p.name == SLAB), None)
    if slab is None or slab.tail_index <= 1:
        return set()
    return {p.name for p in model.parameters if isinstance(p.prior, HorseshoePrior)}


def uneven_columns(names: Sequence[str], sds: Array) -> list[str]:
    """A warning, if the columns that share a learned scale are in very different units."""
    varying = np.flatnonzero(sds > 0).tolist()
    if not varying:
        return []
    low, high = min(varying, key=sds.__getitem__), max(varying, key=sds.__getitem__)
    if sds[high] < _UNEVEN * sds[low]:
        return []
    return [
        f"{names[low]} and {names[high]} are shrunk on one scale, but their sds are "
        f"{sds[low]:.3g} and {sds[high]:.3g}, so their units decide which is shrunk more. "
        "Put each predictor in scale()."
    ]
