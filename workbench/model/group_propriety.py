"""Multilevel models that have no posterior (Hobert and Casella, 1996)."""

from collections.abc import Callable

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.errors import WorkbenchError
from workbench.model.identifiability import VANISH_AT_ZERO
from workbench.model.links import IDENTITY, LOG
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.model.terms.group import Group
from workbench.model.terms.linear import Linear
from workbench.model.terms.offset import total_offset
from workbench.model.variables import Variable

_GLANCE_ROWS = 2_000
_EXACT = 1e-9  # of the response's spread
_MOST_STEPS = 300
_DISPERSIONS = ("sigma", "alpha", "kappa")


def require_group_posterior(model: Model, place: Callable[..., str]) -> None:
    terms = [term for term in model.groups if term.mean_width]
    for term in model.groups:
        _require_scatter(model, term, place)
        for j, sd in enumerate(term.sds):
            if (prior := sd.parameters[0].prior) and not prior.kind.proper:
                _require_enough_levels(model, term, j, place)
    noise = model.auxiliary.get("sigma")
    prior = noise.parameters[0].prior if isinstance(noise, Variable) else None
    reaches_zero = prior and prior.distribution not in VANISH_AT_ZERO and prior.support[0] == 0
    if terms and reaches_zero and model.mean.link is IDENTITY and _is_fitted_exactly(model, terms):
        raise WorkbenchError(
            f"{place('formula')}: the groups and predictors fit {model.encoding.responses[0]} "
            "exactly, so sigma would be 0 and there is no posterior. If it was measured once for "
            "each group, keep one row of each and remove the group term. Otherwise give sigma as a "
            "number under priors."
        )


def _require_scatter(model: Model, term: Group, place: Callable[..., str]) -> None:
    """A level that is fitted exactly gains more from a vanishing noise than an sd's prior costs."""
    name = next((p for p in _DISPERSIONS if term.grouping.columns_of(p).stop), None)
    if name is None or model.family.discrete:
        return
    rows, link = model.rows, LOG if model.family.direct_is_linked else model.mean.link
    with np.errstate(all="ignore"):
        y = link.apply(rows.response) - total_offset(model.mean, rows.encoded)
    own = (rows.encoded[t.name][:, 1 : 1 + t.mean_width] for t in model.groups)
    design, codes = np.hstack([rows.design, *own]), term.codes(rows.encoded[term.name])
    seen = np.flatnonzero(np.isfinite(y) & (rows.censoring is None or rows.censoring == 0))
    seen = seen[np.argsort(codes[seen], kind="stable")]
    for which in np.split(seen, np.flatnonzero(np.diff(codes[seen])) + 1):
        solution, _, rank, _ = np.linalg.lstsq(design[which], y[which])
        misses = np.abs(design[which] @ solution - y[which])
        if rows.counts[which].sum() >= rank + 1 and np.all(
            misses <= 1e-12 * np.abs(y[which]).max()
        ):
            raise WorkbenchError(
                f"{place('formula')}: the rows where {term.factor_name} is "
                f"{term.levels[codes[which[0]]]!r} can be fitted exactly, as when values tie. "
                f"With its own {name} that level would have no noise, so there is no posterior. "
                f"Leave it out with `subset`, or take the group term out of the formula for {name}."
            )


def _fixed_columns(model: Model, rows: Rows, *, only_flat: bool = False) -> Array:
    columns = [np.empty((len(rows), 0))]
    for term in (term for term in model.mean.terms if isinstance(term, Linear)):
        priors = (parameter.prior for parameter in term.coefficients.parameters)
        kept = [not only_flat or bool(prior and not prior.kind.proper) for prior in priors]
        columns.append(rows.encoded[term.name][:, kept])
    return np.hstack(columns)


def _require_enough_levels(model: Model, term: Group, j: int, place: Callable[..., str]) -> None:
    """The likelihood falls as sd ** -r, for r free combinations of effects, so r must pass 1."""
    rows, count = model.rows, len(term.levels)
    codes, z = term.codes(rows.encoded[term.name]), rows.encoded[term.name][:, 1 + j]
    none = np.zeros(len(rows), bool)
    falling, rising = model.family.unbounded_sides(rows.response, rows.size) or (none, none)
    # A level says nothing against a huge effect unless some row of it objects on either side.
    above, below = (
        ((z > 0) & ~a) | ((z < 0) & ~b) for a, b in ((rising, falling), (falling, rising))
    )
    informative = (np.bincount(codes, above, count) > 0) & (np.bincount(codes, below, count) > 0)
    kept = informative[codes]
    flat, codes, z = _fixed_columns(model, rows, only_flat=True)[kept], codes[kept], z[kept]
    absorbed = 0
    if flat.size and informative.sum() < flat.shape[1] + 2:
        flat = flat / np.maximum(np.linalg.norm(flat, axis=0), 1e-300)
        squares = np.bincount(codes, z * z)[codes]
        left = flat - np.column_stack(
            [z * np.bincount(codes, z * x)[codes] / squares for x in flat.T]
        )
        absorbed = np.linalg.matrix_rank(flat, 1e-9) - np.linalg.matrix_rank(left, 1e-9)
    if informative.sum() - absorbed < 2:
        name = term.grouping.entry_name((j, j))
        found = f"{term.factor_name!r} has {count:,}"
        if informative.sum() < count:
            found = (
                f"only {informative.sum():,} of the {count:,} of {term.factor_name!r} bear on it"
            )
        given = ", given the flat priors on the coefficients" * bool(absorbed)
        raise WorkbenchError(
            f"{place('priors')}: a flat prior on {name} needs {absorbed + 2} levels{given}, and "
            f"{found}, so there is no posterior. Give it a proper prior, such as HalfNormal(1) in "
            "suitable units, or leave it to the default."
        )


def _is_fitted_exactly(model: Model, terms: list[Group]) -> bool:
    """And with rows to spare. With none, any response would be, and the likelihood is bounded."""
    largest = max(terms, key=lambda term: len(term.levels))
    codes = largest.codes(model.rows.encoded[largest.name])
    glance = model.rows.take(np.argsort(codes, kind="stable")[:_GLANCE_ROWS])
    noise = random_stream(0, "any response").normal(size=len(model.rows))
    return (
        _spans(model, terms, glance, glance.response)
        and _spans(model, terms, model.rows, model.rows.response)
        and not _spans(model, terms, model.rows, noise, 1e-4)
    )


def _spans(model: Model, terms: list[Group], rows: Rows, y: Array, within: float = _EXACT) -> bool:
    from scipy.sparse import csr_array, diags_array, hstack
    from scipy.sparse.linalg import lsqr, norm

    fixed = csr_array(_fixed_columns(model, rows))
    design = hstack([fixed, *(term.design(rows.encoded[term.name]) for term in terms)], "csr")
    lengths = norm(design, axis=0)
    design = design @ diags_array(1 / np.where(lengths > 0, lengths, 1))
    y = y - y[0] * model.encoding.has_intercept
    residual = lsqr(design, y, atol=1e-12, btol=within / 10, conlim=0, iter_lim=_MOST_STEPS)[3]
    return bool(residual <= within * np.linalg.norm(y))
