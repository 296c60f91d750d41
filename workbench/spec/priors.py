"""From a prior's text to a checked prior, with PyMC's names for everything."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from workbench.errors import WorkbenchError
from workbench.formatting import format_number
from workbench.priors.prior import (
    Horseshoe,
    Lkj,
    NormalInverseWishart,
    Penalty,
    Prior,
    WrittenPrior,
)
from workbench.priors.table import DISTRIBUTIONS
from workbench.spec.prior_syntax import Call, Quantity, Value, read_prior
from workbench.spec.section import shown, unknown


def parse_prior(text: str) -> WrittenPrior:
    """The prior that `text` spells. A number alone is a known value."""
    try:
        written = read_prior(text)
        if isinstance(written, Quantity):
            return _number("a known value", written)
        builders = dict.fromkeys(DISTRIBUTIONS, _distribution) | _OTHER_BUILDERS
        if written.name not in builders:
            raise WorkbenchError(unknown("distribution", written.name, builders))
        return builders[written.name](written)
    except WorkbenchError as error:
        raise WorkbenchError(f"in the prior {shown(text)}, {error}") from None
    except ArithmeticError:
        raise WorkbenchError(
            f"in the prior {shown(text)}, a number is too large or too small. Use a milder one."
        ) from None


def _bind(call: Call, names: tuple[str, ...], others: Iterable[str] = ()) -> dict[str, Value]:
    if len(call.positional) > len(names):
        raise WorkbenchError(
            f"there are too many arguments. Write {call.name}({', '.join(names)}), "
            "with a point as the decimal mark."
        )
    bound = dict(zip(names, call.positional, strict=False))
    known = dict.fromkeys((*names, *others))
    for keyword in call.keywords:
        if not known:
            raise WorkbenchError(f"there are too many arguments. Write {call.name}().")
        if keyword not in known:
            raise WorkbenchError(unknown("argument", keyword, known))
        if keyword in bound:
            raise WorkbenchError(f"{keyword} is given twice. Remove one.")
    return bound | call.keywords


def _require(call: Call, names: tuple[str, ...], given: dict[str, Value]) -> None:
    for name in names:
        if name not in given:
            raise WorkbenchError(f"{name} is missing. Write {call.name}({', '.join(names)}).")


def _number(name: str, value: Value, *, positive: bool = False) -> float:
    if not isinstance(value, Quantity):
        raise WorkbenchError(
            f"{name} must be a number, not {'auto' if value is None else 'a list'}."
        )
    if value.noise_power:
        scaled = ", ".join(key for key, kind in DISTRIBUTIONS.items() if kind.scale)
        raise WorkbenchError(
            f"{name} cannot depend on sigma. Use a number: only the scale of {scaled} can."
        )
    if value.hyperparameter:
        raise WorkbenchError(f"{name} must be a number here, not {shown(value.hyperparameter)}.")
    if not math.isfinite(value.factor):
        raise OverflowError
    if positive and value.factor <= 0:
        raise WorkbenchError(f"{name} is {format_number(value.factor)}, but must be above 0.")
    return float(value.factor)


def _canonical_arguments(call: Call) -> dict[str, Value]:
    kind = DISTRIBUTIONS[call.name]
    names, alternatives = tuple(kind.arguments), kind.alternatives
    given = _bind(call, names, (name for form in alternatives for name in form))
    others = given.keys() - set(names)
    if not others:
        return given
    for form, convert in alternatives.items():
        if others == set(form):
            converted = convert(*(_number(name, given.pop(name), positive=True) for name in form))
            if converted.keys().isdisjoint(given):
                return given | {name: Quantity(value) for name, value in converted.items()}
    forms = " or ".join(" and ".join(form) for form in alternatives)
    usual = kind.scale or " and ".join(kind.positive)
    raise WorkbenchError(f"these arguments do not go together. Give either {usual}, or {forms}.")


def _distribution(call: Call) -> Prior:
    kind = DISTRIBUTIONS[call.name]
    given: dict[str, Value] = {name: Quantity(value) for name, value in kind.defaults.items()}
    given |= _canonical_arguments(call)
    _require(call, tuple(kind.arguments), given)
    noise_power, named = 0, {}
    for name, value in given.items():
        # A bound that moved would move the parameter's own range.
        if isinstance(value, Quantity) and value.hyperparameter and name not in ("lower", "upper"):
            named[name], given[name] = value.hyperparameter, Quantity(value.factor)
    if kind.scale and isinstance(scale := given[kind.scale], Quantity):
        if scale.noise_power not in (0, 1, 2):
            raise WorkbenchError("a scale must be a number, `k * sigma` or `k * sigma2`.")
        noise_power, given[kind.scale] = int(scale.noise_power), Quantity(scale.factor)
    arguments = {
        name: _number(name, given[name], positive=name in kind.positive) for name in kind.arguments
    }
    prior = Prior(call.name, arguments).times_noise(noise_power)
    prior = replace(prior, parents=prior.parents | named)
    if prior.support[0] >= prior.support[1]:
        raise WorkbenchError("lower must be below upper.")
    return prior


def _penalty(call: Call) -> Penalty:
    if call.keywords or len(call.positional) != 1:
        raise WorkbenchError(
            f"give one unnamed strength, as in {call.name}(10), or write {call.name}(auto)."
        )
    (strength,) = call.positional
    if strength is None:
        return Penalty(call.name, None)
    return Penalty(call.name, _number("the strength", strength, positive=True))


def _horseshoe(call: Call) -> Horseshoe:
    given = _bind(call, ("global_scale", "slab_scale", "slab_df"), ("nonzero",))
    if {"global_scale", "nonzero"} <= given.keys():
        raise WorkbenchError("nonzero only serves to choose global_scale. Give one of them.")
    return Horseshoe(**{name: _number(name, x, positive=True) for name, x in given.items()})


def _lkj(call: Call) -> Lkj:
    given = _bind(call, ("eta",))
    _require(call, ("eta",), given)
    return Lkj(_number("eta", given["eta"], positive=True))


def _vector(name: str, value: Value) -> tuple[float, ...]:
    if not isinstance(value, list) or not value:
        raise WorkbenchError(f"{name} must be a list of numbers, such as [0, 1].")
    return tuple(_number(f"each entry of {name}", entry) for entry in value)


def _is_positive_definite(matrix: tuple[tuple[float, ...], ...]) -> bool:
    """Whether Gaussian elimination meets only pivots that are positive beyond rounding."""
    rows = [list(row) for row in matrix]
    for index, pivot_row in enumerate(rows):
        if not pivot_row[index] > 1e-14 * abs(matrix[index][index]):
            return False
        for row in rows[index + 1 :]:
            ratio = row[index] / pivot_row[index]
            row[:] = [entry - ratio * above for entry, above in zip(row, pivot_row, strict=True)]
    return True


def _normal_inverse_wishart(call: Call) -> NormalInverseWishart:
    names = ("mu", "kappa", "nu", "psi")
    given = _bind(call, names)
    _require(call, names, given)
    mu = _vector("mu", given["mu"])
    size, nu = len(mu), _number("nu", given["nu"])
    rows = given["psi"] if isinstance(given["psi"], list) else []
    psi = tuple(_vector("each row of psi", row) for row in rows)
    if len(psi) != size or any(len(row) != size for row in psi):
        raise WorkbenchError(f"psi must be {size} lists of {size} numbers, to match mu.")
    if psi != tuple(zip(*psi, strict=True)):
        raise WorkbenchError("psi must be symmetric: make each row equal the matching column.")
    if not _is_positive_definite(psi):
        raise WorkbenchError(
            "psi must be positive definite, like a covariance matrix. Enlarge its diagonal."
        )
    if nu <= size - 1:
        raise WorkbenchError(
            f"nu is {format_number(nu)}, but must be above {size - 1} in {size} dimensions."
        )
    return NormalInverseWishart(mu, _number("kappa", given["kappa"], positive=True), nu, psi)


_OTHER_BUILDERS: dict[str, Callable[[Call], WrittenPrior]] = {
    "Ridge": _penalty,
    "Lasso": _penalty,
    "Horseshoe": _horseshoe,
    "LKJ": _lkj,
    "NormalInverseWishart": _normal_inverse_wishart,
}
