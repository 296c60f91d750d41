"""The default prior of the coefficients in a form that no column's origin or unit can change.

Each column is taken less its regression on those before it, and the standard default is put on the
coefficient of what is left. For the slopes this is Zellner's g-prior. A prior is held as rows
[a, b], each saying that `a @ coefficients - b` is standard Normal.
"""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from workbench.arrays import Array
from workbench.data.encoding import Encoding
from workbench.model.family import DEFAULT_WIDTH, ResponseScale
from workbench.model.rough_fit import solve, triangle_of
from workbench.model.spreads import Spreads
from workbench.model.variables import Variable
from workbench.priors.prior import CoefficientPrior, Prior
from workbench.spec.expressions import names_in
from workbench.spec.factors import parse_factor

_RIDGE, _DEPENDENT_BELOW = 1e-14, 1e-11  # on unit columns


def has_origin(encoding: Encoding) -> bool:
    """Whether a slope's meaning turns on where a column, or the response, has its zero."""
    uses: Counter[str] = Counter()
    for block in encoding.blocks:
        for factor in (factor for factor in block if factor.levels is None):
            uses.update(names_in(parse_factor(factor.source)) * len(block))
    return not encoding.has_intercept or max(uses.values(), default=0) > 1


def baselines(encoding: Encoding, spreads: Spreads) -> list[int]:
    """The columns of 0s and 1s that add up to 1: the intercept, or the levels in its place."""
    if encoding.has_intercept:
        return [0]
    for columns in map(list, encoding.terms.values()):
        shares, variances = spreads.mean[columns], spreads.scatter[columns] / spreads.count
        if math.isclose(shares.sum(), 1) and np.allclose(variances, shares * (1 - shares)):
            return columns
    return []


def centred_rows(
    encoding: Encoding, factor: Array, spreads: Spreads, scale: ResponseScale
) -> Array:
    """`factor` is the R of [X y]."""
    width, levels = len(encoding.columns), baselines(encoding, spreads)
    order = np.array(list(dict.fromkeys([*levels, *range(width)])))
    lengths = np.linalg.norm(factor[:, order], axis=0)
    lengths[lengths == 0] = math.sqrt(spreads.count)
    root = triangle_of(factor[:, order] / lengths, _RIDGE * np.eye(width))
    # A column that follows from the others has nothing left, so it is scaled by its own size.
    dependent = np.abs(np.diag(root)) < _DEPENDENT_BELOW
    root[dependent] = np.eye(width)[dependent]
    root *= lengths / math.sqrt(spreads.count)
    # Each baseline's prior is on the prediction at the means of its own rows, however few.
    root[: len(levels)] /= np.diag(root)[: len(levels), None].copy()
    root = root[:, np.argsort(order)]
    mean = scale.centre * np.isin(range(width), levels)
    spread = scale.spread if levels else math.hypot(scale.centre, scale.spread)
    return np.column_stack([root, root @ mean]) / (DEFAULT_WIDTH * spread)


def with_centred_prior(variable: Variable, rows: Array) -> Variable:
    """Beside written priors, each default coefficient takes its own marginal of it."""
    root, (mean, sds) = triangle_of(rows[:, :-1]), solve(rows)
    mean[np.abs(mean) < 1e-9 * sds] = 0.0
    joint = CoefficientPrior(mean, root * np.sign(np.diag(root))[:, None], 0)
    own = variable.parameters
    is_diagonal = np.abs(np.triu(root / np.diag(root), 1)).max() < 1e-9
    if all(p.is_default for p in own) and not is_diagonal:
        parameters = tuple(replace(p, prior=None) for p in own)
        return replace(variable, parameters=parameters, centre=None, joint_prior=joint)
    priors = joint.marginals()
    if variable.centre is not None:
        priors[0] = Prior("Normal", {"mu": mean[0].item(), "sigma": 1 / abs(rows[0, 0].item())})
    pairs = zip(own, priors, strict=True)
    parameters = tuple(replace(p, prior=prior) if p.is_default else p for p, prior in pairs)
    return replace(variable, parameters=parameters)
