"""Gaussian regression under any prior on the noise: only log sigma is integrated numerically."""

import math
from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.fits.estimates import Point
from workbench.fits.fit import Reference
from workbench.model.glm import Glm
from workbench.priors.densities import LOG_2PI
from workbench.priors.prior import Prior
from workbench.reference import linear, panels
from workbench.reference.conditional import Decomposition, decompose
from workbench.reference.noise_mixture import NoiseMixturePosterior
from workbench.reference.statistics import regression_factor, triangle

_REACH = 60.0  # in log sigma, either side of the first guess
_LARGEST_ERROR = 0.01


@dataclass(frozen=True)
class _Problem:
    parts: Decomposition
    prior: Prior
    exponent: int  # the parameter is sigma ** exponent
    order: int  # the joint density has a factor sigma ** -order
    log_constant: float

    @property
    def bounds(self) -> tuple[float, float]:
        lower, upper = (math.log(end) if end > 0 else -math.inf for end in self.prior.support)
        return lower / self.exponent, upper / self.exponent

    @property
    def reach(self) -> tuple[float, float]:
        lower, upper = self.bounds
        centre = min(max(math.log(self.parts.conditional.unit), lower), upper)
        return max(lower, centre - _REACH), min(upper, centre + _REACH)

    def noise(self, log_sigma: Array) -> Array:
        return np.clip(np.exp(self.exponent * log_sigma), *self.prior.support)

    def profile(self, log_sigma: Array) -> Array:
        """The log joint at the best coefficients for each sigma."""
        squares = self.parts.squares * np.exp(-2 * log_sigma)
        squares += self.parts.conditional.conflict(log_sigma)
        prior = self.prior.log_density(self.noise(log_sigma))
        # A Beta prior may be infinite at 1, which a node can be rounded to.
        prior = np.where(prior == np.inf, -np.inf, prior)
        return self.log_constant + prior - self.order * log_sigma - squares / 2

    def marginal(self, log_sigma: Array) -> Array:
        """The log joint with the coefficients integrated out, as a density of log sigma."""
        _, variances = self.parts.conditional.given(log_sigma)
        volume = self.parts.log_volume + np.sum(LOG_2PI + np.log(variances), axis=-1) / 2
        jacobian = math.log(self.exponent) + self.exponent * log_sigma
        return self.profile(log_sigma) + volume + jacobian

    @property
    def tail(self) -> float:
        if math.isfinite(self.bounds[1]):
            return math.inf
        spent = int(self.parts.conditional.growth.sum())
        return self.exponent * self.prior.tail_index + self.order - spent


def match(model: Glm) -> Reference | str:
    if reason := linear.why_not_linear(model):
        return reason
    rows, prior = linear.normal_prior_rows(model), model.parameters[-1].prior
    if "sigma" in model.known or prior is None:
        return "the noise is known"
    powers = set(rows.powers.tolist()) - {1}
    if len(powers) > 1:
        return "the priors mix fixed scales with multiples of sigma2"
    power = min(powers, default=0)
    scaled = triangle(np.vstack([regression_factor(model), rows.table[rows.powers == 1]]))

    def set_up(unit: float) -> tuple[_Problem, list[panels.LinePeak]]:
        problem = _Problem(
            decompose(scaled, rows.table[rows.powers != 1], power, unit),
            prior,
            2 if model.has_variance_prior else 1,
            model.row_count + int(rows.powers.sum()),
            rows.log_constant - model.row_count * LOG_2PI / 2,
        )
        return problem, panels.find_peaks(problem.marginal, *problem.reach)

    with np.errstate(all="ignore"):
        guess = rough_noise(scaled, model.row_count)
        problem, peaks = set_up(guess)
        # The decomposition is most accurate near the sigma it was made at.
        if abs(peaks[0].position - math.log(guess)) > 4:
            problem, peaks = set_up(math.exp(peaks[0].position))
        return _integrate(model, problem, peaks)


def rough_noise(factor: Array, count: int) -> float:
    """The root mean square residual or, where the fit is perfect, the last part to be fitted."""
    parts = np.abs(factor[:, -1])
    parts = parts[parts > 1e-14 * parts.max()]
    return float(parts[-1]) / math.sqrt(count) if len(parts) else 1.0


def _integrate(model: Glm, problem: _Problem, peaks: list[panels.LinePeak]) -> Reference | str:
    tail, (low, high) = problem.tail, problem.reach
    growth = max((order for order in (1, 2, 2 * problem.exponent, 4) if order < tail), default=0)
    table, log_normaliser, error = panels.integrate(problem.marginal, peaks, low, high, growth)
    for end, inwards in ((low, 1), (high, -1)):
        if end not in problem.bounds:
            edge, inner = problem.marginal(np.array([end, end + inwards]))
            if edge > log_normaliser - 50:
                error += math.exp(edge - log_normaliser) / max(inner - edge, 1e-12)
    if not error < _LARGEST_ERROR:
        return "sigma is too spread out, or pressed too hard against a bound, to integrate"

    def log_density(theta: Array) -> Array:
        conditional, noise = problem.parts.conditional, theta[..., -1]
        with np.errstate(all="ignore"):
            log_sigma = np.log(noise) / problem.exponent
            means, variances = conditional.given(log_sigma)
            v = (theta[..., :-1] - conditional.origin) @ problem.parts.inverse_basis.T
            squares = np.sum((v - means) ** 2 / variances, axis=-1)
            values = problem.profile(log_sigma) - squares / 2 - log_normaliser
        lower, upper = problem.prior.support
        return np.where((noise > 0) & (noise >= lower) & (noise <= upper), values, -np.inf)

    return Reference(
        "quadrature",
        "Given sigma the coefficients are exactly Normal, which leaves one dimension to "
        "integrate numerically.",
        NoiseMixturePosterior(problem.parts.conditional, table, tail),
        _mode(model, problem),
        log_normaliser,
        error,
        log_density,
    )


def _mode(model: Glm, problem: _Problem) -> Point | None:
    (low, high), conditional = problem.reach, problem.parts.conditional
    best = panels.find_peaks(problem.profile, low, high)[0].position
    # Against a bound the density can be so steep that rounding hides its last rise.
    best = next((end for end in (low, high) if abs(best - end) < 1e-10), best)
    lower, upper = problem.prior.support
    noise, unbounded = float(problem.noise(np.array(best))), False
    if problem.prior.log_density(np.array(upper)) == np.inf:
        best, noise, unbounded = high, upper, True
    elif best == high:
        if high != problem.bounds[1]:
            return None
        noise = upper
    elif best == low:
        # With as many coefficients as rows, the density can rise without end as sigma shrinks.
        noise, unbounded = max(lower, 0.0), low != problem.bounds[0]
        best = max(best, math.log(conditional.unit) - 20) if unbounded else best
    coefficients = conditional.origin + conditional.basis @ conditional.given(np.array(best))[0]
    on_boundary = model.names[-1:] if noise in (0, lower, upper) else ()
    return Point(np.append(coefficients, noise), on_boundary=on_boundary, unbounded=unbounded)
