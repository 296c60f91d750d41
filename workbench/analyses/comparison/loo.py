"""Leave-one-out prediction by Pareto-smoothed importance sampling (Vehtari et al., 2017)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.fits.estimates import Draws
from workbench.fits.fit import Fit, Reference
from workbench.formatting import counted
from workbench.model.model import Model
from workbench.reference.find import find_reference
from workbench.verdicts import Check, Verdict

MOST_ROWS = 5000
_DRAWS = 4000
_BLOCK_ROWS = 100
_MOST_REFITS = 10
_MOST_REFITTED_CELLS = 5_000_000
_WORST_GOOD_K, _WORST_USABLE_K = 0.7, 1.0


@dataclass(frozen=True)
class Loo:
    """The arrays have a value for each row that was scored."""

    elpd: Array
    p_loo: Array  # sums to the effective number of parameters
    pareto_k: Array
    refitted: Array
    k_limit: float

    @property
    def unreliable(self) -> Array:
        return ~(self.pareto_k <= self.k_limit) & ~self.refitted


def total(pointwise: Array, row_count: int) -> tuple[float, float]:
    """The sum over all the rows and its standard error, which allows for any subsampling."""
    error = math.sqrt(pointwise.var() / len(pointwise))
    return row_count * float(pointwise.mean()), row_count * error


def leave_one_out(
    model: Model, reference: Reference, fit: Fit, scored: Array, rng: np.random.Generator
) -> Loo:
    """`scored` are positions in `model.rows`. Densities are of the formula's response."""
    theta, efficiency = _draws(model, fit, rng)
    rows = model.rows.take(scored)
    parts = *rows.encoded.values(), rows.response, rows.size
    table = np.column_stack([own.reshape(len(rows), -1) for own in parts])
    _, first, copies = np.unique(table, axis=0, return_index=True, return_inverse=True)
    found = []
    for start in range(0, len(first), _BLOCK_ROWS):
        block = model.log_likelihood(theta, rows.take(first[start : start + _BLOCK_ROWS]))
        found += [_smoothed(column, efficiency) for column in block.T]
    elpd, k, p_loo = np.array(found).T
    limit, refitted = min(1 - 1 / math.log10(len(theta)), _WORST_GOOD_K), np.zeros(len(k), bool)
    for j in np.argsort(-k)[:_MOST_REFITS]:
        if k[j] > limit and (exact := _refitted(model, reference, scored[first[j]])) is not None:
            elpd[j], p_loo[j], refitted[j] = exact, p_loo[j] + elpd[j] - exact, True
    return Loo(elpd[copies], p_loo[copies], k[copies], refitted[copies], limit)


def _draws(model: Model, fit: Fit, rng: np.random.Generator) -> tuple[Array, float]:
    """Values of theta, and their effective number as a share of their count."""
    assert fit.estimate is not None
    if not isinstance(fit.estimate, Draws):
        return fit.estimate.draw(model, _DRAWS, rng), 1.0
    theta = fit.estimate.flat[:: math.ceil(len(fit.estimate.flat) / _DRAWS)]
    effective = min(numbers.get("ess_bulk", math.inf) for numbers in fit.parameters.values())
    return theta, float(np.clip(np.nan_to_num(effective) / len(theta), 0.05, 1))


def _smoothed(log_likelihood: Array, efficiency: float) -> tuple[float, float, float]:
    """One row's elpd, Pareto k and share of the effective parameters."""
    from arviz_stats.base import array_stats

    # Weights that are all but equal have no tail to fit.
    if np.ptp(log_likelihood) < 1e-9:
        return float(log_likelihood.mean()), 0.0, 0.0
    try:
        elpd, k, p_loo = array_stats.loo(log_likelihood[None], r_eff=efficiency)
    except ValueError:  # the largest weights are tied, as when a chain sticks
        scale = 1 / len(log_likelihood)
        elpd, k = -special.logsumexp(-log_likelihood, b=scale), math.inf
        p_loo = special.logsumexp(log_likelihood, b=scale) - elpd
    return float(elpd), math.inf if np.isnan(k) else float(k), float(p_loo)


def _refitted(model: Model, reference: Reference, row: int) -> float | None:
    """p(row | the others) is the ratio of two exact evidences."""
    most_rows = _MOST_REFITTED_CELLS / len(model.names)
    affordable = model.has_all_rows and 1 < model.row_count <= most_rows
    if reference.log_normaliser is None or not (model.is_proper and affordable):
        return None
    others = model.rows.take(np.delete(np.arange(model.row_count), row))
    without = find_reference(model.with_rows(others)).log_normaliser
    return None if without is None else reference.log_normaliser - without


def pareto_check(loo: Loo, ids: Array) -> Check:
    unreliable, refits = loo.unreliable, int(loo.refitted.sum())
    largest = float(loo.pareto_k[~loo.refitted].max(initial=-math.inf))
    verdict: Verdict = "pass"
    message = "No row is so influential that leaving it out is hard to approximate."
    if refits:
        message = (
            f"Leave-one-out is reliable, after exact refits for {counted(refits, 'row')} with a "
            "high Pareto k."
        )
    if unreliable.any():
        verdict = "warn" if largest <= _WORST_USABLE_K else "fail"
        worst = int(ids[np.argmax(np.where(unreliable, loo.pareto_k, -np.inf))]) + 1
        message = (
            f"Pareto k is above {loo.k_limit:.2g} for {counted(int(unreliable.sum()), 'row')}, and "
            f"highest for data row {worst:,}, so the leave-one-out score may be too kind. Check "
            "those rows, or use a model that they sway less."
        )
    return Check("pareto_k", verdict, largest, loo.k_limit, message)


def stacking_weights(elpd: Array) -> tuple[Array, Check]:
    """The mixture with the best leave-one-out score (Yao et al., 2018), from (rows, models).

    ArviZ's own routine exponentiates the scores unshifted, so one far outlier underflows.
    """
    from scipy.optimize import minimize

    density, count = special.softmax(elpd, axis=1), elpd.shape[1]

    def loss(weights: Array) -> tuple[float, Array]:
        # Its minimum over positive weights lies where they sum to one.
        mixed = density @ weights + 1e-300
        return weights.sum() - np.log(mixed).mean(), 1 - (density / mixed[:, None]).mean(axis=0)

    start, bounds = np.full(count, 1 / count), [(1e-12, 1)] * count
    options = {"ftol": 1e-15, "gtol": 1e-10}
    weights = minimize(loss, start, jac=True, bounds=bounds, options=options).x
    weights = np.where(weights > 1e-9, weights, 0) / weights[weights > 1e-9].sum()
    # The score is concave, so its steepest slope bounds what any other weights could gain.
    gain = max(float(-loss(weights)[1].min()) * len(elpd), 0.0)
    if gain <= 0.05:
        return weights, Check("stacking", "pass", gain, 0.05, "The stacking weights are optimal.")
    message = f"Other stacking weights might score {gain:.2g} higher. Treat these as rough."
    return weights, Check("stacking", "warn", gain, 0.05, message)
