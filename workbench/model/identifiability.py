"""What the rows cannot pin down: collinear columns, separated classes and perfect fits.

Under flat priors each of these means that no posterior exists; for `mle`, no estimate.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg

from workbench.arrays import Array
from workbench.errors import WorkbenchError
from workbench.model.category_family import CategoryFamily
from workbench.model.glm import Glm, as_glm, design_part
from workbench.model.links import IDENTITY
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.model.terms import Predictor

# Among unit-length columns. NIST's Filip, hard but not collinear, comes to about 2e-10.
_COLLINEAR_BELOW = 1e-13
_GLANCE_ROWS = 2_000
_MOST_NAMED = 8
_FAR_PUSH, _NO_FALL = 10.0, 1e-3  # on a link's scale, and in the log likelihood
VANISH_AT_ZERO = ("InverseGamma", "LogNormal")  # faster than any power of sigma


def _triangle(
    columns: Sequence[int], response: Callable[[Array], Array] | None, rows: Rows
) -> Array:
    parts = [rows.design[:, columns], *([response(rows.response)] if response else [])]
    return np.linalg.qr(np.column_stack(parts)[rows.size > 0], mode="r")


def _merge_triangles(a: Array, b: Array) -> Array:
    return np.linalg.qr(np.vstack([a, b]), mode="r")


def _null_space(triangle: Array) -> Array:
    if not len(triangle):
        return np.eye(triangle.shape[1])
    lengths = np.linalg.norm(triangle, axis=0)
    _, singular, directions = np.linalg.svd(triangle / np.where(lengths > 0, lengths, 1))
    return directions[np.count_nonzero(singular > _COLLINEAR_BELOW) :]


def _glance(model: Glm, width: int) -> Rows:
    """Evenly spaced rows. What they already pin down, all the rows pin down too."""
    return model.rows.take(slice(None, None, max(1, len(model.rows) // (_GLANCE_ROWS + 4 * width))))


def _dependencies(model: Glm, columns: Sequence[int], *, with_response: bool = False) -> Array:
    summarise = partial(
        _triangle, list(columns), model.family.scaling_values if with_response else None
    )
    glance = _glance(model, len(columns))
    null = _null_space(summarise(glance))
    if len(null) and len(glance) < model.row_count:
        null = _null_space(model.reduce(summarise, _merge_triangles))
    return null


def _listed(names: Sequence[str]) -> str:
    hidden = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {hidden} more" if hidden > 0 else "")


def collinearity(model: Glm, columns: Sequence[int]) -> str | None:
    """Why the data cannot tell these coefficients apart, if they cannot."""
    names = [model.names[j] for j in columns]
    if model.row_count < len(columns):
        return (
            f"{model.row_count} rows are too few for {len(names)} coefficients ({_listed(names)})"
        )
    null = _dependencies(model, columns) if columns else np.empty((0, 0))
    if not len(null):
        return None
    involved = [name for name, part in zip(names, np.abs(null).max(0), strict=True) if part > 1e-7]
    if len(involved) == 1:
        return f"the column {involved[0]} is 0 in every row"
    return f"the columns {_listed(involved)} are collinear: one follows exactly from the others"


def fits_perfectly(model: Glm, columns: Sequence[int]) -> bool:
    """Whether these columns leave the response no residual at all."""
    null = _dependencies(model, columns, with_response=True)
    return bool(len(null)) and np.abs(null[:, -1]).max() > 1e-7


def unbounded_alone(model: Model) -> set[str]:
    """Heavy-tailed coefficients that separate the rows by themselves, and so keep that tail.

    They have no posterior sd, and under a Cauchy prior no mean (Ghosh, Li and Mitra, 2018).
    """
    rows, variable = model.rows, model.variables[0]
    sides = None if model.direct else model.family.unbounded_sides(rows.response, rows.size)
    if not (sides and model.has_all_rows):
        return set()
    found = set()
    for j, parameter in enumerate(variable.parameters):
        # A prior at the predictors' means holds every column whose own mean is not 0.
        is_held = variable.centre is not None and variable.centre[j] != 0
        if parameter.prior and parameter.prior.tail_index <= 2 and not is_held:
            column = rows.design[:, j]
            for end, (falls, rises) in zip(parameter.support, (sides[::-1], sides), strict=True):
                if np.isinf(end) and falls[column < 0].all() and rises[column > 0].all():
                    found.add(parameter.name)
    return found


def _escape_direction(
    model: Glm, rows: Rows, columns: Sequence[int], positive: Sequence[bool]
) -> Array | None:
    """How far each column goes on a path where no row's fit falls and some rise for ever."""
    from scipy.optimize import linprog

    rows = rows.take(rows.size > 0)
    design, owners = rows.design[:, columns], np.arange(len(columns))
    if isinstance(family := model.family, CategoryFamily):
        distinct = np.unique(np.column_stack([design, rows.response]), axis=0)
        design, owners = family.margins(distinct[:, :-1], distinct[:, -1])
        sign, positive = np.ones(len(design)), [False] * len(owners)
    elif rows.censoring is not None:
        sign = rows.censoring
    elif sides := family.unbounded_sides(rows.response, rows.size):
        sign = sides[1].astype(float) - sides[0]
    else:
        return None
    lengths = np.linalg.norm(design, axis=0)
    # An orthonormal basis keeps raw scales, such as calendar years, from fooling the solver.
    basis, triangle = np.linalg.qr(design / lengths)
    basis *= np.sqrt(len(basis))
    back = np.linalg.inv(triangle)
    gains = sign[sign != 0, None] * basis[sign != 0]
    limits = np.vstack([gains, (back / np.linalg.norm(back, axis=1)[:, None])[list(positive)]])
    solution = linprog(
        -gains.sum(axis=0),
        A_ub=-limits,
        b_ub=np.zeros(len(limits)),
        A_eq=basis[sign == 0],
        b_eq=np.zeros(np.count_nonzero(sign == 0)),
        bounds=(-1, 1),
    )
    if not (solution.success and -solution.fun > 1e-4):
        return None
    return np.bincount(owners, np.abs(back @ solution.x))


def _can_escape(model: Model) -> bool:
    return model.family.discrete or model.rows.censoring is not None


def separation(model: Glm, columns: Sequence[int], positive: Sequence[bool]) -> str | None:
    """How the likelihood rises without end along these (not collinear) columns, if it does."""
    if not columns or not _can_escape(model):
        return None
    glance = _glance(model, len(columns))
    spans = not len(_null_space(_triangle(list(columns), None, glance)))
    if model.family.categories:
        spans &= len(np.unique(glance.response)) == len(model.data.categories)
    if spans and _escape_direction(model, glance, columns, positive) is None:
        return None
    direction = _escape_direction(model, model.rows, columns, positive)
    if direction is None:
        return None
    used = np.abs(direction) > 1e-6 * np.abs(direction).max()
    labels = model.encoding.columns if model.family.categories else model.names
    names = [labels[j] for j, is_used in zip(columns, used, strict=True) if is_used]
    predictors = [name for name in names if name != "Intercept"]
    response = model.encoding.responses[0]
    if model.rows.censoring is not None:
        return (
            f"the rows that {_listed(predictors or names)} sets apart are all censored: an ever "
            "larger coefficient always fits better"
        )
    if not predictors:
        return f"{response} has the same outcome in every row (complete separation)"
    return (
        f"the outcomes of {response} are separated, completely or in part, by "
        f"{_listed(predictors)}: an ever larger coefficient always fits better"
    )


def separation_under_defaults(model: Model) -> str | None:
    """The same, along the coefficients that have only a default prior to hold them."""
    if model.direct or model.groups or not _can_escape(model):
        return None
    glm = design_part(model)
    columns = [j for j in range(glm.coefficient_count) if glm.parameters[j].is_default]
    if not columns or glm.row_count < len(columns):
        return None
    if len(null := _dependencies(glm, columns)):
        redundant = linalg.qr(null, mode="r", pivoting=True)[1][: len(null)]
        columns = np.delete(columns, redundant).tolist()
    # If the intercept alone can escape, no predictor is to blame.
    alone = glm.encoding.has_intercept and 0 in columns and separation(glm, [0], [False])
    return alone or separation(glm, columns, [False] * len(columns))


def require_posterior(model: Model, place: Callable[..., str]) -> None:
    """Refuse a GLM whose posterior does not integrate."""
    glm = as_glm(replace(model, rows=replace(model.rows, weights=None)))
    if isinstance(glm, Glm) and not model.family.multivariate:
        _require_posterior(glm, place)


def _require_posterior(model: Glm, place: Callable[..., str]) -> None:
    priors = [parameter.prior for parameter in model.parameters[: model.coefficient_count]]
    flat = {j: p for j, p in enumerate(priors) if p and not p.kind.proper}
    # A flat prior on a rate itself is safe: the likelihood falls off on that scale.
    if flat and not (model.direct and model.family.discrete):
        positive = [prior.support[0] == 0 for prior in flat.values()]
        # The default intercept prior fixes only the prediction at the means, which the intercept
        # can hold steady while columns that add up to a constant drift together.
        free = [0, *flat] if model.centre is not None else list(flat)
        if cause := collinearity(model, free) or separation(model, list(flat), positive):
            raise WorkbenchError(
                f"{place('priors')}: {cause}, so under flat priors there is no posterior. Give "
                "those coefficients a proper prior, such as Normal(0, 2.5), or drop a term."
            )
    _require_noise_posterior(model, len(flat), place)


def _require_noise_posterior(model: Glm, flat_count: int, place: Callable[..., str]) -> None:
    auxiliary = model.parameters[model.coefficient_count :]
    noise = next((p for p in auxiliary if p.name in ("sigma", "sigma2")), None)
    if noise is None or noise.prior is None:
        return
    needed = flat_count + (3 if noise.name == "sigma2" else 2)
    if not noise.prior.kind.proper and model.row_count < needed:
        raise WorkbenchError(
            f"{place('priors', noise.name)}: {model.row_count} rows are too few for a flat prior "
            f"on {noise.name}; with {flat_count} flat coefficients it takes {needed}. Give "
            f"{noise.name} a proper prior, such as HalfNormal(1), or a known value."
        )
    if noise.prior.distribution in VANISH_AT_ZERO or noise.prior.support[0] > 0:
        return
    # A coefficient whose prior shrinks with sigma cannot follow the data as sigma vanishes.
    coefficients = model.parameters[: model.coefficient_count]
    free = [j for j, p in enumerate(coefficients) if p.prior and not p.prior.noise_power]
    if model.row_count > len(free) and fits_perfectly(model, free):
        response = model.encoding.responses[0]
        constant = np.ptp(model.rows.response) == 0
        cause = f"is constant ({model.rows.response[0]:g})" if constant else "is fitted exactly"
        raise WorkbenchError(
            f"{place('formula')}: the response {response} {cause}, so sigma would be 0 and there "
            "is no posterior. Check that no predictor is a copy of the response, or give sigma "
            "as a number under priors."
        )


def why_no_mle(model: Glm) -> str | None:
    """Why no unique maximum likelihood estimate exists, if none does."""
    if model.family.multivariate:
        singular = len(_dependencies(model, [0], with_response=True))
        return "the responses are collinear or the rows too few" if singular else None
    columns = range(model.coefficient_count)
    if cause := collinearity(model, columns):
        return cause
    if {"sigma", "sigma2"} & set(model.names[len(columns) :]) and fits_perfectly(model, columns):
        return "the response is fitted exactly, so the likelihood is infinite at sigma = 0"
    return None if model.direct else separation(model, columns, [False] * len(columns))


@np.errstate(all="ignore")
def levelling_off(model: Model, theta: Array) -> str | None:
    """How the rows leave a coefficient open at this supposed maximum, in any model.

    Each linear term is pushed far along the direction of which its rows say least.
    """
    values, rows = model.named(theta), model.rows
    each = model.log_likelihood_at(values, rows)
    for predictor in (model.mean, *model.auxiliary.values()):
        if not isinstance(predictor, Predictor) or predictor.link is IDENTITY:
            continue
        (variable,), design = predictor.terms[0].variables, rows.encoded[predictor.terms[0].name]

        def moved(step: Array, name: str = variable.name) -> Array:
            return model.log_likelihood_at(values | {name: values[name] + step}, rows) - each

        names = [parameter.name for parameter in variable.parameters]
        lengths = np.linalg.norm(design, axis=0)
        unit = predictor.link.unit(design @ values[variable.name])
        if len(_null_space(root := np.linalg.qr(design, mode="r"))):
            return f"the columns of {_listed(names)} are collinear"
        axes = np.linalg.inv(root)
        # A row's scores along the axes all follow its own sensitivity, which this measures.
        scores = np.array([moved(unit * axis / np.abs(design @ axis).max()) for axis in axes.T])
        weights = np.nan_to_num(np.abs(scores).max(axis=0), nan=1.0).clip(max=1)
        weakest = axes @ np.linalg.eigh((design @ axes).T * weights @ (design @ axes))[1][:, 0]
        weakest *= unit * _FAR_PUSH / np.abs(design @ weakest).max()
        if max(moved(weakest).sum(), moved(-weakest).sum()) > -_NO_FALL:
            sizes = np.abs(weakest) * lengths
            open_ended = np.array(names)[sizes > 1e-3 * sizes.max()].tolist()
            return f"the fit keeps improving as {_listed(open_ended)} grows in size without limit"
    return None
