"""A rough fit of all the categories at once, and default priors wide enough for what it finds."""

from dataclasses import replace

import numpy as np

from workbench.arrays import Array
from workbench.model.category_family import CategoryFamily
from workbench.model.cutpoints import GAPS
from workbench.model.model import Model
from workbench.model.rough_fit import FEW_ROWS, linearised, prior_rows, solve, thinned
from workbench.model.variables import Variable
from workbench.priors.prior import CoefficientPrior

_MOST_STEPS, _SETTLED, _STEP = 40, 1e-4, 1e-6
_SHARES = 0.5 ** np.arange(20)
_MOST_COEFFICIENTS = 200
_FAR_WIDER, _ROUGH_MOVE = 1e3, 0.2
_CLEAR = 2.5  # standard errors


def category_variables(model: Model) -> list[Variable]:
    """The coefficients of each predictor in turn."""
    return [variable for variable in model.variables if variable.role == "coefficient"]


@np.errstate(all="ignore")
def category_table(model: Model, priors: Array, most: int = FEW_ROWS) -> Array:
    """The likelihood of the coefficients as Normal rows, by Fisher scoring under these priors.

    Any gaps between cutpoints are integrated out.
    """
    family, (rows, counts) = model.family, thinned(model, most)
    assert isinstance(family, CategoryFamily)
    design, offset = linearised(model, rows, model.named(np.ones(len(model.names))))
    y, later = (np.arange(len(rows)), rows.response.astype(int)), family.count - 2
    gaps = later * family.ordered
    # Each of a row's K - 1 inputs is a gap or a predictor. The gaps come first.
    designs = [np.ones((len(rows), 1))] * gaps + [design] * (1 + later - gaps)
    ends = np.cumsum([each.shape[1] for each in designs])
    priors = np.pad(priors, ((0, 0), (gaps, 0)))

    def log_chances(values: Array, moved: int = -1) -> Array:
        parts, steps = np.split(values, ends[:-1]), _STEP * (np.arange(later + 1) == moved)
        eta, *others = (design @ b + h for b, h in zip(parts[gaps:], steps[gaps:], strict=True))
        given = {aux.name: each for aux, each in zip(family.auxiliary, others, strict=False)}
        return family.log_chances(eta + offset, **given, **{GAPS: values[:gaps] + steps[:gaps]})

    def height(values: Array) -> float:
        misses = priors @ np.append(values, -1)
        return log_chances(values)[y] @ counts - misses @ misses / 2

    values = 1.0 * (np.arange(ends[-1]) < gaps)
    for _ in range(_MOST_STEPS):
        here = log_chances(values)
        slopes = np.nan_to_num([(log_chances(values, j) - here) / _STEP for j in range(later + 1)])
        roots = np.moveaxis(slopes * np.sqrt(np.exp(here) * counts[:, None]), 0, 1)
        weights, pairs = roots @ roots.swapaxes(1, 2), list(enumerate(designs))
        information = np.block([[a.T * weights[:, i, j] @ b for j, b in pairs] for i, a in pairs])
        score = np.concatenate([slopes[i][y] * counts @ a for i, a in pairs])
        curvature = information + priors[:, :-1].T @ priors[:, :-1]
        root = np.linalg.cholesky(curvature + 1e-12 * np.diag(np.diag(curvature))).T
        gradient = score - priors[:, :-1].T @ (priors @ np.append(values, -1))
        whitened, now = np.linalg.solve(root.T, gradient), height(values)
        step = np.linalg.solve(root, whitened)
        if whitened @ whitened < _SETTLED:
            break
        values = values + step * next((s for s in _SHARES if height(values + s * step) >= now), 0)
    root = np.linalg.cholesky(information + 1e-12 * np.diag(np.diag(curvature))).T
    return np.column_stack([root, root @ values + np.linalg.solve(root.T, score)])[gaps:, gaps:]


def correct_category_defaults(model: Model) -> Model:
    """Double their width until they move no estimate that the data put clear of their centre."""
    variables = category_variables(model)
    is_default = np.array([p.is_default for v in variables for p in v.parameters])
    is_chosen = any(p.penalty for v in variables for p in v.parameters)
    if model.groups or is_chosen or not is_default.any() or len(is_default) > _MOST_COEFFICIENTS:
        return model
    priors = prior_rows(model, {}, variables)

    def widened(times: float) -> Array:
        return priors / np.where(is_default, times, 1)[:, None]

    try:
        table = category_table(model, widened(_FAR_WIDER))
        free, sd = solve(table, widened(_FAR_WIDER))
    except np.linalg.LinAlgError:
        return model
    centres = solve(np.where(is_default[:, None], priors, np.eye(*priors.shape)))[0]
    # Under separation an estimate is far out, but its sd is larger still.
    is_clear = is_default & (np.abs(free - centres) > _CLEAR * sd)
    for times in (1, 2, 4, 8):
        if np.all((np.abs(solve(table, widened(times))[0] - free) < _ROUGH_MOVE * sd)[is_clear]):
            break
    return model.with_variables(_widened(v, times) for v in variables) if times > 1 else model


def _widened(variable: Variable, times: float) -> Variable:
    if isinstance(joint := variable.joint_prior, CoefficientPrior):
        return replace(variable, joint_prior=replace(joint, root=joint.root / times))
    parameters = list(variable.parameters)
    for j, own in enumerate(parameters):
        if own.is_default and (prior := own.prior):
            arguments = prior.arguments | {"sigma": times * prior.arguments["sigma"]}
            parameters[j] = replace(own, prior=replace(prior, arguments=arguments))
    return replace(variable, parameters=tuple(parameters))
