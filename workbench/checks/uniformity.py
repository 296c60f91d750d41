"""Are ranks uniform? ArviZ's simultaneous ECDF band (Säilynoja et al., 2022), and coverage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.arrays import Array, random_stream
from workbench.formatting import percent
from workbench.verdicts import Check, Verdict, grade, worst

POINTS = np.arange(1, 40) / 40  # where the ECDF is compared
# The chance that uniform ranks are flagged by each of the two tests, over all the quantities.
_FALSE_WARNING, _FALSE_FAILURE = 0.005, 5e-5
_BEYOND_BAND, _MOST_SIMULATIONS = 20, 30_000


@dataclass(frozen=True)
class RankTests:
    name: str
    ecdf: Array  # at POINTS
    ecdf_p: float  # the smallest pointwise probability
    ecdf_verdict: Verdict
    coverage: float
    coverage_p: float
    coverage_verdict: Verdict
    mean_rank: float
    fault: str  # what the ranks suggest of the posterior, if they are not uniform

    @property
    def verdict(self) -> Verdict:
        return worst((self.ecdf_verdict, self.coverage_verdict))


@dataclass(frozen=True)
class Uniformity:
    quantities: tuple[RankTests, ...]
    count: int
    interval: float
    pointwise: float  # the probability outside the band at each point

    @property
    def worst_first(self) -> list[RankTests]:
        return sorted(self.quantities, key=lambda q: (q.verdict == "pass", q.ecdf_p))

    @property
    def band(self) -> tuple[Array, Array]:
        from arviz_stats.ecdf_utils import get_pointwise_confidence_band

        low, high = get_pointwise_confidence_band(1 - self.pointwise, self.count, POINTS)
        return np.nan_to_num(low, nan=0.0), np.nan_to_num(high, nan=1.0)

    @property
    def accepted_coverage(self) -> tuple[float, float]:
        counts = np.arange(self.count + 1)
        chances = _two_sided(counts, self.count, self.interval)
        accepted = counts[chances >= _FALSE_WARNING / len(self.quantities)] / self.count
        return float(accepted[0]), float(accepted[-1])

    def rank_check(self) -> Check:
        flagged = [q for q in self.worst_first if q.ecdf_verdict != "pass"]
        message = "The ranks of the true values are uniform, to within chance."
        if flagged:
            message = (
                f"The ranks are not uniform for {len(flagged)} of {len(self.quantities)} "
                f"quantities. The posterior of {flagged[0].name} is {flagged[0].fault}."
            )
        verdict = worst(q.ecdf_verdict for q in self.quantities)
        smallest = min(q.ecdf_p for q in self.quantities)
        return Check("ranks", verdict, smallest, self.pointwise, message)

    def coverage_check(self) -> Check:
        off = min(self.quantities, key=lambda q: q.coverage_p)
        level = percent(self.interval)
        message = f"The {level} intervals hold the true values as often as they should."
        if off.coverage_verdict != "pass":
            message = (
                f"The {level} interval for {off.name} holds the true value in {off.coverage:.1%} "
                f"of {self.count:,} replicates. Do not rely on this method's intervals here."
            )
        threshold = _FALSE_WARNING / len(self.quantities)
        return Check("coverage", off.coverage_verdict, off.coverage_p, threshold, message)


def assess(names: Sequence[str], ranks: Array, interval: float) -> Uniformity:
    """`ranks` lie from 0 to 1, with shape (replicate, quantity)."""
    count, tests = ranks.shape
    warning, failure = _FALSE_WARNING / tests, _FALSE_FAILURE / tests
    pointwise = _pointwise_level(count, warning)
    quantities = []
    for name, values in zip(names, ranks.T, strict=True):
        below = np.searchsorted(np.sort(values), POINTS, side="right")
        ecdf_p = float(_two_sided(below, count, POINTS).min())
        covered = np.count_nonzero(np.abs(values - 0.5) <= interval / 2)
        coverage_p = float(_two_sided(np.array(covered), count, interval))
        quantities.append(
            RankTests(
                name,
                below / count,
                ecdf_p,
                grade(-ecdf_p, warn_above=-pointwise, fail_above=-failure / len(POINTS)),
                float(covered / count),
                coverage_p,
                grade(-coverage_p, warn_above=-warning, fail_above=-failure),
                float(values.mean()),
                _fault(values),
            )
        )
    return Uniformity(tuple(quantities), count, interval, pointwise)


def _two_sided(successes: Array, trials: int, chance: Array | float) -> Array:
    at_most = special.bdtr(successes, trials, chance)
    at_least = special.bdtr(trials - successes, trials, 1 - chance)
    return np.minimum(2 * np.minimum(at_most, at_least), 1.0)


def _pointwise_level(count: int, chance: float) -> float:
    """The level at each point for which a uniform ECDF leaves the band with this chance."""
    from arviz_stats.ecdf_utils import simulate_confidence_bands

    simulations, bonferroni = math.ceil(_BEYOND_BAND / chance), chance / len(POINTS)
    if simulations > _MOST_SIMULATIONS:
        return bonferroni  # too rare to simulate, and this bound errs towards a pass
    rng = random_stream(0, "ecdf band")
    inside = simulate_confidence_bands(count, 1, POINTS, 1 - chance, simulations, rng)
    return max(1 - float(inside), bonferroni)


def _fault(ranks: Array) -> str:
    """Whichever of the ranks' centre and spread is further from a uniform's, in its own sds."""
    shift = (ranks.mean() - 0.5) * math.sqrt(12)
    spread = (ranks.var() - 1 / 12) * math.sqrt(180)
    if abs(shift) > abs(spread):
        return "too low" if shift > 0 else "too high"
    return "too narrow" if spread > 0 else "too wide"
