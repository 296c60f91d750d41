"""Set the models' scores against each other row by row, in memory that the rows do not grow."""

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.verdicts import Check

_MOST_KEPT_CELLS = 1_000_000


class PairedScores:
    """Exact sums of squares for the standard errors, and a weighted sample for stacking.

    The sample favours the rows on which the models disagree (priority sampling: Duffield et al.,
    2007), so a rare row that decides the matter is always in it.
    """

    def __init__(self, models: int, rng: np.random.Generator) -> None:
        self._rng, self._count, self._copies = rng, 0.0, np.zeros(0)
        self._sums, self._squares = np.zeros((2, models, models))
        self._kept, self._priorities, self._threshold = np.zeros((0, models)), np.zeros(0), 0.0

    def add(self, elpd: Array, copies: Array | None = None) -> None:
        """Take a block of scores with shape (rows, models). A row counts `copies` times."""
        copies = np.ones(len(elpd)) if copies is None else copies
        self._count += float(copies.sum())
        self._copies = np.append(self._copies, copies)
        for m, own in enumerate(elpd.T):
            differences = elpd - own[:, None]
            self._sums[m] += copies @ differences
            self._squares[m] += copies @ np.square(differences)
        self._kept = np.vstack([self._kept, elpd - elpd.mean(axis=1, keepdims=True)])
        priorities = _disagreement(elpd) / (1 - self._rng.random(len(elpd)))
        self._priorities = np.append(self._priorities, priorities)
        if (spare := len(self._kept) - _MOST_KEPT_CELLS // elpd.shape[1]) > 0:
            order = np.argpartition(self._priorities, spare - 1)
            self._threshold = max(self._threshold, self._priorities[order[spare - 1]])
            self._kept, self._priorities, self._copies = (
                each[order[spare:]] for each in (self._kept, self._priorities, self._copies)
            )

    def variances(self, against: int) -> Array:
        """Of one row's difference between each model and this one."""
        mean = self._sums[against] / self._count
        return np.maximum(self._squares[against] / self._count - mean**2, 0)

    def stack(self, totals: Array, row_count: float) -> tuple[Array, Check]:
        """The sample is shifted to agree with the models' `totals` over all `row_count` rows."""
        counts = np.maximum(self._threshold / _disagreement(self._kept), 1) * self._copies
        counts *= row_count / self._count
        shift = (totals - totals.mean() - counts @ self._kept) / counts.sum()
        return stacking_weights(self._kept + shift, counts)


def _disagreement(elpd: Array) -> Array:
    return np.ptp(elpd, axis=1) + 1e-12


def stacking_weights(elpd: Array, counts: Array) -> tuple[Array, Check]:
    """The mixture with the best leave-one-out score (Yao et al., 2018), from (rows, models).

    Each row stands for `counts` rows. ArviZ's own routine exponentiates the scores unshifted, so
    one far outlier underflows.
    """
    from scipy.optimize import minimize

    density, count = special.softmax(elpd, axis=1), elpd.shape[1]
    shares = counts / counts.sum()

    def loss(weights: Array) -> tuple[float, Array]:
        # Its minimum over positive weights lies where they sum to one.
        mixed = density @ weights + 1e-300
        return weights.sum() - shares @ np.log(mixed), 1 - (shares / mixed) @ density

    start, bounds = np.full(count, 1 / count), [(1e-12, 1)] * count
    options = {"ftol": 1e-15, "gtol": 1e-10}
    weights = minimize(loss, start, jac=True, bounds=bounds, options=options).x
    weights = np.where(weights > 1e-9, weights, 0) / weights[weights > 1e-9].sum()
    # The score is concave, so its steepest slope bounds what any other weights could gain.
    gain = max(float(-loss(weights)[1].min() * counts.sum()), 0.0)
    if gain <= 0.05:
        return weights, Check("stacking", "pass", gain, 0.05, "The stacking weights are optimal.")
    message = f"Other stacking weights might score {gain:.2g} higher. Treat these as rough."
    return weights, Check("stacking", "warn", gain, 0.05, message)
