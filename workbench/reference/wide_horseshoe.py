"""A Gibbs sampler for the horseshoe on few rows, at a cost linear in the coefficients.

It works with the rows' covariance (Bhattacharya, Chakraborty and Mallick, 2016), and moves the
global scales with every coefficient integrated out (Johndrow, Orenstein and Bhattacharya, 2020).
Logistic rows are Gaussian given a Pólya-Gamma precision each (Polson, Scott and Windle, 2013).
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from workbench import progress
from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError
from workbench.fits.fit import Reference
from workbench.model.horseshoe import GLOBAL, LOCAL, SLAB
from workbench.model.hyperparameters import typical_values
from workbench.model.model import Model
from workbench.model.variables import Variable
from workbench.reference.chains import ChainPlan, run_chains
from workbench.reference.column_moves import ColumnMoves
from workbench.reference.learned import log_scale_prior, move_local_scales, under_horseshoe

_MOST_WORK, _WORK_A_SWEEP, _WORK_A_CHAIN = 2e12, 3e7, 1.5e6  # floating-point operations
_WARM_UP, _LEAST_SWEEPS = 500, 1000
_ROWS_A_COEFFICIENT = 4  # with more, the rows' covariance is the larger matrix by far
_GAMMA_TERMS = 16
_FAINTEST_NOISE = 1e-11  # as a share of a row's variance


def _sweep_work(model: Model) -> float:
    """For one chain."""
    rows, count = model.row_count, len(under_horseshoe(model))
    return 2 * rows**2 * (count + rows) + 3000 * count + _WORK_A_CHAIN


def _affordable_sweeps(model: Model, chains: int) -> int:
    return int(_MOST_WORK / (chains * _sweep_work(model) + _WORK_A_SWEEP)) - _WARM_UP


def suits(model: Model) -> bool:
    coefficients, shrunk = model.variables[0], under_horseshoe(model)
    others = (p.prior for j, p in enumerate(coefficients.parameters) if j not in set(shrunk))
    noise = model.auxiliary.get("sigma")
    scales = {GLOBAL, SLAB, LOCAL, noise.name if isinstance(noise, Variable) else GLOBAL}
    return (
        model.row_count <= _ROWS_A_COEFFICIENT * len(shrunk)
        and {variable.name for variable in model.variables[1:]} == scales
        and all(p and p.distribution in ("Normal", "Flat") and not p.parents for p in others)
        and _affordable_sweeps(model, 4) >= _LEAST_SWEEPS
        and _has_plain_rows(model)
    )


def _has_plain_rows(model: Model) -> bool:
    """Whether its likelihood is the one assumed here, which a link or censoring would change."""
    if model.family_name not in ("gaussian", "binomial", "bernoulli"):
        return False
    y, values = model.rows.response, model.named(np.ones(len(model.names)))
    totals = np.array([[0.3], [-0.8], [1.1]]) + y * model.family.normal + np.zeros(len(y))
    if model.family.normal:
        assumed = -(((y - totals) / values.get("sigma", np.nan)) ** 2) / 2
    else:
        assumed = y * totals - model.rows.size * np.logaddexp(0, totals)
    with np.errstate(all="ignore"):
        found = model.log_likelihood_at(values, model.rows, totals)
    return np.allclose(found[1:] - found[0], assumed[1:] - assumed[0]) and model.rows.size.min() > 0


def polya_gamma(shape: Array, tilt: Array, rng: np.random.Generator) -> Array:
    """The first terms of its series of Gammas, and one more with the others' mean and variance."""
    tilt = np.maximum(np.abs(tilt), 1e-2)  # below this the formulas cancel, and nothing changes
    orders = np.arange(_GAMMA_TERMS)[:, None, None] + 0.5
    weights = 2 / ((2 * np.pi * orders) ** 2 + tilt**2)
    ratio = np.tanh(tilt / 2)
    mean = ratio / (2 * tilt) - weights.sum(axis=0)
    variance = (2 * ratio - tilt * (1 - ratio**2)) / (4 * tilt**3) - np.sum(weights**2, axis=0)
    first = np.sum(weights * rng.standard_gamma(shape, weights.shape), axis=0)
    return first + rng.gamma(shape * mean**2 / variance, variance / mean)


def sample(model: Model, *, draws: int, chains: int, seed: int, may_stop: bool) -> Reference:
    """With `may_stop`, it ends once the draws are enough, or the work is spent."""
    copies = int(max(min(_WORK_A_SWEEP / (chains * _sweep_work(model)), draws / _LEAST_SWEEPS), 1))
    sweeps = _LEAST_SWEEPS, max(_affordable_sweeps(model, chains * copies), _LEAST_SWEEPS)
    with np.errstate(all="ignore"), progress.task("Gibbs sampling"):
        state = _WideChains(model, chains * copies, random_stream(seed, "gibbs"))
        for done in range(_WARM_UP):
            state.sweep(tuning=0.3 * (1 - done / _WARM_UP))
        plan = ChainPlan(chains, draws, copies, sweeps if may_stop else None)
        posterior = run_chains(model, state.sweep, plan)
    if state.faint > 0.01 * state.sweeps or not np.isfinite(posterior.theta).all():
        raise NoAnswerError("The noise is too small beside the signal for the Gibbs sampler.")
    description = (
        "An independent Gibbs sampler, which moves the horseshoe's global scales with the "
        f"coefficients integrated out, kept {math.prod(posterior.theta.shape[:2]):,} draws."
    )
    return Reference("gibbs", description, posterior)


@dataclass
class _Collapsed:
    """Each chain's rows, with the coefficients integrated out."""

    variances: Array  # the shrunk coefficients' priors'
    signal: Array  # the covariance that those give the rows
    noise: Array
    lower: Array  # the Cholesky factor of both together
    factor: Array  # of the least squares of the other coefficients
    height: Array


class _WideChains:
    def __init__(self, model: Model, count: int, rng: np.random.Generator) -> None:
        self.model, self.rng, self.shrunk = model, rng, under_horseshoe(model)
        coefficients, rows = model.variables[0], model.rows
        self.width = len(coefficients.parameters)
        self.plain = np.setdiff1d(np.arange(self.width), self.shrunk)
        # The first coefficient is taken at the predictors' means, if its prior is.
        self.centre = np.zeros(self.width)
        if coefficients.centre is not None:
            self.centre[1:] = coefficients.centre[1:]
        design = rows.design - rows.design[:, :1] * self.centre
        self.wide, self.narrow = design[:, self.shrunk].copy(), design[:, self.plain]
        self.priors = np.zeros((len(self.plain) + 1,) * 2)
        for row, j in enumerate(self.plain):
            if (prior := coefficients.parameters[j].prior) and prior.distribution == "Normal":
                mu, sigma = prior.arguments["mu"], prior.arguments["sigma"]
                self.priors[row, [row, -1]] = 1 / sigma, mu / sigma
        self.column_moves = None
        if len(self.shrunk) > len(rows):
            first = self.priors[0, [0, -1]]
            self.column_moves = ColumnMoves(model, self.shrunk, self.wide, first, rng)
        self.theta = np.zeros((count, len(model.names)))
        self.offset = model.mean.evaluate(model.named(self.theta[0]), rows.encoded)
        for name, value in typical_values(model).items():
            self.theta[:, model.spans[name]] = value
        self.theta[:, model.spans[GLOBAL]] *= np.exp(rng.normal(0, 1.5, (count, 1)))
        self.noise_names = [name for name in ("sigma", "sigma2") if name in model.spans]
        for name in self.noise_names:
            lower, upper = model.parameters[model.spans[name].start].support
            guess = (rows.response.std() or 1) ** (1 + model.has_variance_prior)
            self.theta[:, model.spans[name]] = min(lower + guess, (lower + upper) / 2)
        self.strides = dict.fromkeys([GLOBAL, SLAB, *self.noise_names, "size"], 0.5)
        self.sweeps, self.faint, self.linear = 0, 0.0, np.zeros((count, 2, len(rows)))

    def sweep(self, tuning: float = 0.0) -> Array:
        model, rows, rng = self.model, self.model.rows, self.rng
        self.sweeps, self.tuning = self.sweeps + 1, tuning
        self.response, self.noise = (rows.response - self.offset)[None], None
        if not model.family.normal:
            self._move_size()
            self.noise = 1 / polya_gamma(rows.size, self.offset + self.linear.sum(axis=1), rng)
            self.response = (rows.response - rows.size / 2) * self.noise - self.offset
        now = self._collapsed(self.theta)
        for name in (SLAB if self.sweeps % 3 == 0 else GLOBAL, *self.noise_names):
            self._move_scale(name, now)
        self._draw_coefficients(now)
        self.faint += np.mean(now.noise < _FAINTEST_NOISE * np.diagonal(now.signal, 0, 1, 2))
        move_local_scales(model, self.theta, self.shrunk, rng)
        return self.theta

    def _collapsed(self, theta: Array, same_signal: _Collapsed | None = None) -> _Collapsed:
        values, count = self.model.named(theta), len(self.wide)
        if same_signal:
            variances, signal = same_signal.variances, same_signal.signal
        else:
            variances = 1 / ((values[GLOBAL] * values[LOCAL].T) ** -2 + 1 / values[SLAB]).T
            scaled = (self.wide * sds for sds in np.sqrt(variances))
            signal = np.array([own @ own.T for own in scaled])
        noise = np.empty((len(theta), count))
        noise[:] = values["sigma"][..., None] ** 2 if self.noise is None else self.noise
        lower = signal + noise[..., None] * np.eye(count)
        table = np.zeros((len(theta), count + len(self.priors), len(self.priors)))
        table[:, :count, :-1], table[:, :count, -1] = self.narrow, self.response
        table[:, count:] = self.priors
        for own, columns in zip(lower, table[:, :count], strict=True):
            root, failed = lapack.dpotrf(own, lower=True)
            own[:], columns[:] = np.nan if failed else root, lapack.dtrtrs(root, columns, 1)[0]
        factor = np.linalg.qr(table, mode="r")
        pivots = np.hstack([np.diagonal(lower, 0, 1, 2), np.diagonal(factor, 0, 1, 2)[:, :-1]])
        height = -np.log(np.abs(pivots)).sum(axis=1) - factor[:, -1, -1] ** 2 / 2
        return _Collapsed(variances, signal, noise, lower, factor, height)

    def _factors(self, name: str) -> Array:
        return np.exp(self.strides[name] * self.rng.standard_normal(len(self.theta)))

    def _prior_gain(self, name: str, factors: Array) -> Array:
        now = self.theta[:, self.model.spans[name].start]
        return np.diff(log_scale_prior(self.model, name, np.array([now, now * factors])), axis=0)[0]

    def _accepted(self, name: str, gain: Array) -> Array:
        moves = gain > -self.rng.standard_exponential(len(gain))
        self.strides[name] *= math.exp(self.tuning * (moves.mean() - 0.4))
        return moves

    def _move_scale(self, name: str, now: _Collapsed) -> None:
        factors, tried = self._factors(name), self.theta.copy()
        tried[:, self.model.spans[name].start] *= factors
        then = self._collapsed(tried, now if name in self.noise_names else None)
        moves = self._accepted(name, then.height - now.height + self._prior_gain(name, factors))
        self.theta[moves] = tried[moves]
        for own, new in zip(vars(now).values(), vars(then).values(), strict=True):
            own[moves] = new[moves]

    def _move_size(self) -> None:
        """Nearly separated classes leave the size of the whole fit open, so it moves as one."""
        model, factors = self.model, self._factors("size")
        shrunk, others = self.linear[:, 0], self.offset + self.linear[:, 1]
        totals = others + np.array([shrunk, shrunk * factors[:, None]])
        now, then = model.log_likelihood_at({}, model.rows, totals).sum(axis=-1)
        gain = then - now + self._prior_gain(GLOBAL, factors) + self._prior_gain(SLAB, factors**2)
        factors = np.where(self._accepted("size", gain), factors, 1)[:, None]
        self.linear[:, 0] *= factors
        self.theta[:, model.spans[GLOBAL]] *= factors
        self.theta[:, model.spans[SLAB]] *= factors**2

    def _draw_coefficients(self, now: _Collapsed) -> None:
        normal, factor = self.rng.standard_normal, now.factor[:, :-1]
        target = factor[..., -1:] + normal(factor[..., -1:].shape)
        plain = np.linalg.solve(factor[..., :-1], target)[..., 0]
        shrunk = np.sqrt(now.variances) * normal(now.variances.shape)
        left = self.response - plain @ self.narrow.T - shrunk @ self.wide.T
        left -= np.sqrt(now.noise) * normal(left.shape)
        pulls = [lapack.dpotrs(*pair, lower=True)[0] for pair in zip(now.lower, left, strict=True)]
        shrunk += now.variances * (pulls @ self.wide)
        self.theta[:, self.shrunk], self.theta[:, self.plain] = shrunk, plain
        if self.column_moves:
            self.column_moves(
                self.theta, self.offset + shrunk @ self.wide.T + plain @ self.narrow.T
            )
            shrunk, plain = self.theta[:, self.shrunk], self.theta[:, self.plain]
        self.linear = np.stack([shrunk @ self.wide.T, plain @ self.narrow.T], axis=1)
        self.theta[:, 0] -= self.theta[:, : self.width] @ self.centre
