"""Where to begin the search for a mode, whatever the scale of the data.

The likelihood's working least squares problem is joined with a Normal in place of each prior.
With unknown noise, a scan over sigma finds each region that holds mass: a prior in conflict with
the data can give two.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize_scalar

from workbench.arrays import Array, random_stream
from workbench.inference.density import Density
from workbench.inference.least_squares import with_wishart_rows
from workbench.model.model import Model
from workbench.model.space import BoxSpace, CholeskySpace, constrain, log_slope, unconstrain
from workbench.model.terms import Predictor
from workbench.model.terms.offset import total_offset
from workbench.model.variables import Variable
from workbench.priors.kernel_forms import ABSOLUTE, NO_CORE, OF_VALUE
from workbench.priors.prior import CoefficientPrior, NormalInverseWishart, Prior

_SCAN_STEP = 0.5  # in the unconstrained coordinate of the noise
_NEGLIGIBLE = 30.0  # a region this far below the best, in log mass, is ignored
_PRIOR_DRAWS = 201


@dataclass(frozen=True)
class Start:
    """A rough centre and square root of the covariance, to begin a search from."""

    u: Array
    root: Array


@dataclass(frozen=True)
class _Candidate:
    start: Start
    log_mass: float


def heavy_priors(model: Model) -> list[tuple[Array, Prior]]:
    """Those of the linear term, each with the combination of coefficients that it is about."""
    variable = model.variables[0]
    pairs = zip(_directions(variable), (p.prior for p in variable.parameters), strict=True)
    return [(direction, prior) for direction, prior in pairs if prior and _is_heavy(prior)]


def _is_heavy(prior: Prior) -> bool:
    return prior.location is not None and not prior.kind.log_concave


def _directions(variable: Variable) -> Array:
    directions = np.eye(len(variable.parameters))
    if variable.centre is not None:
        directions[0] = variable.centre
    return directions


def find_starts(density: Density, *, believe_heavy_priors: bool = True) -> list[Start]:
    """One for each region that may hold a mode, the likeliest first."""
    if isinstance(prior := density.model.variables[0].joint_prior, NormalInverseWishart):
        return [_multivariate_start(density, prior)]
    guess = _Guesser(density, believe_heavy_priors)
    if density.noise is None:
        return [guess.at(0.0).start]
    scan = guess.scan()
    grid = sorted(scan)
    masses = np.array([-np.inf, *(scan[v] for v in grid), -np.inf])
    peaks = (masses[1:-1] > masses[:-2]) & (masses[1:-1] >= masses[2:])
    found = [guess.refined(grid[i]) for i in np.flatnonzero(peaks)] or [guess.at(grid[0])]
    found.sort(key=lambda candidate: -candidate.log_mass)
    return [c.start for c in found[:3] if c.log_mass >= found[0].log_mass - _NEGLIGIBLE]


def _multivariate_start(density: Density, prior: NormalInverseWishart) -> Start:
    d = len(prior.mu)
    space, factor = CholeskySpace(d), np.linalg.qr(with_wishart_rows(density.factor, prior), "r")
    weight = density.model.row_count + prior.nu + (d + 1) / 2
    chol = factor[1:, 1:].T * np.sign(np.diag(factor)[1:]) / math.sqrt(weight)
    u = space.pack(factor[0, 1:] / factor[0, 0], chol)
    u[space.transformed] = np.log(u[space.transformed])
    sds = np.linalg.norm(chol, axis=1)
    scales = np.where(space.transformed, 1, space.pack(sds, np.outer(sds, np.ones(d))))
    return Start(u, np.diag(scales) / math.sqrt(weight))


def inside(value: float, margin: float, lower: float, upper: float) -> float:
    """The coordinate of `value`, moved at least `margin` inside its bounds."""
    margin = min(margin, (upper - lower) / 4)
    return float(unconstrain(np.clip(value, lower + margin, upper - margin), lower, upper))


class _Guesser:
    """The coefficients of the mean's linear term come first in theta, and are solved for."""

    def __init__(self, density: Density, believe_heavy_priors: bool) -> None:
        assert isinstance(density.space, BoxSpace)
        self.density, self.model, self.data = density.rounded(), density.model, density.factor
        self.bounds, self.width = density.space.bounds, self.data.shape[1] - 1
        self.typical, self.spreads = self._typical_values()
        self.roots, self.row_noise = np.diag(self.spreads), self.model.known.get("sigma", 1.0)
        self._level_the_formulas()
        self.prior_rows, self.prior_powers = self._normal_priors(believe_heavy_priors)

    def _typical_values(self) -> tuple[Array, Array]:
        """A coordinate and its spread for each parameter that least squares leaves out."""
        model, rng = self.model, random_stream(0, "starts")
        typical = {aux.name: aux.typical for aux in model.family.auxiliary}
        u = np.zeros(len(self.bounds))
        spreads = np.full(len(u), 1 / math.sqrt(model.observation_count))
        for variable in model.parents_first:
            values = model.named(model.space.constrain(u))
            for j, parameter in enumerate(variable.parameters, model.spans[variable.name].start):
                prior = parameter.prior
                if variable.role == "auxiliary":
                    u[j] = inside(typical.get(variable.name, 1.0), 1, *self.bounds[j])
                elif variable.role != "coefficient" and prior and prior.kind.proper:
                    draws = unconstrain(prior.draw(rng, _PRIOR_DRAWS, values), *self.bounds[j])
                    low, u[j], high = np.quantile(draws, [0.25, 0.5, 0.75])
                    spreads[j] = (high - low) / 2
        return u, spreads

    def _level_the_formulas(self) -> None:
        """An auxiliary parameter that has a formula starts at one value in every row."""
        model = self.model
        for aux in model.family.auxiliary:
            predictor, value = model.auxiliary[aux.name], aux.typical
            if not (isinstance(predictor, Predictor) and (term := predictor.terms[0]).variables):
                continue
            if aux.name == "sigma":
                left = abs(self.data[-1, -1]) or np.linalg.norm(self.data[:, -1]) or 1.0
                value = self.row_noise = left / math.sqrt(model.observation_count)
            design, span = model.rows.encoded[term.name], model.spans[term.variables[0].name]
            ridge = np.diag(1e-8 * np.linalg.norm(design, axis=0) + ~design.any(axis=0))
            root = np.linalg.inv(np.linalg.qr(np.vstack([design, ridge]), mode="r"))
            level = aux.link.apply(np.full(len(design), value))
            level -= total_offset(predictor, model.rows.encoded)
            self.typical[span], self.roots[span, span] = root @ (level @ (design @ root)), root

    def _normal_priors(self, believe_heavy_priors: bool) -> tuple[Array, Array]:
        """Rows [a, b] for terms exp(-(a·w - b)² / 2), and the power of sigma that divides each."""
        variable = self.model.variables[0]
        if isinstance(joint := variable.joint_prior, CoefficientPrior):
            rows = np.column_stack([joint.root, joint.root @ joint.mean])
            return rows, np.full(self.width, joint.noise_power)
        directions, kept, powers = _directions(variable), [], []
        lengths = np.linalg.norm(self.data, axis=0)
        values = self.model.named(self.model.space.constrain(self.typical))
        for j, (direction, parameter) in enumerate(
            zip(directions, variable.parameters, strict=True)
        ):
            prior = parameter.prior
            if prior and prior.has_hyperparameters:
                prior = Prior(prior.distribution, prior.given(values))
            if not prior or not (form := prior.kernel_form) or self._is_linked_rate:
                continue
            if form.core != NO_CORE and form.argument == OF_VALUE and not form.log_weight:
                sd = form.scale * (math.sqrt(2) if form.core == ABSOLUTE else 1)
                power = prior.noise_power
                if _is_heavy(prior) and not believe_heavy_priors:
                    # Wide enough for this column to account for the response many times over.
                    sd, power = max(sd, 30 * lengths[-1] / (lengths[j] or np.inf)), 0
                kept.append(np.append(direction, form.location) / sd)
                powers.append(power)
        return np.reshape(kept, (-1, self.width + 1)), np.array(powers, float)

    @property
    def _is_linked_rate(self) -> bool:
        return self.model.direct and self.model.family.link.name != "identity"

    def _sigma(self, v: float) -> float:
        noise = self.density.noise
        if noise is None:
            return self.row_noise
        value = float(constrain(np.array(v), *self.bounds[noise]))
        return math.sqrt(value) if self.model.has_variance_prior else value

    def at(self, v: float) -> _Candidate:
        """The guess when the noise's coordinate is `v`."""
        width, sigma = self.width, self._sigma(v)
        stacked = np.vstack(
            [self.data / sigma, self.prior_rows / sigma ** self.prior_powers[:, None]]
        )
        lengths = np.linalg.norm(stacked[:, :-1], axis=0)
        lengths[lengths == 0] = 1.0
        # A trace of ridge, for directions that only a prior unlike a Normal pins down.
        ridge = np.column_stack([np.diag(1e-14 * lengths), np.zeros(width)])
        factor = np.linalg.qr(np.vstack([stacked, ridge]), mode="r")
        if not np.isfinite(factor).all():
            return _Candidate(Start(np.zeros(len(self.bounds)), np.eye(len(self.bounds))), -np.inf)
        precision = factor[:width, :width]
        estimate = solve_triangular(precision, factor[:width, -1])

        u, root = self.typical.copy(), self.roots.copy()
        u[:width] = estimate
        bounded = np.flatnonzero(self.model.space.transformed[:width])
        for j in bounded.tolist():
            if self._is_linked_rate:
                rate = float(self.model.family.link.invert(estimate[j]))
                u[j] = inside(rate, 1e-3 * min(rate, abs(1 - rate) or 1), *self.bounds[j])
            else:
                u[j] = inside(estimate[j], 1 / lengths[j], *self.bounds[j])
                precision[:, j] *= np.exp(log_slope(u[j], *self.bounds[j]))
        if len(bounded):
            precision = np.linalg.qr(np.vstack([precision, np.eye(width)[bounded]]), mode="r")
        root[:width, :width] = solve_triangular(precision, np.eye(width))
        if self.density.noise is not None:
            u[self.density.noise] = v
        log_mass = self.density(u)[0] - np.log(np.abs(np.diag(precision))).sum()
        return _Candidate(Start(u, root), log_mass if np.isfinite(log_mass) else -np.inf)

    def scan(self) -> dict[float, float]:
        """The log mass from above the response's own size to below the least squares residual."""
        assert self.density.noise is not None
        root_n = math.sqrt(self.model.observation_count)
        largest = float(np.linalg.norm(self.data[:, -1])) / root_n or 1.0
        residual = abs(self.data[-1, -1]) / root_n if len(self.data) > self.width else 0.0
        smallest = max(residual, 1e-12 * largest) if residual else 1e-3 * largest
        power = 2 if self.model.has_variance_prior else 1
        ends = self.bounds[self.density.noise]
        low, high = (inside(s**power, s**power * 1e-3, *ends) for s in (smallest, 2 * largest))
        step = _SCAN_STEP * power * (3 if self.width > 100 else 1)
        masses = {v: self.at(v).log_mass for v in np.arange(low - step, high + step, step).tolist()}
        # A strong prior can put the mass outside that range.
        for direction, edge in ((-1, min(masses)), (1, max(masses))):
            for _ in range(100):
                if masses[edge] < max(masses.values()):
                    break
                edge += direction * step
                masses[edge] = self.at(edge).log_mass
        self.step = step
        return masses

    def refined(self, v: float) -> _Candidate:
        precision = 0.1 / math.sqrt(self.model.observation_count)
        v = minimize_scalar(
            lambda x: min(-self.at(x).log_mass, 1e300),
            bounds=(v - self.step, v + self.step),
            options={"xatol": precision},
        ).x
        best, h = self.at(v), 10 * precision
        curvature = (2 * best.log_mass - self.at(v - h).log_mass - self.at(v + h).log_mass) / h**2
        if 0 < curvature < np.inf:
            noise = self.density.noise
            best.start.root[noise, noise] = min(curvature**-0.5, 2.0)
        return best
