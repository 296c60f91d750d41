"""Add a model's priors, predictors and observations to the current PyMC model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from workbench.data.grouping import MEAN
from workbench.model.cutpoints import GAPS, cutpoint_prior, log_orders
from workbench.model.layout import BARTLETT_BELOW, BARTLETT_DIAGONAL, ROW, Layout, VariableBlock
from workbench.model.links import IDENTITY
from workbench.model.model import Model
from workbench.model.terms import Predictor
from workbench.model.variables import Variable
from workbench.priors.prior import CoefficientPrior, HorseshoePrior, NormalInverseWishart

type Tensor = Any
# Gives the tensor for a block, from the name and the arguments of its PyMC distribution.
type Declare = Callable[[VariableBlock, str, dict[str, Tensor]], Tensor]
# Gives the tensor for some data, from its name, values and dims.
type Hold = Callable[[str, np.ndarray, tuple[str, ...]], Tensor]


def in_pm_data(name: str, values: np.ndarray, dims: tuple[str, ...]) -> Tensor:
    return pm.Data(name, values, dims=dims)


def as_constant(name: str, values: np.ndarray, dims: tuple[str, ...]) -> Tensor:
    return pt.as_tensor(values)


def add_priors(model: Model, layout: Layout, declare: Declare) -> dict[str, Tensor]:
    """Every variable's tensor by name, with the known values and a derived sigma."""
    values = {name: pt.as_tensor(value, dtype="float64") for name, value in model.known.items()}
    if isinstance(joint := model.variables[0].joint_prior, NormalInverseWishart):
        return _bartlett(joint, {block.name: block for block in layout.blocks}, declare)
    for variable in model.parents_first:
        blocks = [block for block in layout.blocks if block.variable == variable.name]
        values[variable.name] = _add_variable(model, variable, blocks, values, declare)
        if variable.name == "sigma2":
            values["sigma"] = pt.sqrt(values["sigma2"])
    return values


def _add_variable(
    model: Model,
    variable: Variable,
    blocks: list[VariableBlock],
    values: dict[str, Tensor],
    declare: Declare,
) -> Tensor:
    if isinstance(joint := variable.joint_prior, CoefficientPrior):
        if variable.parameters[0].is_default:
            return _conditional_normals(joint, blocks, declare)
        # The Cholesky factor of the covariance, by rotating the inverse of the root.
        upper = np.linalg.qr(np.linalg.inv(joint.root).T, mode="r")
        scale = values["sigma"] ** joint.noise_power if joint.noise_power else 1.0
        chol = scale * pt.as_tensor(upper.T * np.sign(np.diag(upper)))
        return declare(blocks[0], "MvNormal", {"mu": joint.mean, "chol": chol})

    def add(block: VariableBlock, shift: Tensor = None) -> Tensor:
        distribution, arguments = _prior_of(model, block, values)
        if shift is not None:
            arguments["mu"] -= shift
        return declare(block, distribution, arguments)

    if variable.centre is None:
        if not variable.dims:
            return add(blocks[0])
        joined = _joined(blocks, [add(block) for block in blocks])
        return joined if joined.ndim == len(variable.dims) else joined.reshape(variable.shape)
    # The default intercept's prior is on the prediction at the means: Intercept + centre @ slopes.
    slopes = _joined(blocks[1:], [add(block) for block in blocks[1:]])
    return pt.concatenate([add(blocks[0], pt.dot(variable.centre[1:], slopes))[None], slopes])


def _conditional_normals(
    joint: CoefficientPrior, blocks: list[VariableBlock], declare: Declare
) -> Tensor:
    """Each coefficient given the later ones. `MvNormal` loses every digit on a year's square."""
    sds = 1 / np.diag(joint.root)
    slopes = np.triu(joint.root * sds[:, None], 1)

    def means(values: Tensor, which: int | slice) -> Tensor:
        return joint.mean[which] - pt.dot(slopes[which], values - joint.mean)

    if blocks[0].dims:
        functions = {
            "logp": lambda x: pm.logp(pm.Normal.dist(means(x, slice(None)), sds), x),
            "random": lambda rng, size: (
                joint.mean + np.linalg.solve(joint.root, rng.standard_normal(size).T).T
            ),
        }
        return declare(blocks[0], "CustomDist", functions | {"shape": sds.shape})
    values = pt.as_tensor(joint.mean)
    for j, block in reversed(list(enumerate(blocks))):
        values = values[j].set(declare(block, "Normal", {"mu": means(values, j), "sigma": sds[j]}))
    return values


def _joined(blocks: list[VariableBlock], tensors: list[Tensor]) -> Tensor:
    """One vector in the order of theta, or the tensor of a lone array."""
    if not any(block.dims for block in blocks):
        return pt.stack(tensors)
    if len(blocks) == 1:
        return tensors[0]
    joined = pt.concatenate([pt.atleast_1d(tensor) for tensor in tensors])
    order = np.argsort(np.concatenate([block.positions for block in blocks]))
    return joined if np.all(np.diff(order) > 0) else joined[order]


def _prior_of(
    model: Model, block: VariableBlock, values: dict[str, Tensor]
) -> tuple[str, dict[str, Any]]:
    """The distribution that a block's parameters share, and each one's arguments to it."""
    priors = [prior for j in block.positions if (prior := model.parameters[j].prior)]
    if isinstance(first := priors[0], HorseshoePrior):
        indices = [prior.index for prior in priors if isinstance(prior, HorseshoePrior)]
        return "Normal", replace(first, index=np.reshape(indices, block.shape)).given(values)
    arguments = {}
    for name in priors[0].kind.arguments:
        numbers = np.reshape([prior.arguments[name] for prior in priors], block.shape)
        arguments[name] = pt.as_tensor(numbers, dtype="float64")
        parents = np.reshape([prior.parents.get(name, "") for prior in priors], block.shape)
        for parent in filter(None, np.unique(parents).tolist()):
            tied = parents == parent
            factor = values["sigma"] ** 2 if parent == "sigma2" else values[parent]
            arguments[name] *= factor if tied.all() else pt.where(tied, factor, 1.0)
    return priors[0].distribution, arguments


def _bartlett(
    prior: NormalInverseWishart, blocks: dict[str, VariableBlock], declare: Declare
) -> dict[str, Tensor]:
    """`pm.Wishart` is very slow, so this is Bartlett's decomposition of the same prior.

    cov = L Lᵀ with L = chol(psi) T⁻¹, where T is lower triangular, T[i, i]² is chi-squared and the
    entries below the diagonal are standard Normal.
    """
    d = len(prior.mu)
    freedom = prior.nu - d + np.arange(1, d + 1)
    diagonal = declare(blocks[BARTLETT_DIAGONAL], "ChiSquared", {"nu": freedom})
    below = declare(blocks[BARTLETT_BELOW], "Normal", {"mu": np.zeros(d * (d - 1) // 2)})
    factor = pt.diag(pt.sqrt(diagonal))[np.tril_indices(d, -1)].set(below)
    inverse = pt.linalg.solve_triangular(factor, pt.eye(d), lower=True)
    chol = pt.dot(np.linalg.cholesky(prior.psi), inverse)
    on_mean = {"mu": np.array(prior.mu, float), "chol": chol / np.sqrt(prior.kappa)}
    mu = declare(blocks["mu"], "MvNormal", on_mean)
    return {"mu": mu, "cov": chol @ chol.T, "cov_root": chol}


def add_likelihood(
    model: Model, layout: Layout, values: dict[str, Tensor], hold: Hold, *, is_plain: bool = True
) -> None:
    rows, family = model.rows, model.family
    encoded = {
        term: hold(name, rows.encoded[term], dims) for term, (name, dims) in layout.terms.items()
    }

    def total(parameter: str) -> Tensor:
        terms = model.predictors[parameter].terms
        first, *others = (t.to_pymc(pt, values, encoded[t.name]) for t in terms)
        for term in model.groups if parameter != MEAN else ():
            others.append(term.to_pymc(pt, values, encoded[term.name], parameter))
        return sum(others, first)

    eta = model.mean.link.pymc_to(pt, family.link, total(MEAN))
    auxiliary = values | {
        name: argument.link.pymc_to(pt, IDENTITY, total(name))
        for name, argument in model.auxiliary.items()
        if isinstance(argument, Predictor)
    }
    size = (
        hold(layout.size, rows.size, (ROW,))
        if model.size_column or np.any(rows.size != 1)
        else pt.as_tensor(1.0, dtype="float64")
    )
    quick = (
        None
        if is_plain
        else family.pymc_log_density(pt, rows.response, eta, rows.size, **auxiliary)
    )
    if quick is not None:
        pm.Potential(layout.response, pt.dot(rows.counts, quick))
        return
    # As floats, because PyMC would wrap whole numbers round at 2³¹.
    y = hold(layout.observed, rows.response.astype(float), layout.response_dims)
    if rows.weights is not None or rows.censoring is not None:
        arguments = {name: auxiliary[name] for name in model.auxiliary} | {"eta": eta, "size": size}
        weights = hold(layout.fresh("weights"), rows.counts, (ROW,))
        pm.Potential(layout.response, _weighted_and_censored(model, y, weights, arguments))
        return
    getattr(pm, family.pymc_name)(
        layout.response,
        **family.pymc_arguments(pt, eta, size, **auxiliary),
        observed=y,
        shape=(encoded[model.terms[0].name].shape[0], *rows.response.shape[1:]),
        dims=layout.response_dims,
    )


def _weighted_and_censored(
    model: Model, y: Tensor, weights: Tensor, arguments: dict[str, Tensor]
) -> Tensor:
    """The log likelihood. `pm.Censored` would work out both tails at every row."""
    family, censoring, total = model.family, model.rows.censoring, 0.0
    for side in (0,) if censoring is None else np.unique(censoring):
        which = slice(None) if censoring is None else np.flatnonzero(censoring == side)
        own = {k: v[which] if v.ndim and censoring is not None else v for k, v in arguments.items()}
        each = getattr(pm, family.pymc_name).dist(**family.pymc_arguments(pt, **own))
        terms = family.pymc_log_survival(pt, y[which], **own) if side > 0 else None
        if terms is None:
            terms = {0: pm.logp, -1: pm.logcdf, 1: pm.logccdf}[side](each, y[which])
        total += pt.sum(weights[which] * terms)
    return total


def sorting_log_prior(model: Model, values: dict[str, Tensor]) -> Tensor:
    """What an ordinal model's prior holds besides the first cutpoint's."""
    assert model.gaps is not None
    prior, direction = cutpoint_prior(model.variables[0])
    later = pt.cumsum(values[GAPS]) - pt.dot(direction, values[model.variables[0].name])
    each = getattr(pm, prior.distribution).dist(**prior.arguments)
    return pm.logp(each, later).sum() + log_orders(model.gaps)
