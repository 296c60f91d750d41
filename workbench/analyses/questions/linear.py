"""Questions that turn on one weighted sum of parameters, whose exact distribution answers them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from workbench.arrays import Array
from workbench.fits.estimates import Posterior
from workbench.fits.marginals import Marginal, TransformedNormal
from workbench.model.model import Model
from workbench.reference.conjugate_linear import NormalInverseGammaPosterior, NormalPosterior
from workbench.reference.linear import leverage
from workbench.reference.marginals import StudentTMarginal
from workbench.reference.noise_mixture import NoiseMixturePosterior
from workbench.spec.expressions import Expression, evaluate, is_condition, names_in

_MOST_CALLS = 4
# For each function and a value of it: the arguments that give it, and the edge of its domain.
_CROSSINGS: dict[str, Callable[[float], tuple[float, ...]]] = {
    "abs": lambda y: (-y, y),
    "exp": lambda y: (np.log(y),),
    "invlogit": lambda y: (np.log(y) - np.log1p(-y),),
    "log": lambda y: (np.exp(y), 0.0),
    "log10": lambda y: (np.power(10.0, y), 0.0),
    "log1p": lambda y: (np.expm1(y), -1.0),
    "sqrt": lambda y: (y * y, 0.0),
}


@dataclass(frozen=True)
class Sum:
    """A constant plus weighted terms. A term is a name, or an expression that is not a sum."""

    weights: dict[Expression, float]
    constant: float = 0.0

    def plus(self, other: "Sum") -> "Sum":
        terms = self.weights | other.weights
        weights = {t: self.weights.get(t, 0.0) + other.weights.get(t, 0.0) for t in terms}
        return Sum({t: w for t, w in weights.items() if w}, self.constant + other.constant)

    def times(self, factor: float) -> "Sum":
        return Sum({t: w * factor for t, w in self.weights.items()}, self.constant * factor)

    def by_name(self) -> dict[str, float] | None:
        """The weights, if every term is a parameter."""
        if self.weights and all(
            term.kind == "name" and 0 < abs(weight) < math.inf
            for term, weight in self.weights.items()
        ):
            return {term.value: weight for term, weight in self.weights.items()}
        return None


def as_sum(node: Expression) -> Sum:
    if not names_in(node):
        return Sum({}, float(evaluate(node, {})))
    if node.kind == "brackets" or (node.kind, node.value) == ("call", "I"):
        return as_sum(node.parts[0])
    if node.kind == "negative":
        return as_sum(node.parts[0]).times(-1)
    if not node.operators or not set(node.operators) <= set("+-*/"):
        return Sum({node: 1.0})
    total = as_sum(node.parts[0])
    for sign, part in zip(node.operators, map(as_sum, node.parts[1:]), strict=True):
        if sign in "+-":
            total = total.plus(part.times(1 if sign == "+" else -1))
        elif not part.weights and part.constant:
            total = total.times(part.constant if sign == "*" else 1 / part.constant)
        elif sign == "*" and not total.weights:
            total = part.times(total.constant)
        else:
            return Sum({node: 1.0})
    return total


@dataclass(frozen=True)
class Line:
    """A question in terms of s, the parameters' sum under `weights`, the first of which is 1."""

    weights: dict[str, float]
    cuts: tuple[float, ...] = ()  # a condition's truth changes only at these values of s
    slope: float = 1.0  # a quantity is slope * s + offset
    offset: float = 0.0


def as_line(expression: Expression) -> Line | None:
    if not is_condition(expression):
        total = as_sum(expression)
        if (weights := total.by_name()) is None:
            return None
        unit, slope = _normalised(weights)
        return Line(unit, slope=slope, offset=total.constant)
    roots: list[tuple[dict[str, float], float]] = []
    for node in expression.walk():
        if set(node.operators) & {"<", "<=", ">", ">="}:
            for left, right in zip(node.parts, node.parts[1:], strict=False):
                if (found := _roots(as_sum(left).plus(as_sum(right).times(-1)), 0.0)) is None:
                    return None
                roots += found
    if not roots or any(weights != roots[0][0] for weights, _ in roots):
        return None
    return Line(roots[0][0], tuple(sorted({cut for _, cut in roots if math.isfinite(cut)})))


def _normalised(weights: dict[str, float]) -> tuple[dict[str, float], float]:
    first = weights[min(weights)]
    return {name: weights[name] / first for name in sorted(weights)}, first


def _roots(total: Sum, target: float) -> list[tuple[dict[str, float], float]] | None:
    """Where `total` can cross `target`, as values of a sum of parameters, if algebra can say."""
    if weights := total.by_name():
        unit, slope = _normalised(weights)
        return [(unit, (target - total.constant) / slope)]
    if len(total.weights) != 1:
        return None
    ((term, weight),) = total.weights.items()
    if term.kind != "call" or not weight:
        return None
    # Each call within a call can double the roots.
    if sum(inner.kind == "call" for inner in term.walk()) > _MOST_CALLS:
        return None
    roots = []
    for argument in _CROSSINGS[term.value]((target - total.constant) / weight):
        if (found := _roots(as_sum(term.parts[0]), float(argument))) is None:
            return None
        roots += found
    return roots


def marginal_along(line: Line, model: Model, posterior: Posterior) -> Marginal | None:
    """The exact distribution of the line's sum, where there is one."""
    first = next(iter(line.weights))
    if len(line.weights) == 1:
        return posterior.marginals(model)[first]
    coefficients = model.names_of("coefficient")
    if not line.weights.keys() <= set(coefficients):
        return None
    weights: Array = np.array([line.weights.get(name, 0.0) for name in coefficients])
    if isinstance(posterior, NormalPosterior | NormalInverseGammaPosterior):
        centre = float(weights @ posterior.mean)
        scale = math.sqrt(leverage(posterior.root, weights[None])[0])
        if isinstance(posterior, NormalPosterior):
            return TransformedNormal(centre, scale)
        noise = math.sqrt(posterior.scale / posterior.shape)
        return StudentTMarginal(2 * posterior.shape, centre, scale * noise)
    if isinstance(posterior, NoiseMixturePosterior):
        # The same posterior, with the sum in the place of its first term.
        given, j = posterior.conditional, coefficients.index(first)
        origin, basis = given.origin.copy(), given.basis.copy()
        origin[j], basis[j] = weights @ origin, weights @ basis
        summed = replace(posterior, conditional=replace(given, origin=origin, basis=basis))
        return summed.marginals(model)[first]
    return None
