"""Metropolis within Gibbs, for any family with any group terms and learned priors.

Each factor's levels move separately. The scales then move with every effect and coefficient
keeping its place in the Normal that the rows' quadratics give, which is centred where the data are
strong and non-centred where they are weak. That Normal only proposes, so it need not be right.
"""

import math
from dataclasses import fields, replace
from functools import partial

import numpy as np

from workbench import progress
from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError
from workbench.fits.fit import Reference
from workbench.model.model import Model
from workbench.reference.chains import ChainPlan, run_chains
from workbench.reference.importance.bridge import bridge
from workbench.reference.importance.coordinates import Coordinates
from workbench.reference.importance.mixture import Mixture
from workbench.reference.integrand import row_work
from workbench.reference.learned import move_local_scales, under_horseshoe
from workbench.reference.multilevel.joint import JointNormal, factoring_work
from workbench.reference.multilevel.levels import (
    LevelNormal,
    Quadratics,
    difference_passes,
    times,
    why_not_grouped,
)
from workbench.reference.multilevel.transport import find_transports

# In rows' log likelihoods: in all, and of a sweep whose time is still mostly Python's.
_MOST_WORK, _SMALL_SWEEP = 4e9, 8e4
_MOST_SCALES, _MOST_COPIES = 30, 12
_WARM_UP = (20, 40, 60, 80)  # sweeps. The proposals are refitted after each stage.
_LEAST_SWEEPS, _LEAST_DRAWS, _MOST_SWEEPS = 150, 600, 5000
_FREEDOM = 10.0  # of the Student t that proposes a level's effects
_FRESH_SHARE = 0.8  # of proposals. The others are short steps, which free a stuck chain.
_ACCEPTANCE = np.array([0.2, 0.35, 0.35])  # for the scales, the coefficients and the rest
_RIVAL = 8.0  # in log mass, below the best peak
_POINTS_TO_WARP, _SWEEPS_A_REFIT = 300, 10
_BRIDGE_POINTS, _LARGEST_EVIDENCE_ERROR = 1000, 0.2


def _sweep_work(model: Model) -> float:
    """For one chain."""
    passes = 3 + sum(1 + len(term.columns) / 2 for term in model.groups)
    passes += (difference_passes(model) - 3) / _SWEEPS_A_REFIT
    return model.row_count * row_work(model) * passes + 2 * factoring_work(model)


def _affordable_sweeps(model: Model, chains: int) -> int:
    return min(int(_MOST_WORK / (chains * _sweep_work(model))) - sum(_WARM_UP), _MOST_SWEEPS)


def why_not(model: Model) -> str | None:
    """As a clause to follow "because"."""
    if reason := why_not_grouped(model):
        return reason
    unbounded = ~model.space.transformed[: model.coupled_count]
    if model.common_count - unbounded.sum() > _MOST_SCALES:
        return f"there are more than {_MOST_SCALES} sds, correlations and other such parameters"
    if _affordable_sweeps(model, 4) < _LEAST_DRAWS:
        return f"{len(model.names):,} parameters on {model.row_count:,} rows would take it too long"
    return None


def sample(model: Model, *, draws: int, chains: int, seed: int, may_stop: bool) -> Reference:
    """With `may_stop`, it ends once the draws are enough, or the work is spent."""
    copies = int(min(_SMALL_SWEEP / (chains * _sweep_work(model)), draws / _LEAST_SWEEPS))
    copies = min(max(copies, 1), _MOST_COPIES)
    least = max(_LEAST_SWEEPS, _LEAST_DRAWS // copies)
    sweeps = least, max(least, _affordable_sweeps(model, chains * copies))
    with np.errstate(all="ignore"), progress.task("Gibbs sampling"):
        state = _Chains(model, chains, copies, random_stream(seed, "gibbs"))
        state.warm_up()
        plan = ChainPlan(chains, draws, copies, sweeps if may_stop else None)
        posterior, (evidence, error) = run_chains(model, state.sweep, plan), state.log_evidence()
    description = (
        "An independent Metropolis-within-Gibbs sampler, which moves the scales together with "
        f"what they shrink, kept {math.prod(posterior.theta.shape[:2]):,} draws."
    )
    if model.is_proper and error < _LARGEST_EVIDENCE_ERROR:
        return Reference("gibbs", description, posterior, log_normaliser=evidence, error=error)
    return Reference("gibbs", description, posterior)


class _Chains:
    def __init__(self, model: Model, chains: int, copies: int, rng: np.random.Generator) -> None:
        found = find_transports(model)
        if not found:
            raise NoAnswerError("The Gibbs sampler found no point with a finite density.")
        (self.transport, best), self.rng = found[0], rng
        self.model, self.strides = self.transport.model, np.ones(3)
        self.horseshoe, self.ratios = under_horseshoe(model), list[Array]()
        self._propose_in(Coordinates([best]))
        # Chains start on each peak that has mass, so that R-hat shows any that they cannot leave.
        rivals = [pair for pair in found if pair[1].log_mass > best.log_mass - _RIVAL]
        starts = (rivals[chain % len(rivals)] for chain in range(chains))
        self.theta = np.vstack([own.start_near(peak, copies, rng) for own, peak in starts])
        self.total, self.heights = self.transport.rows_at(self.theta)
        self._factorise()

    def _propose_in(self, coordinates: Coordinates) -> None:
        self.coordinates = coordinates
        self.proposal = Mixture.of_peaks(np.zeros(1), *coordinates.of_peaks())

    def _factorise(self) -> None:
        self.outer = self.transport.outer_of(self.theta)
        self.normal = self.transport.normal(self.outer)

    def warm_up(self) -> None:
        transport = self.transport
        for sweeps in _WARM_UP:
            visited, seen, thetas = [], [], []
            for done in range(sweeps):
                self.sweep(tuning=0.3)
                visited.append(self.outer[:, transport.searched])
                if done % (sweeps // 10) == 0 and done >= sweeps // 5:
                    seen.append(transport.quadratics(self.theta, self.total))
                    thetas.append(self.theta.copy())
            middle = np.median(theta := np.vstack(thetas), axis=0)
            noise = transport.sharpness(middle[None]) / transport.sharpness(theta)
            transport.refit(_averaged(seen, noise), middle)
            points = np.concatenate(visited[sweeps // 5 :: 3])
            weights = np.full(len(points), 1 / len(points))
            if len(points) >= _POINTS_TO_WARP:
                self._propose_in(self.coordinates.fitted(points, weights))
            points = self.coordinates.x_of(points)
            # A chain sticks wherever the proposal is too thin, so it errs on the wide side.
            fitted = self.proposal.adapted(points, weights, split=False).components[0]
            self.proposal = Mixture((replace(fitted, root=1.1 * fitted.root, freedom=8.0),))
            self._factorise()
        self.ratios.clear()

    def _strides(self, shape: tuple[int, ...], most: float = 1.0) -> Array:
        return min(most, 1) * np.minimum(self.rng.random(shape) / (1 - _FRESH_SHARE), 1)

    def sweep(self, tuning: float = 0.0) -> Array:
        self._move_levels()
        if len(self.horseshoe):
            move_local_scales(self.model, self.theta, self.horseshoe, self.rng)
            self._factorise()
        transport, system = self.transport, self.transport.system
        self.standard = self.normal.standardise(transport.vectors_of(self.theta))
        self.log_weights = transport.log_weights(
            self.theta, self.outer, self.normal, self.standard, self.heights
        )
        shares = [self._move_scales()]
        blocks = slice(len(system.places), None), slice(system.split, len(system.places))
        for block, most in zip(blocks, self.strides[1:], strict=True):
            tried, strides = self.standard.copy(), self._strides((len(self.theta), 1), most)
            noise = self.rng.standard_normal(tried[:, block].shape)
            tried[:, block] = np.sqrt(1 - strides**2) * tried[:, block] + strides * noise
            shares.append(self._try(self.outer, self.normal, tried) if noise.size else 1.0)
        self.strides *= np.exp(tuning * (np.array(shares) - _ACCEPTANCE))
        self.strides = np.minimum(self.strides, 2)
        return self.theta

    def _proposed(self, x: Array) -> tuple[Array, Array, Array]:
        """The searched parameters there, the proposal's log density of them, and its parts."""
        (searched, log_jacobian), parts = self.coordinates.z_of(x), self.proposal.parts(x)
        return searched, np.logaddexp.reduce(parts) - log_jacobian, parts

    def _move_scales(self) -> float:
        now = self.coordinates.x_of(self.outer[:, self.transport.searched])
        _, before, parts = self._proposed(now)
        self.ratios.append(self.log_weights - before)
        strides, outer = self._strides((len(now),), self.strides[0]), self.outer.copy()
        tried = self.proposal.wander(now, parts, strides, self.rng)
        outer[:, self.transport.searched], after, _ = self._proposed(tried)
        return self._try(outer, self.transport.normal(outer), self.standard, before - after)

    def _try(
        self, outer: Array, normal: JointNormal, standard: Array, gain: Array | float = 0
    ) -> float:
        """One Metropolis step in every chain. It gives the share that moved."""
        theta = self.transport.theta_at(outer, normal, standard)
        total, heights = self.transport.rows_at(theta)
        log_weights = self.transport.log_weights(theta, outer, normal, standard, heights)
        moves = gain + log_weights - self.log_weights > -self.rng.standard_exponential(len(theta))
        self.theta[moves], self.outer[moves] = theta[moves], outer[moves]
        self.total[moves], self.heights[moves] = total[moves], heights[moves]
        self.standard[moves], self.log_weights[moves] = standard[moves], log_weights[moves]
        if normal is not self.normal:
            self.normal.adopt(normal, moves)
        return float(moves.mean())

    def log_evidence(self) -> tuple[float, float]:
        """With its standard error. Nothing proposes a horseshoe's local scales, so it has none."""
        if len(self.horseshoe):
            return math.nan, math.inf
        count = min(max(_BRIDGE_POINTS, 100 * self.transport.block), np.size(self.ratios))
        x = self.proposal.draw(2 ** int(math.log2(count)), self.rng)
        searched, densities, _ = self._proposed(x)
        log_weights = self.transport.weigh(searched, partial(self.transport.noise, rng=self.rng))
        return bridge(np.transpose(self.ratios), log_weights - densities)

    def _move_levels(self) -> None:
        """Given all else, a factor's levels are independent, so each is accepted by itself."""
        model, rng, values = self.model, self.rng, self.model.named(self.theta)
        sharpness = self.normal.sharpness[:, None]
        for levels, information in self.transport.factors:
            z, root = np.moveaxis(values[levels.term.latent.name], -1, 0), levels.root(values)
            others = self.total - levels.total(times(root, z))
            normal = LevelNormal(root * sharpness, information)
            centre = normal.mean(levels.score(self.transport.near.slopes_at(others)) * sharpness)
            now, strides = normal.standardise(z - centre), self._strides(z.shape[1:])
            before, power = _FREEDOM + np.sum(now**2, axis=0), _FREEDOM + levels.width
            noise = rng.standard_normal(z.shape) * np.sqrt(
                before / rng.chisquare(power, z.shape[1:])
            )
            standard = np.sqrt(1 - strides**2) * now + strides * noise
            tried = centre + normal.spread(standard)
            total = others + levels.total(times(root, tried))
            heights = model.log_likelihood_of(values, model.rows, total)
            gain = levels.sums(heights - self.heights) + np.sum(z**2 - tried**2, axis=0) / 2
            gain += power / 2 * np.log((_FREEDOM + np.sum(standard**2, axis=0)) / before)
            moves = gain > -rng.standard_exponential(gain.shape)
            moved = np.moveaxis(np.where(moves, tried, z), 0, -1).reshape(len(moves), -1)
            self.theta[:, model.spans[levels.term.latent.name]] = moved
            rows = moves.take(levels.codes, axis=-1)
            self.total = np.where(rows[:, None], total, self.total)
            self.heights = np.where(rows, heights, self.heights)


def _averaged(seen: list[Quadratics], noise: Array) -> Quadratics:
    """Averaged over the posterior, they suit its whole spread better than those at its mode.

    `noise` is each one's sigma over that at which the average is to hold.
    """
    stacked = (np.concatenate([getattr(each, f.name) for each in seen]) for f in fields(Quadratics))
    total, heights, slopes, curvatures, step = stacked
    parts = total, heights, (slopes.T * noise**2).T, (curvatures.T * noise**2).T, step
    return Quadratics(*(part.mean(axis=0, keepdims=True) for part in parts))
