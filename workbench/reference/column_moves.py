"""Moves of a wide horseshoe's coefficients with their scales, on the rows' own likelihood.

Given Pólya-Gamma precisions, nearly separated rows seem to say far more than they do. Steps that
condition on those then seldom let one column take another's place.
"""

import numpy as np

from workbench.arrays import Array
from workbench.model.horseshoe import GLOBAL, LOCAL, SLAB
from workbench.model.model import Model
from workbench.reference.learned import log_scale_prior

_BLOCKS, _SCALE_STRIDES = 24, (1.0, 0.3, 1.0)


class ColumnMoves:
    """Each changes `theta` in place, for every chain.

    The first coefficient, if it is an intercept, takes up the change in the columns' means. It is
    held as one more total after the rows', with `prior` as its likelihood.
    """

    def __init__(
        self, model: Model, shrunk: Array, wide: Array, prior: Array, rng: np.random.Generator
    ) -> None:
        """`prior` is the first coefficient's 1 / sd and mean / sd."""
        self.model, self.shrunk, self.prior, self.rng = model, shrunk, prior, rng
        means = wide.mean(axis=0) * (shrunk[0] > 0 and np.all(model.rows.design[:, 0] == 1))
        self.columns = np.vstack([wide - means, -means]).T.copy()

    def __call__(self, theta: Array, totals: Array) -> None:
        values = self.model.named(theta)
        self.scale, self.slab, self.local = (
            theta[:, self.model.spans[name]] for name in (GLOBAL, SLAB, LOCAL)
        )
        self.noise = np.broadcast_to(values.get("sigma", 1.0), len(theta))
        self.values, self.totals = theta[:, self.shrunk], np.column_stack([totals, theta[:, 0]])
        if not self.model.family.normal:  # Gaussian rows leave too little room for these
            self._renew()
            self._rescale()
        self._relocate()
        theta[:, 0] = self.totals[:, -1]
        theta[:, self.shrunk] = self.values

    def _heights(self, totals: Array, noise: Array) -> Array:
        rows, own = self.model.rows, totals[..., :-1]
        prior = -((totals[..., -1] * self.prior[0] - self.prior[1]) ** 2) / 2
        if self.model.family.normal:
            return prior - np.sum((own - rows.response) ** 2, axis=-1) / noise**2 / 2
        sizes = np.abs(own)
        sizes += 2 * np.log1p(np.exp(-sizes))
        return prior + own @ (rows.response - rows.size / 2) - sizes @ rows.size / 2

    def _sds(self, scale: Array, local: Array) -> Array:
        return 1 / np.sqrt(1 / (scale * local) ** 2 + 1 / self.slab)

    def _from_prior(self, count: int) -> tuple[Array, Array]:
        local = np.tan(np.pi / 2 * (1 - self.rng.random((len(self.values), count))))
        return local, self._sds(self.scale, local) * self.rng.standard_normal(local.shape)

    def _accepted(self, change: Array, gain: Array | float = 0.0) -> Array:
        now, then = self._heights(np.array([self.totals, self.totals + change]), self.noise)
        moves = then - now + gain > -self.rng.standard_exponential(len(now))
        self.totals[moves] += change[moves]
        return moves[:, None]

    def _renew(self) -> None:
        """Most coefficients hardly touch the rows, so whole blocks of the prior's draws pass."""
        count = len(self.shrunk)
        local, values = self._from_prior(count)
        changes, moved = values - self.values, np.empty(values.shape, bool)
        for block in np.array_split(self.rng.permutation(count), min(_BLOCKS, count)):
            moved[:, block] = self._accepted(changes[:, block] @ self.columns[block])
        np.copyto(self.local, local, where=moved)
        np.copyto(self.values, values, where=moved)

    def _rescale(self) -> None:
        """The global scale moves with each coefficient held at so many of its prior's sds."""
        standard = self.values / self._sds(self.scale, self.local)
        for stride in _SCALE_STRIDES:
            scale = self.scale * np.exp(stride * self.rng.standard_normal(self.scale.shape))
            values = standard * self._sds(scale, self.local)
            now, then = log_scale_prior(self.model, GLOBAL, np.hstack([self.scale, scale]).T)
            moves = self._accepted((values - self.values) @ self.columns, then - now)
            np.copyto(self.scale, scale, where=moves)
            np.copyto(self.values, values, where=moves)

    def _relocate(self) -> None:
        """Lifts a large coefficient with its scale, and draws its column afresh from all of them.

        The column that is left gets a draw from the prior, and the one that is taken loses its
        own. So this is a Gibbs step, on a space with one spare coefficient.
        """
        spares = np.hstack(self._from_prior(1))
        for c, (values, local, totals) in enumerate(
            zip(self.values, self.local, self.totals, strict=True)
        ):
            old = self._choice(values**2)
            lifted, value = local[old], values[old]
            local[old], values[old] = spares[c]
            totals += (values[old] - value) * self.columns[old]
            # Any signs will do that do not depend on where the coefficient was.
            signs = np.copysign(1, self.columns[:, :-1] @ self._residuals(totals[:-1]))
            placed = value * signs[old] * signs
            tried = totals + (placed - values)[:, None] * self.columns
            heights = self._heights(tried, self.noise[c])
            heights -= np.log(values @ values - values**2 + value**2)  # the chance of being lifted
            new = self._choice(np.exp(heights - heights.max()))
            local[new], values[new], totals[:] = lifted, placed[new], tried[new]

    def _residuals(self, totals: Array) -> Array:
        rows = self.model.rows
        fitted = totals if self.model.family.normal else rows.size / (1 + np.exp(-totals))
        return rows.response - fitted

    def _choice(self, weights: Array) -> int:
        sums = weights.cumsum()
        return int(np.argmax(sums > self.rng.random() * sums[-1]))
