"""Gaussian regression as least squares, in which a Normal prior is one more row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from workbench.arrays import Array
from workbench.model.glm import Glm
from workbench.model.model import Model
from workbench.priors.densities import LOG_2PI
from workbench.priors.prior import CoefficientPrior
from workbench.reference.statistics import triangle

_NEARLY_SINGULAR = 1e-9


@dataclass(frozen=True)
class PriorRows:
    """Each row [a, b] of `table` says that `a @ w - b` is Normal with sd `sigma ** power`."""

    table: Array
    powers: Array
    log_constant: float  # of their joint density, at sigma = 1

    def at(self, sigma: float) -> Array:
        return self.table / (sigma**self.powers)[:, None]


def prior_direction(model: Model, j: int) -> Array:
    """The combination of the linear term's coefficients that the j-th one's prior is about."""
    coefficients = model.variables[0]
    if j == 0 and coefficients.centre is not None:
        return coefficients.centre
    return np.eye(1, len(coefficients.parameters), j)[0]


def why_not_linear(model: Glm, allowed: tuple[str, ...] = ("Normal", "Flat")) -> str | None:
    if model.family_name != "gaussian":
        return f"the family is {model.family_name}, not gaussian"
    for parameter in model.parameters[: model.coefficient_count]:
        if parameter.prior is not None and parameter.prior.distribution not in allowed:
            return f"{parameter.name} has a {parameter.prior.distribution} prior"
    return None


def normal_prior_rows(model: Glm) -> PriorRows:
    width, joint = model.coefficient_count, model.joint_prior
    if isinstance(joint, CoefficientPrior):
        constant = np.log(np.abs(np.diagonal(joint.root))).sum() - width * LOG_2PI / 2
        table = np.column_stack([joint.root, joint.root @ joint.mean])
        return PriorRows(table, np.full(width, joint.noise_power), float(constant))
    rows, powers, constant = [], [], 0.0
    for j, parameter in enumerate(model.parameters[:width]):
        if (prior := parameter.prior) is not None and prior.distribution == "Normal":
            scale = prior.arguments["sigma"]
            rows.append(np.append(prior_direction(model, j), prior.arguments["mu"]) / scale)
            powers.append(prior.noise_power)
            constant -= np.log(scale) + LOG_2PI / 2
    return PriorRows(np.reshape(rows, (-1, width + 1)), np.array(powers, int), float(constant))


def largest_rows_first(matrix: Array) -> Array:
    """The order in which Householder QR keeps the digits of small rows."""
    return np.argsort(-np.abs(matrix).max(axis=-1), kind="stable")


def least_squares(table: Array) -> tuple[Array, Array, Any]:
    """For rows [a, b]: the solution, the R factor of the a's and the residual sum of squares.

    It takes a stack of tables too, as do the two functions below.
    """
    width = table.shape[-1] - 1
    order = largest_rows_first(table[..., :width])
    factor = triangle(np.take_along_axis(table, order[..., None], axis=-2))
    root, target = factor[..., :width, :width], factor[..., :width, width]
    squares = np.sum(factor[..., width:, width] ** 2, axis=-1)
    if root.ndim > 2:
        return np.matvec(invert_triangle(root), target), root, squares
    return linalg.solve_triangular(root, target, check_finite=False), root, float(squares)


def invert_triangle(root: Array) -> Array:
    """In a stack, one that is nearly singular gives NaN, so that it spoils no other."""
    identity = np.eye(root.shape[-1])
    if root.ndim == 2:
        return linalg.solve_triangular(root, identity, check_finite=False)
    sound = np.diagonal(root, 0, -2, -1) > _NEARLY_SINGULAR * np.linalg.norm(root, axis=-2)
    sound = sound.all(axis=-1)[..., None, None]
    return np.where(sound, np.linalg.inv(np.where(sound, root, identity)), np.nan)


def log_determinant(root: Array) -> Any:
    return np.log(np.abs(np.diagonal(root, 0, -2, -1))).sum(axis=-1)


def leverage(root: Array, design: Array) -> Array:
    """x' (root' root)⁻¹ x for each row x."""
    return np.sum(linalg.solve_triangular(root, design.T, trans="T", check_finite=False) ** 2, 0)
