"""The PyMC model as one would write it by hand. It defines what every method fits."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from workbench.arrays import Array
from workbench.inference.pymc_engine import INTERPRETED, STABILISING, pymc_settings
from workbench.inference.pymc_engine.build import (
    Hold,
    Tensor,
    add_likelihood,
    add_priors,
    as_constant,
    in_pm_data,
    sorting_log_prior,
)
from workbench.inference.pymc_engine.numpy_backend import as_numpy
from workbench.model.cutpoints import GAPS, cutpoint_names
from workbench.model.layout import BARTLETT_DIAGONAL, ROW, Layout, VariableBlock
from workbench.model.model import Model
from workbench.priors.prior import NormalInverseWishart

# Past this many slopes, the exported model names them as vectors too.
_FEW_SLOPES = 12

PymcModel = pm.Model


def _declare(block: VariableBlock, distribution: str, arguments: dict[str, Tensor]) -> Tensor:
    return getattr(pm, distribution)(block.name, **arguments, dims=tuple(block.dims) or None)


def _build(model: Model, layout: Layout, rows: Array | None, hold: Hold) -> pm.Model:
    # Without `model=None` it would nest inside any model that the caller has open.
    with pm.Model(coords=layout.coords, model=None) as built:
        built.add_coord(ROW, rows, length=len(model.rows))
        values = add_priors(model, layout, _declare)
        if model.has_variance_prior:
            pm.Deterministic("sigma", values["sigma"])
        for variable in model.variables:
            if variable.is_covariance:
                pm.Deterministic(variable.name, values[variable.name], dims=tuple(variable.dims))
        if model.gaps:
            pm.Potential(layout.fresh("sorted_cutpoints"), sorting_log_prior(model, values))
            cutpoints = pt.cumsum(
                pt.concatenate([-values[model.variables[0].name][:1], values[GAPS]])
            )
            for k, name in enumerate(cutpoint_names(len(model.gaps.parameters) + 1)):
                pm.Deterministic(name, cutpoints[k])
        add_likelihood(model, layout, values, hold)
    return built


def to_pymc(model: Model) -> pm.Model:
    """With copies of the rows in `pm.Data`, under the labels that `to_datatree` gives them."""
    with pymc_settings(), _build(model, Layout(model), model.rows.ids, in_pm_data) as built:
        _add_vectors(model, built)
    return built


def _add_vectors(model: Model, built: pm.Model) -> None:
    layout = Layout(model, _FEW_SLOPES)
    for block in layout.blocks:
        if block.name not in built.named_vars:
            built.add_coords(block.dims)
            scalars = [built[layout.scalar_name(j)] for j in block.positions]
            pm.Deterministic(block.name, pt.stack(scalars), dims=tuple(block.dims))


def plain_log_density(model: Model, points: Array) -> Array:
    """At each unconstrained point, with PyMC's own transforms and their Jacobian."""
    layout = Layout(model, _FEW_SLOPES)  # the same density, and quicker to build
    with pymc_settings():
        built = _build(model, layout, None, as_constant)
        logp = _evaluator(built)
    if isinstance(prior := model.variables[0].joint_prior, NormalInverseWishart):
        return np.array([_by_bartlett(model, layout, prior, logp, u) for u in points])
    inputs = {built.rvs_to_values[built[block.name]].name: block for block in layout.blocks}
    return np.array([logp({name: block.of(u) for name, block in inputs.items()}) for u in points])


def _evaluator(built: pm.Model) -> Any:
    """PyTensor's interpreter takes some functions a row at a time, so it is the last resort."""
    lengths = {n: pt.constant(n.get_value()) for n in built.dim_lengths.values()}
    total, inputs = graph_replace(built.logp(), lengths, strict=False), built.value_vars
    rewrites = STABILISING.including("local_check_parameter_to_ninf_switch")
    if (function := as_numpy(inputs, [total], rewrites)) is None:
        return built.compile_fn(total, mode=INTERPRETED)
    return lambda point: function(*(np.asarray(point[each.name], float) for each in inputs))[0]


def _by_bartlett(
    model: Model, layout: Layout, prior: NormalInverseWishart, logp: Any, u: Array
) -> float:
    """PyMC's coordinates are not `u`, so its density is carried over by two Jacobians."""
    d, theta = len(prior.mu), model.space.constrain(u)
    point = layout.values(theta)
    log_squares = point[f"{BARTLETT_DIAGONAL}_log__"] = np.log(point.pop(BARTLETT_DIAGONAL))
    log_psi_root = np.log(np.diag(np.linalg.cholesky(prior.psi)))
    log_root = log_psi_root - log_squares / 2
    to_covariance = (np.arange(d) + 2) @ log_squares / 2
    to_covariance += (d + 1) * (2 * log_root.sum() - log_psi_root.sum())
    return float(logp(point) + model.space.log_jacobian(u) - to_covariance)
