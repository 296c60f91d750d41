"""Cross-validated scores summed over every row, with the checks on them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from workbench import progress
from workbench.analyses.comparison.grouped import scorer_for
from workbench.analyses.comparison.kfold import data_row, k_fold
from workbench.analyses.comparison.observations import Observations
from workbench.analyses.comparison.pointwise import MOST_UNSCREENED_ROWS, RowScorer, RowScores
from workbench.analyses.comparison.refits import ComparedFit
from workbench.analyses.comparison.stacking import PairedScores
from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError, WorkbenchError
from workbench.formatting import counted
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.verdicts import Check, Verdict

_BLOCK_ROWS, _BLOCK_CELLS = 100_000, 5_000_000
_MOST_REFITS = 10
_WORST_USABLE_K = 1.0
_SLIGHT_SAMPLING = 0.5  # of the standard error


@dataclass(frozen=True)
class ParetoKs:
    """For the rows, or groups, whose weights were smoothed."""

    ids: Array
    values: Array
    refitted: Array
    limit: float

    @property
    def unreliable(self) -> Array:
        return (self.values > self.limit) & ~self.refitted


@dataclass(frozen=True)
class Loo:
    elpd: float
    se: float  # with the sampling error
    sampling_error: float  # 0 unless a sample stands for some rows or groups
    p_loo: float
    rows: int  # that were scored
    pareto: ParetoKs | None  # None for k-fold
    checks: tuple[Check, ...]


def cross_validate(
    models: Sequence[ComparedFit], observations: Observations, kfold: int | None, seed: int
) -> tuple[list[Loo], PairedScores]:
    """Walk through the models' rows in step, so that no more than a block is held."""
    widest = max(fitted.model.rows.width for fitted in models)
    size = max(min(_BLOCK_ROWS, _BLOCK_CELLS // widest), 1)
    tallies = [_Tally(fitted, observations.original_scale, kfold, seed) for fitted in models]
    paired = PairedScores(len(models), random_stream(seed, "stacking"))
    walks = [tally.walk(size) for tally in tallies]
    if not all(fitted.reaches_all_rows for fitted in models):
        shared = (
            [elpd[np.isin(rows.ids, observations.ids)] for rows, elpd in walk] for walk in walks
        )
        first = models[0].model.rows
        paired.add(
            np.column_stack([np.concatenate(pieces) for pieces in shared]),
            first.copies[np.isin(first.ids, observations.ids)],
        )
        return [tally.total() for tally in tallies], paired
    with progress.task("Scoring the rows"):
        for blocks in zip(*walks, strict=True):
            for fitted, (rows, _) in zip(models, blocks, strict=True):
                if not np.array_equal(rows.ids, blocks[0][0].ids):
                    raise WorkbenchError(
                        f"{models[0].name} and {fitted.name} drop different rows. Use "
                        "--common-rows (in Python, common_rows=True) to fit them to those they "
                        "share."
                    )
            paired.add(np.column_stack([elpd for _, elpd in blocks]), blocks[0][0].copies)
    return [tally.total() for tally in tallies], paired


def _blocks(model: Model, size: int) -> Iterator[Rows]:
    """Of one size, however a file falls into chunks."""
    rest, seen = model.rows.take(slice(0)), 0
    for rows in model.stream or [model.rows]:
        rest, seen = rest.followed_by(rows) if len(rest) else rows, seen + len(rows)
        if seen > model.row_count:
            break
        while len(rest) >= size:
            yield rest.take(slice(size))
            rest = rest.take(slice(size, None))
    if model.stream and seen != model.row_count:
        raise WorkbenchError(f"{model.data.origin} has changed since the fit. Run the spec again.")
    if len(rest):
        yield rest


class _Tally:
    """One model's sums, as its rows go by."""

    def __init__(self, fitted: ComparedFit, jacobian: bool, kfold: int | None, seed: int) -> None:
        self.fitted, self.jacobian = fitted, jacobian
        self.surrogate = None if fitted.reaches_all_rows else fitted.surrogate
        rng = random_stream(self.surrogate.seed if self.surrogate else seed, "loo")
        # With folds it gives only the fit's own density, for which nothing need be integrated.
        is_plain = kfold and fitted.model.row_count <= MOST_UNSCREENED_ROWS
        self.scorer = (RowScorer.of if is_plain else scorer_for)(fitted.model, fitted.fit, rng)
        self.folds = k_fold(fitted, kfold, seed) if kfold else None
        self.estimated = self.folds.estimated if self.folds else 0
        self.sampling_variance = self.folds.sampling_variance if self.folds else 0.0
        self.refits_left = _MOST_REFITS
        self.smoothed: list[Array] = []
        # Each block's size, then the means and the variances of three columns: see `walk`.
        self.moments: list[tuple[float, Array, Array]] = []
        self.scored = 0  # rows

    def walk(self, size: int) -> Iterator[tuple[Rows, Array]]:
        """Each block, and the score of one observation in each of its rows."""
        model = self.fitted.model
        for block in _blocks(model, size):
            rows, copies = block.single(), block.copies
            scores = self.scorer.score(rows)
            if self.folds:
                elpd = self.folds.elpd[np.searchsorted(model.rows.ids, rows.ids)]
            else:
                elpd = self._with_refits(block, scores)
                self.estimated += scores.estimated
                self.sampling_variance += scores.sampling_variance
            p_loo = scores.lpd - elpd
            if self.jacobian and rows.log_jacobian is not None:
                elpd = elpd + rows.log_jacobian * rows.counts
            if not np.isfinite(elpd).all():
                row = int(rows.ids[np.argmin(np.isfinite(elpd))]) + 1
                raise NoAnswerError(
                    f"{self.fitted.name} gives data row {row:,} no finite density. Check that row "
                    "and the priors."
                )
            known = model.log_likelihood(self.surrogate.theta, rows) if self.surrogate else 0
            columns = np.array([elpd, elpd - known, p_loo])
            means = np.average(columns, 1, copies)
            variances = np.average((columns - means[:, None]) ** 2, 1, copies)
            self.moments.append((float(copies.sum()), means, variances))
            self.scored += len(rows)
            yield block, elpd

    def _with_refits(self, rows: Rows, scores: RowScores) -> Array:
        ids = rows.ids
        elpd, k, refitted = scores.elpd.copy(), scores.pareto_k, np.zeros(len(ids), bool)
        high = np.argsort(-k)[: np.count_nonzero(k > self.scorer.k_limit)]
        # Sampling is slow, so it is not begun where it cannot mend every row.
        if self.fitted.fit.method == "exact" or len(high) <= self.refits_left:
            for j in high[rows.copies[high] == 1][: self.refits_left]:  # a refit drops a whole row
                self.refits_left -= 1
                if (exact := self.fitted.refitted_elpd(ids[[j]])) is not None:
                    elpd[j], refitted[j] = exact, True
        self.smoothed.append(np.array([ids, k, refitted])[:, ~np.isnan(k)])
        return elpd

    def total(self) -> Loo:
        sizes, means, within = map(np.array, zip(*self.moments, strict=True))
        rows, scored = self.fitted.model.row_count, self.scored
        count, mean = sizes.sum() * rows / scored, sizes @ means / sizes.sum()
        variance = sizes @ (within + (means - mean) ** 2) / sizes.sum()
        elpd = count * mean[1] + (self.surrogate.log_likelihood if self.surrogate else 0)
        sampling_error = count * math.sqrt(variance[1] * (1 / scored - 1 / rows))
        sampling_error = math.hypot(
            sampling_error, math.sqrt(self.sampling_variance) * count / scored
        )
        if self.folds:
            pareto, checks = None, self.folds.checks
        else:
            ids, k, refitted = np.hstack(self.smoothed)
            pareto = ParetoKs(ids.astype(int), k, refitted > 0, self.scorer.k_limit)
            checks = (pareto_check(pareto, "row", data_row),)
        if scored < rows:
            checks += (_sample_check(scored, rows, sampling_error),)
        se = math.sqrt(count * variance[0] + sampling_error**2)
        if self.estimated:
            opening = (
                f"The scores of {self.estimated:,} influential rows rest on a sample of others"
            )
            checks += (sampling_check(opening, sampling_error, se),)
        return Loo(float(elpd), se, sampling_error, float(count * mean[2]), scored, pareto, checks)


def _sample_check(scored: int, count: int, error: float) -> Check:
    message = (
        f"The saved run keeps {scored:,} of its {count:,} rows, so its score has a sampling error "
        f"of {error:.2g}. Rare rows that the sample lacks would make every standard error too "
        "small. Use its spec, to score every row."
    )
    return Check("sampled_rows", "warn", scored / count, 1.0, message)


def sampling_check(opening: str, error: float, se: float) -> Check:
    message = f"{opening}, which adds a sampling error of {error:.2g} to the standard error."
    verdict: Verdict = "pass" if error <= _SLIGHT_SAMPLING * se else "warn"
    return Check("sampled_scores", verdict, error / se, _SLIGHT_SAMPLING, message)


def pareto_check(pareto: ParetoKs, unit: str, label: Callable[[int], str]) -> Check:
    unreliable, refits = pareto.unreliable, int(pareto.refitted.sum())
    largest = float(pareto.values[~pareto.refitted].max(initial=-math.inf))
    verdict: Verdict = "pass"
    message = f"No {unit} is so influential that leaving it out is hard to approximate."
    if refits:
        message = (
            f"Leave-one-out is reliable. The model was refitted without each of the {unit}s that "
            f"sway it too much for the usual shortcut ({refits} with a Pareto k above "
            f"{pareto.limit:.2g})."
        )
    if unreliable.any():
        verdict = "warn" if largest <= _WORST_USABLE_K else "fail"
        worst = int(pareto.ids[np.argmax(np.where(unreliable, pareto.values, -np.inf))])
        message = (
            f"Pareto k, which measures how far one {unit} sways the fit, is above "
            f"{pareto.limit:.2g} for {counted(int(unreliable.sum()), unit)}, and highest for "
            f"{label(worst)}. So the leave-one-out score may be too kind. Check those {unit}s, or "
            "use --kfold 10 (in Python, kfold=10)."
        )
    return Check("pareto_k", verdict, largest, pareto.limit, message)
