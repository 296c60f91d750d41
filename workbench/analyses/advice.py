"""For a predictive check that fails, the line of a spec that would take what it found."""

import re

import numpy as np

from workbench.analyses.parameters import known_errors
from workbench.arrays import Array
from workbench.checks.predictive import KNOWN_ERROR_REMEDIES, STATISTICS, ReplicatedData
from workbench.model.families import family_named
from workbench.model.links import IDENTITY
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.model.terms import Predictor
from workbench.spec.expressions import quote_name

_OF_SHAPE = ("minimum", "maximum", "skew", "tails", "spread")
_SCALES = ("sigma", "alpha", "kappa")
_ENOUGH_FOR_A_CURVE = 10  # distinct values
_POSITIVE_FAMILIES = ("gamma", "lognormal", "weibull")


def advice_for(
    model: Model, name: str, rows: Rows, observed: ReplicatedData, is_above: bool
) -> str:
    """`is_above` says that the statistic is larger in the data than the model allows."""
    advice, link = _remedy(model, name, rows, observed, is_above), model.mean.link
    named = map(family_named, re.findall(r"`family: (\w+)`", advice))
    is_chosen = not model.direct and link.name != family_named(model.family_name).link.name
    if is_chosen and any(link not in (other.link, *other.other_links) for other in named):
        advice += f" Remove `link: {link.name}` as you do."
    return advice


def _remedy(model: Model, name: str, rows: Rows, observed: ReplicatedData, is_above: bool) -> str:
    family, usual = model.family, STATISTICS[name].advice
    if known_errors(model):
        remedies = KNOWN_ERROR_REMEDIES if is_above else {}
    else:
        remedies = family.remedies if is_above else family.remedies_for_less
    if name == "curvature":
        return f"{usual} {_for_curvature(model, rows, observed)}"
    if name == "uneven_noise":
        other = _other_family(model) if is_above and family.link is IDENTITY else None
        fixes = filter(None, (_for_noise(model, rows, observed), other))
        return f"{usual} {' '.join(fixes) or STATISTICS['skew'].advice}"
    if name in remedies:
        return remedies[name]
    is_of_shape = name in _OF_SHAPE and (name != "spread" or family.link is not IDENTITY)
    return (is_of_shape and _other_family(model)) or usual


def _other_family(model: Model) -> str | None:
    """One that suits the response's values. A transformed response is left as it is."""
    family, y = model.family, model.rows.response
    if family.multivariate or family.discrete or known_errors(model):
        return None
    if family.link is not IDENTITY:
        own = family.name.removeprefix("hurdle_")
        names = (
            _POSITIVE_FAMILIES[: 2 if family.extra_zeros else 3]
            if family.link.name == "log"
            else ()
        )
        lines = [f"`family: {'hurdle_' * family.extra_zeros}{n}`" for n in names if n != own]
        return f"Try {' or '.join(lines)}." if lines else None
    if model.encoding.response_transform or y.min() < 0:
        return None
    if np.all(y == np.round(y)) and y.min() <= 1 and model.rows.censoring is None:
        other = "bernoulli" if y.max() == 1 else "negativebinomial"
        return f"If the response is a count, use `family: {other}`."
    if y.min() == 0:
        return "The response is 0 or more, so try `family: hurdle_gamma`."
    if y.max() < 1:
        return "If the response is a proportion, use `family: beta`."
    return "The response is positive, so try `family: lognormal` or `family: gamma`."


def _columns(model: Model, rows: Rows) -> dict[str, Array]:
    return {n: x for n, x in rows.columns.items() if not model.inputs[n].groups and np.ptp(x) > 0}


def _explained(values: Array, design: Array) -> float:
    """The sum of squares of their least squares fit."""
    fitted = design @ np.linalg.lstsq(design, values)[0]
    return float(fitted @ fitted)


def _powers(x: Array, degree: int) -> Array:
    return np.vander((x - x.mean()) / x.std(), degree + 1)


def _for_noise(model: Model, rows: Rows, observed: ReplicatedData) -> str | None:
    scale = next((name for name in _SCALES if name in model.auxiliary), None)
    sizes, columns = np.abs(observed.residuals).mean(axis=0), _columns(model, rows)
    if scale is None or known_errors(model) or not (columns and np.isfinite(sizes).all()):
        return None

    def share(name: str) -> float:
        x, is_labels = columns[name], model.inputs[name].low is None
        return _explained(sizes, x[:, None] == np.unique(x) * 1.0 if is_labels else _powers(x, 1))

    best = quote_name(max(columns, key=share))
    if isinstance(model.auxiliary[scale], Predictor):
        return f"The formula for {scale} leaves a pattern, mostly along {best}: add a term for it."
    return f"To model that, add a second formula to the list: `{scale} ~ {best}`."


def _for_curvature(model: Model, rows: Rows, observed: ReplicatedData) -> str:
    residuals, columns = np.nan_to_num(observed.residuals.mean(axis=0)), _columns(model, rows)
    amounts = [
        name
        for name, x in columns.items()
        if not model.inputs[name].levels and len(np.unique(x)) >= _ENOUGH_FOR_A_CURVE
    ]
    if not amounts:
        return "Try an interaction such as `a * b`, or C() round a number with few values."
    best = max(amounts, key=lambda name: _explained(residuals, _powers(columns[name], 3)))
    curve = f"s({(name := quote_name(best))})"
    if best not in model.encoding.terms:
        return f"Let {name} bend more freely, as with `{curve}`, or add an interaction."
    return f"Write `{curve}` in place of {name}, or add an interaction."
