"""Metropolis within Gibbs, for any family and any number of grouping factors.

Each factor's levels move separately. The scales then move with every effect and coefficient
keeping its place in the Normal that the rows' quadratics give, which is centred where the data are
strong and non-centred where they are weak. That Normal only proposes, so it need not be right.
"""

from dataclasses import replace

import numpy as np

from workbench import progress
from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Draws, affordable_draws
from workbench.fits.fit import Reference
from workbench.model.model import Model
from workbench.reference.importance.mixture import Mixture
from workbench.reference.integrand import row_work
from workbench.reference.multilevel.joint import factoring_work
from workbench.reference.multilevel.levels import (
    LevelNormal,
    Quadratics,
    times,
    why_not_grouped,
)
from workbench.reference.multilevel.transport import find_transports

_MOST_WORK = 4e9  # in rows' log likelihoods
_MOST_SCALES = 30
_WARM_UP = (20, 40, 60, 80)  # sweeps. The proposals are refitted after each stage.
_LEAST_SWEEPS, _ENOUGH_DRAWS = 750, 1000
_FREEDOM = 10.0  # of the Student t that proposes a level's effects
_FRESH_SHARE = 0.8  # of proposals. The others are short steps, which free a stuck chain.
_ACCEPTANCE = 0.35
_RIVAL = 8.0  # in log mass, below the best peak


def _affordable_sweeps(model: Model, chains: int) -> int:
    passes = 3 + sum(1 + len(term.columns) / 2 for term in model.groups)
    work = model.row_count * row_work(model) * passes + factoring_work(model)
    return int(_MOST_WORK / (chains * work)) - sum(_WARM_UP)


def why_not(model: Model) -> str | None:
    """As a clause to follow "because"."""
    if reason := why_not_grouped(model):
        return reason
    if model.common_count - len(model.variables[0].parameters) > _MOST_SCALES:
        return f"there are more than {_MOST_SCALES} sds, correlations and other such parameters"
    if _affordable_sweeps(model, 4) < _LEAST_SWEEPS:
        effects = len(model.names) - model.common_count
        return f"{effects:,} group effects on {model.row_count:,} rows would take it too long"
    return None


def sample(model: Model, *, draws: int, chains: int, seed: int, may_stop: bool) -> Reference:
    """With `may_stop`, it ends early once the draws are enough, or the work is spent."""
    most = min(draws, max(_affordable_sweeps(model, chains), _LEAST_SWEEPS)) if may_stop else draws
    common, whole, stride = list[Array](), list[Array](), 1
    with np.errstate(all="ignore"), progress.task("Gibbs sampling"):
        state = _Chains(model, chains, random_stream(seed, "gibbs"))
        state.warm_up()
        for done in range(most):
            if may_stop and done >= _LEAST_SWEEPS and done % 250 == 0 and _are_enough(common):
                break
            state.sweep()
            common.append(state.theta[:, : model.common_count].copy())
            if done % stride == 0:
                whole.append(state.theta.copy())
            if len(whole) > 2 and affordable_draws(model, count := chains * len(whole)) < count:
                whole, stride = whole[::2], 2 * stride
    kept = np.stack(whole, axis=1)
    posterior = Draws(kept) if stride == 1 else Draws(np.stack(common, axis=1), {}, kept, stride)
    description = (
        "An independent Metropolis-within-Gibbs sampler, which moves the levels' effects "
        f"separately and then with the common parameters, made {chains * len(common):,} draws."
    )
    return Reference("gibbs", description, posterior)


def _are_enough(common: list[Array]) -> bool:
    from arviz_stats.base import array_stats

    values = np.transpose(common)
    values = (values - values[:, :1, :1]) / values.std(axis=(1, 2), keepdims=True)
    tails = array_stats.ess(values, method="tail", prob=(0.05, 0.95))
    return bool(min(array_stats.ess(values).min(), 1.5 * tails.min()) >= _ENOUGH_DRAWS)


class _Chains:
    def __init__(self, model: Model, count: int, rng: np.random.Generator) -> None:
        found = find_transports(model)
        if not found:
            raise NoAnswerError("The Gibbs sampler found no point with a finite density.")
        (self.transport, best), self.rng = found[0], rng
        self.model, self.strides = self.transport.model, np.ones(3)
        self.origin, self.axes = best.position, best.root
        size = len(self.origin)
        self.proposal = Mixture.of_peaks(np.zeros(1), np.zeros((1, size)), np.eye(size)[None])
        # Chains start on each peak that has mass, so that R-hat shows any that they cannot leave.
        rivals = [pair for pair in found if pair[1].log_mass > best.log_mass - _RIVAL]
        starts = [rivals[chain % len(rivals)] for chain in range(count)]
        self.theta = np.array([own.start_near(peak, rng) for own, peak in starts])
        self.outer = self.transport.outer_of(self.theta)
        self.total, self.heights = self.transport.rows_at(self.theta)
        self._factorise()

    def _factorise(self) -> None:
        self.normals = [self.transport.normal(outer) for outer in self.outer]

    def warm_up(self) -> None:
        for sweeps in _WARM_UP:
            visited, seen = [], []
            for done in range(sweeps):
                self.sweep(tuning=0.3)
                visited.append(self._whitened(self.outer))
                if done % (sweeps // 10) == 0:
                    seen.append(_averaged([self.transport.quadratics(self.theta, self.total)]))
            self.transport.refit(_averaged(seen[2:]), self.theta.mean(axis=0))
            points = np.concatenate(visited[sweeps // 5 :: 3])
            weights = np.full(len(points), 1 / len(points))
            fitted = self.proposal.adapted(points, weights, split=False).components[0]
            self.proposal = Mixture((replace(fitted, root=1.1 * fitted.root, freedom=8.0),))
            self._factorise()

    def _whitened(self, outer: Array) -> Array:
        return np.linalg.solve(self.axes, (outer - self.origin).T).T

    def _strides(self, shape: tuple[int, ...], most: float = 1.0) -> Array:
        return min(most, 1) * np.minimum(self.rng.random(shape) / (1 - _FRESH_SHARE), 1)

    def sweep(self, tuning: float = 0.0) -> None:
        self._move_levels()
        transport, system = self.transport, self.transport.system
        pairs = zip(self.normals, transport.vectors_of(self.theta), strict=True)
        self.standard = np.array([n.standardise(v) if n else v * np.nan for n, v in pairs])
        self.log_weights = transport.log_weights(
            self.theta, self.outer, self.normals, self.standard, self.heights
        )
        shares = [self._move_scales()]
        blocks = slice(len(system.places), None), slice(system.split, len(system.places))
        for block, most in zip(blocks, self.strides[1:], strict=True):
            tried, strides = self.standard.copy(), self._strides((len(self.theta), 1), most)
            noise = self.rng.standard_normal(tried[:, block].shape)
            tried[:, block] = np.sqrt(1 - strides**2) * tried[:, block] + strides * noise
            shares.append(self._try(self.outer, self.normals, tried) if noise.size else 1.0)
        self.strides = np.minimum(
            self.strides * np.exp(tuning * (np.array(shares) - _ACCEPTANCE)), 2
        )

    def _move_scales(self) -> float:
        now = self._whitened(self.outer)
        parts, strides = self.proposal.parts(now), self._strides((len(now),), self.strides[0])
        tried = self.proposal.wander(now, parts, strides, self.rng)
        gain = np.logaddexp.reduce(parts) - np.logaddexp.reduce(self.proposal.parts(tried))
        outer = self.origin + tried @ self.axes.T
        normals = [self.transport.normal(each) for each in outer]
        return self._try(outer, normals, self.standard, gain)

    def _try(self, outer: Array, normals: list, standard: Array, gain: Array | float = 0) -> float:
        """One Metropolis step in every chain. It gives the share that moved."""
        theta = self.transport.theta_at(outer, normals, standard)
        total, heights = self.transport.rows_at(theta)
        log_weights = self.transport.log_weights(theta, outer, normals, standard, heights)
        moves = gain + log_weights - self.log_weights > -self.rng.standard_exponential(len(theta))
        for chain in np.flatnonzero(moves):
            self.theta[chain], self.outer[chain] = theta[chain], outer[chain]
            self.total[chain], self.heights[chain] = total[chain], heights[chain]
            self.normals[chain], self.standard[chain] = normals[chain], standard[chain]
            self.log_weights[chain] = log_weights[chain]
        return float(moves.mean())

    def _move_levels(self) -> None:
        """Given all else, a factor's levels are independent, so each is accepted by itself."""
        model, rng, values = self.model, self.rng, self.model.named(self.theta)
        for levels, information in self.transport.factors:
            z, root = np.moveaxis(values[levels.term.latent.name], -1, 0), levels.root(values)
            others = self.total - levels.total(times(root, z))
            normal = LevelNormal(root, information)
            centre = normal.mean(levels.score(self.transport.near.slopes_at(others)))
            now, strides = normal.standardise(z - centre), self._strides(z.shape[1:])
            before, power = _FREEDOM + np.sum(now**2, axis=0), _FREEDOM + levels.width
            noise = rng.standard_normal(z.shape) * np.sqrt(
                before / rng.chisquare(power, z.shape[1:])
            )
            standard = np.sqrt(1 - strides**2) * now + strides * noise
            tried = centre + normal.spread(standard)
            total = others + levels.total(times(root, tried))
            heights = model.log_likelihood_at(values, model.rows, total)
            gain = levels.sums(heights - self.heights) + np.sum(z**2 - tried**2, axis=0) / 2
            gain += power / 2 * np.log((_FREEDOM + np.sum(standard**2, axis=0)) / before)
            moves = gain > -rng.standard_exponential(gain.shape)
            moved = np.moveaxis(np.where(moves, tried, z), 0, -1).reshape(len(moves), -1)
            self.theta[:, model.spans[levels.term.latent.name]] = moved
            rows = moves.take(levels.codes, axis=-1)
            self.total = np.where(rows, total, self.total)
            self.heights = np.where(rows, heights, self.heights)


def _averaged(seen: list[Quadratics]) -> Quadratics:
    """Averaged over the posterior, they suit its whole spread better than those at its mode."""
    fields = zip(*(vars(each).values() for each in seen), strict=True)
    return Quadratics(*(np.concatenate(own).mean(axis=0, keepdims=True) for own in fields))
