"""The importance reference: draws and the evidence for any model with a log density."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError
from workbench.model.model import Model
from workbench.reference.importance.sampling import WeightedSample, sample_posterior
from workbench.reference.integrand import DeclinedError, row_work
from workbench.reference.peaks import find_peaks, integrand_of
from workbench.reference.peaks.search import PeakSearch, start_among

_WORK_A_ROUND, _WORK_IN_ALL = 4e7, 1.5e9  # in rows' log likelihoods
_LEAST_POINTS = 12_000  # allowed however many the rows are, as NUTS visits them more often still
_WORK_A_PARAMETER = 6


@dataclass(frozen=True)
class ImportanceResult:
    theta: Array  # (draws, parameters), resampled
    sample: WeightedSample
    search: PeakSearch


def sample(model: Model, *, draws: int, seed: int, hints: Iterable[Array] = ()) -> ImportanceResult:
    """`hints` are sets of draws of theta, each from somewhere that the search may have missed."""
    integrand, rng = integrand_of(model), random_stream(seed, "importance reference")
    work = len(integrand.rows) * row_work(model) + _WORK_A_PARAMETER * len(model.names) + 40
    batch = 2 ** int(np.clip(np.log2(_WORK_A_ROUND / work), 10, 12))
    # On tall data the points are dear, and half as many still give errors of 0.03 sd.
    wanted = min(draws // 2, max(int(3 * _WORK_A_ROUND / work), batch * 9 // 10, draws - 8000))
    try:
        with np.errstate(all="ignore"):
            search = find_peaks(integrand, [start_among(integrand.z_of_theta(h)) for h in hints])
            found = sample_posterior(
                integrand.of_z,
                search.peaks,
                rng,
                wanted=wanted,
                batch=batch,
                most_points=max(_WORK_IN_ALL / work, _LEAST_POINTS, 4 * wanted),
            )
    except DeclinedError as reason:
        raise NoAnswerError(f"Importance sampling gives no answer, as {reason}.") from None
    return ImportanceResult(integrand.theta_of_z(found.resampled(draws, rng)), found, search)
