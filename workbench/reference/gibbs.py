"""A Gibbs sampler for Gaussian regression with Laplace, Student t or Cauchy priors.

Each is a Normal with a latent variance (Park and Casella, 2008). A sweep draws the coefficients
all at once, then sigma, then the variances.
"""

import math

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Draws
from workbench.fits.fit import Reference
from workbench.model.glm import Glm, as_glm
from workbench.model.model import Model
from workbench.reference import linear
from workbench.reference.density import log_prior
from workbench.reference.noise_quadrature import rough_noise
from workbench.reference.scale_mixture import MIXTURES, ScaleMixture, draw_coefficients, log_volume

_WARM_UP = 200  # sweeps, before and again after lost chains are called back
_WORK_A_DRAW = 1e7  # floating-point operations; above it, several draws share a sweep
_MOST_DRAWS_A_SWEEP = 10
_WINDOW = np.arange(24)


def why_not(model: Model) -> str | None:
    glm = as_glm(model)
    allowed = ("Normal", "Flat", *MIXTURES)
    if reason := glm if isinstance(glm, str) else linear.why_not_linear(glm, allowed):
        return (
            "gibbs samples Gaussian regression whose coefficients have Laplace, StudentT, Cauchy, "
            f"Normal or Flat priors, but {reason}. Use `nuts`."
        )
    return None


def sample(model: Model, *, draws: int, chains: int, seed: int) -> Reference:
    glm, reason = as_glm(model), why_not(model)
    if reason or isinstance(glm, str):
        raise NoAnswerError(reason)
    with np.errstate(all="ignore"):
        state = _Chains(glm, max(chains, 2), random_stream(seed, "gibbs"))
        work = state.mixture.work * (2 if state.collapses else 1)
        batch = min(math.ceil(work / _WORK_A_DRAW), _MOST_DRAWS_A_SWEEP)
        state.warm_up(_WARM_UP if batch == 1 else _WARM_UP // 4)
        sweeps = [state.sweep(batch)[:chains] for _ in range(math.ceil(draws / batch))]
    theta = np.concatenate(sweeps, axis=1)[:, :draws]
    if not np.isfinite(theta).all():
        raise NoAnswerError(
            "The Gibbs sampler left the range of floating-point numbers. Give less vague priors."
        )
    description = (
        "An independent Gibbs sampler, which treats each prior as a Normal of unknown variance, "
        f"made {chains * draws:,} draws"
    )
    shared = f", {batch} for each update of those variances" if batch > 1 else ""
    caution = ""
    if glm.row_count <= glm.coefficient_count and np.any(state.mixture.freedom <= 2):
        caution = " With so few rows and such heavy tails, some sds may not exist: use intervals."
    return Reference("gibbs", f"{description}{shared}.{caution}", Draws(theta))


class _Chains:
    def __init__(self, model: Glm, count: int, rng: np.random.Generator) -> None:
        self.model, self.rng, self.mixture = model, rng, ScaleMixture.of(model)
        self.noise_prior = None if "sigma" in model.known else model.parameters[-1].prior
        self.exponent = 2 if model.has_variance_prior else 1
        # With few rows to spare, sigma and the coefficients hold each other in place.
        few_rows = model.row_count < 4 * model.coefficient_count + 10
        self.collapses = self.noise_prior is not None and few_rows
        self.spacing = np.full(count, 0.5 / math.sqrt(self.mixture.order))
        self.stride = 3 * self.spacing
        self.variances, self.log_sigma = self._starts(count)

    def _starts(self, count: int) -> tuple[Array, Array]:
        """Half the chains believe the data and half the priors, as each may have its own mode."""
        mixture, by_data = self.mixture, np.arange(count) % 2 == 0
        variances = np.ones((count, self.model.coefficient_count))
        variances[np.ix_(by_data, np.append(mixture.laplace, mixture.student))] = 1e16
        if self.noise_prior is None:
            return variances, np.full(count, math.log(self.model.known["sigma"]))
        least = rough_noise(mixture.data, mixture.row_count)
        most = float(np.linalg.norm(mixture.data[:, -1])) / math.sqrt(mixture.row_count)
        noise = np.where(by_data, least, max(least, most)) ** self.exponent
        lower, upper = self.noise_prior.support
        margin = (upper - lower) / 100 if math.isfinite(upper) else 0.0
        noise = np.where(noise <= lower, lower + margin, np.minimum(noise, upper - margin))
        return variances, np.log(noise) / self.exponent

    def warm_up(self, sweeps: int) -> None:
        for _ in range(sweeps):
            theta = self.sweep(1, tuning=1.0)
        self._call_back(theta[:, 0])
        for done in range(sweeps):
            self.sweep(1, tuning=1 - done / sweeps)

    def _call_back(self, theta: Array) -> None:
        """Move chains out of modes of negligible mass. Rival modes are left for R-hat to show."""
        mixture, width = self.mixture, self.model.coefficient_count
        log_sigma = np.log(theta[:, -1]) / self.exponent if self.noise_prior else self.log_sigma
        misfit = mixture.residual_squares(theta[:, :width]) * np.exp(-2 * log_sigma) / 2
        log_mass = log_prior(self.model, theta) - misfit
        log_mass += (self.exponent - mixture.row_count) * log_sigma
        log_mass += log_volume(mixture.factors(self.variances, self.log_sigma))
        log_mass = np.nan_to_num(log_mass, nan=-np.inf)
        best = np.argmax(log_mass)
        lost = log_mass < log_mass[best] - 12 - 4 * math.sqrt(width)
        for values in (self.variances, self.log_sigma, self.spacing, self.stride):
            values[lost] = values[best]

    def sweep(self, count: int, tuning: float = 0.0) -> Array:
        """Values of theta, with shape (chains, count, parameters)."""
        mixture = self.mixture
        factors = mixture.factors(self.variances, self.log_sigma)
        if self.collapses:
            self._move_sigma_alone(factors, tuning)
        theta = draw_coefficients(factors, count, self.rng)
        coefficients = theta[:, -1]
        residuals = mixture.prior_residuals(coefficients)
        if self.noise_prior is not None:
            noise = np.exp(self.exponent * self.log_sigma).repeat(count).reshape(-1, count, 1)
            theta = np.concatenate([theta, noise], axis=-1)
            self._move_sigma(coefficients, residuals, tuning)
        self.variances = mixture.draw_variances(residuals, self.log_sigma, self.rng)
        return theta

    def _log_prior(self, log_sigma: Array) -> Array:
        assert self.noise_prior is not None
        log_noise = self.exponent * log_sigma
        return self.noise_prior.log_density(np.exp(log_noise)) + log_noise

    def _move_sigma_alone(self, factors: Array, tuning: float) -> None:
        """A Metropolis step with the coefficients integrated out; `factors` follows it."""
        mixture, now = self.mixture, self.log_sigma
        proposed = now + self.stride * self.rng.standard_normal(len(now))
        others = mixture.factors(self.variances, proposed)
        before, after = self._log_prior(np.array([now, proposed]))
        gain = mixture.log_marginal(others, proposed) - mixture.log_marginal(factors, now)
        accepted = gain + after - before > -self.rng.standard_exponential(len(now))
        factors[accepted], self.log_sigma = others[accepted], np.where(accepted, proposed, now)
        if tuning:
            self.stride = np.minimum(self.stride * np.exp(tuning * (accepted - 0.4) / 2), 10.0)

    def _move_sigma(self, coefficients: Array, residuals: Array, tuning: float) -> None:
        """Choose, by their density, among evenly spaced values placed at random round this one.

        Every value in the window is as likely to have produced it, so the move is exact.
        """
        mixture, rng, count = self.mixture, self.rng, len(coefficients)
        place, stretch = rng.random((2, count, 1))
        offsets = _WINDOW - np.floor(place * len(_WINDOW))
        tried = self.log_sigma[:, None] + offsets * (0.5 + stretch) * self.spacing[:, None]
        squares, precision = residuals**2 / self.variances, np.exp(-2 * tried)
        linear_part = mixture.residual_squares(coefficients) + squares @ (mixture.powers == 1)
        square_part = squares @ (mixture.powers == 2)
        misfit = precision * (linear_part[:, None] + precision * square_part[:, None])
        heights = self._log_prior(tried) - mixture.order * tried - misfit / 2
        heights = np.where(heights < np.inf, heights, -np.inf) + rng.gumbel(size=tried.shape)
        chosen = np.arange(count), heights.argmax(axis=1)
        self.log_sigma = tried[chosen]
        if tuning:
            jump = np.minimum(np.abs(offsets[chosen]), 5)
            self.spacing = np.minimum(self.spacing * np.exp(tuning * (jump - 1.5) / 8), 1.0)
