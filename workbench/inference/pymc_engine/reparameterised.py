"""The PyMC model that is fitted: the plain one, as a function of well-scaled coordinates.

PyMC's optimisers give wrong answers on raw columns such as calendar years. Here the one free
variable is `z`; each parameter is a function of it, and each prior a potential.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import rewrite_graph

from workbench.arrays import Array
from workbench.inference.density import ROUNDED, SHARP, Target
from workbench.inference.preconditioner import Preconditioner
from workbench.inference.pymc_engine.build import (
    Hold,
    Tensor,
    add_likelihood,
    add_priors,
    in_pm_data,
    sorting_log_prior,
)
from workbench.inference.shear import Shear
from workbench.model.layout import BARTLETT_BELOW, BARTLETT_DIAGONAL, Layout, VariableBlock
from workbench.model.model import Model
from workbench.model.space import BoxSpace
from workbench.priors.prior import NormalInverseWishart
from workbench.priors.table import DISTRIBUTIONS

_EPS = float(np.finfo(float).eps)


def reparameterise(model: Model, target: Target, preconditioner: Preconditioner) -> pm.Model:
    """For PyMC's routines. Its one free variable is the preconditioner's `z`."""
    layout = Layout(model, most_scalars=0)
    with pm.Model(coords=layout.coords, model=None) as built:
        z = pm.Flat(layout.fresh("z"), shape=preconditioner.size)
        # Data, so that PyTensor's cache serves the next fit; in one piece, as each costs nutpie
        # a second to compile.
        packed = np.vstack([preconditioner.centre, preconditioner.stretch, preconditioner.root])
        held = pm.Data(layout.fresh("preconditioner"), packed, shape=packed.shape)
        centre, stretch, root = held[0], held[1], held[2:]
        if preconditioner.stretch.any():
            pm.Potential(layout.fresh("stretch"), float(target.jacobian) * stretch.sum() * z[0])
            z = z * pt.exp(stretch * z[0])
        u = centre + root @ z
        u = _sheared(preconditioner.shear, u) if preconditioner.shear else u
        settings = float(target.jacobian), pt.as_tensor(target.kinks)
        add_model_at(u, model, layout, target, *settings, in_pm_data)
    return built


def add_model_at(
    u: Tensor,
    model: Model,
    layout: Layout,
    target: Target,
    jacobian: Tensor,
    kinks: Tensor,
    hold: Hold,
) -> None:
    """Add the priors and the observations, as functions of the target's coordinates `u`."""
    priors = _Priors(model, target, u, kinks)
    values = add_priors(model, layout, priors.declare)
    if model.gaps and target.with_prior:
        priors.log_prior += sorting_log_prior(model, values)
    pm.Potential(layout.fresh("log_prior"), priors.log_prior)
    pm.Potential(layout.fresh("log_jacobian"), jacobian * priors.log_jacobian)
    add_likelihood(model, layout, values, hold, is_plain=False)


def _sheared(shear: Shear, u: Tensor) -> Tensor:
    v = u[shear.bounded]
    origin, unit = shear.curve(shear.centre)
    value = pt.where(shear.two_sided, pt.sigmoid(v), pt.exp((v - shear.centre) * ~shear.two_sided))
    return u + pt.dot(shear.slopes, (value - origin) / unit - (v - shear.centre))


class _Priors:
    """Gives each block its value at `u`, and adds up their log priors and log Jacobians."""

    def __init__(self, model: Model, target: Target, u: Tensor, kinks: Tensor) -> None:
        self.model, self.target, self.u, self.kinks = model, target, u, kinks
        self.log_prior = self.log_jacobian = pt.as_tensor(0.0, dtype="float64")
        self.given: dict[str, Tensor] = {}
        if isinstance(joint := model.variables[0].joint_prior, NormalInverseWishart):
            self.given = self._bartlett(joint)

    def declare(
        self, block: VariableBlock, distribution: str, arguments: dict[str, Tensor]
    ) -> Tensor:
        value = self.given[block.name] if self.given else self._constrained(block)
        if self.target.with_prior:
            prior = getattr(pm, distribution).dist(**arguments)
            term = pm.logp(prior, value if self.given else self._inside(block, value))
            if distribution == "Beta":
                # Now, as later rewrites hide log1p(-sigmoid(u)), which is infinite past u = 37.
                term = rewrite_graph(term, include=("stabilize",))
            self.log_prior += term.sum()
            if (kind := DISTRIBUTIONS.get(distribution)) and kind.kinked:
                t = (value - arguments[str(kind.location)]) / arguments[str(kind.scale)]
                self.log_prior += _smoothing(t, _part(self.kinks, block)).sum()
        return value

    def _bounds(self, block: VariableBlock) -> Array:
        assert isinstance(self.target.space, BoxSpace)
        bounds = [self.target.space.bounds[j] for j in block.positions]
        return np.transpose(bounds).reshape(2, *block.shape)

    def _constrained(self, block: VariableBlock) -> Tensor:
        u, (lower, upper) = _part(self.u, block), self._bounds(block)
        value, one_sided = u, np.isfinite(lower) & np.isinf(upper)
        if one_sided.any():
            v = _where(one_sided, u, 0.0)
            value = _where(one_sided, np.where(one_sided, lower, 0) + pt.exp(v), value)
            self.log_jacobian += v.sum()
        if (two_sided := np.isfinite(upper)).any():
            start, width = np.where(two_sided, lower, 0), np.where(two_sided, upper - lower, 1)
            is_unit = np.all(start == 0) and np.all(width == 1)
            share = pt.sigmoid(u)
            value = _where(two_sided, share if is_unit else start + width * share, value)
            slopes = np.log(width) - pt.softplus(u) - pt.softplus(-u)
            self.log_jacobian += _where(two_sided, slopes, 0.0).sum()
        return value

    def _inside(self, block: VariableBlock, value: Tensor) -> Tensor:
        """A search that ends on a prior's bound takes differences across it.

        PyMC's density is zero out there, so it is read just inside, where it has a gradient.
        """
        supports = [self.model.parameters[j].support for j in block.positions]
        ends = np.transpose(supports).reshape(2, *block.shape)
        if np.array_equal(ends, self._bounds(block)):
            return value
        margins = np.where(np.isfinite(ends), np.maximum(_EPS * np.abs(ends), 1e-150), 0)
        clipped = pt.clip(value, ends[0] + margins[0], ends[1] - margins[1])
        return disconnected_grad(clipped) + (value - disconnected_grad(value))

    def _bartlett(self, prior: NormalInverseWishart) -> dict[str, Tensor]:
        """`u` holds the covariance's Cholesky factor, from which Bartlett's follows."""
        d, psi_root = len(prior.mu), np.linalg.cholesky(prior.psi)
        packed = pt.zeros((d, d))[np.tril_indices(d)].set(self.u[d:])
        log_root = pt.diagonal(packed)
        root = pt.tril(packed, -1) + pt.diag(pt.exp(log_root))
        factor = pt.linalg.solve_triangular(root, pt.as_tensor(psi_root), lower=True)
        log_psi_root = np.log(np.diag(psi_root))
        log_diagonal = log_psi_root - log_root
        if self.target.with_prior:
            # From the density of Bartlett's variables to that of the covariance itself.
            self.log_prior -= pt.dot(np.arange(d, dtype=float), log_diagonal)
            self.log_prior -= (d + 1) * (2 * log_root.sum() - log_psi_root.sum())
        self.log_jacobian += d * np.log(2) + pt.dot(log_root, np.arange(d + 1.0, 1, -1))
        return {
            BARTLETT_DIAGONAL: pt.exp(2 * log_diagonal),
            BARTLETT_BELOW: factor[np.tril_indices(d, -1)],
            "mu": self.u[:d],
        }


def _part(vector: Tensor, block: VariableBlock) -> Tensor:
    first, count = block.positions[0], len(block.positions)
    if not block.dims:
        return vector[first]
    is_run = block.positions[-1] == first + count - 1
    part = vector[first : first + count] if is_run else vector[list(block.positions)]
    return part if len(block.dims) == 1 else part.reshape(block.shape)


def _where(mask: Array, value: Tensor, otherwise: Tensor) -> Tensor:
    """With no switch where none is needed, as one would hide the transform from PyTensor."""
    return value if mask.all() else pt.where(mask, value, otherwise)


def _smoothing(t: Tensor, kinks: Tensor) -> Tensor:
    """What turns the -|t| of a Laplace density into the form that `kinks` asks for."""
    rounded = 2 - pt.sqrt(t * t + 4)  # at 0, the curvature of a Normal with the same variance
    wanted = pt.where(pt.eq(kinks, ROUNDED), rounded, -kinks * t)
    return pt.where(pt.eq(kinks, SHARP), 0.0, wanted + pt.abs(t))
