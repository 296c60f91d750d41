"""The importance reference: draws and the evidence for any model with a log density."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError
from workbench.model.model import Model
from workbench.reference.importance.sampling import WeightedSample, sample_posterior
from workbench.reference.integrand import DeclinedError
from workbench.reference.newton import LogDensity
from workbench.reference.peaks import find_peaks, integrand_of
from workbench.reference.peaks.search import PeakSearch, start_among

_WORK_A_ROUND, _WORK_IN_ALL = 4e7, 1.5e9  # in rows' log likelihoods
_LEAST_POINTS = 12_000  # allowed however many the rows are, as NUTS visits them more often still
_LEAST_EFFECTIVE = 1600  # on tall data, where points are dear; the error is then 0.025 sd
_WORK_A_PARAMETER = 6
_MOST_ROUNDING = 0.01  # in log density
_TOO_NARROW = (
    "the posterior is too narrow in some direction for floating-point numbers. The usual causes "
    "are a hierarchy that should be written non-centred, or a prior far from the data's scale"
)
_USUAL_DRAWS = 8000  # whoever asks for more gets them, whatever the work


@dataclass(frozen=True)
class ImportanceResult:
    theta: Array  # (draws, parameters), resampled
    sample: WeightedSample
    search: PeakSearch


def sample(model: Model, *, draws: int, seed: int, hints: Iterable[Array] = ()) -> ImportanceResult:
    """`hints` are sets of draws of theta, each from somewhere that the search may have missed."""
    integrand, rng = integrand_of(model), random_stream(seed, "importance reference")
    with declining():
        search = find_peaks(integrand, [start_among(integrand.z_of_theta(h)) for h in hints])
        if any(p.prior and p.prior.kind.kinked for p in model.parameters):
            search.measure_widely()
        found = sample_from(search, integrand.of_z, draws, integrand.pass_work, rng)
    return replace(found, theta=integrand.theta_of_z(found.theta))


def sample_from(
    search: PeakSearch, density: LogDensity, draws: int, row_work: float, rng: np.random.Generator
) -> ImportanceResult:
    """In the density's own coordinates."""
    if not search.peaks[0].rounding < _MOST_ROUNDING:
        raise DeclinedError(_TOO_NARROW)
    work = row_work + _WORK_A_PARAMETER * (len(search.peaks[0].position) + 6)
    batch = 2 ** int(np.clip(np.log2(_WORK_A_ROUND / work), 10, 12))
    affordable = max(int(0.9 * _WORK_A_ROUND / work), _LEAST_EFFECTIVE, draws - _USUAL_DRAWS)
    wanted = min(draws // 2, affordable)
    most_points = max(_WORK_IN_ALL / work, _LEAST_POINTS, 4 * wanted)
    found = sample_posterior(
        density, search.peaks, rng, wanted=wanted, batch=batch, most_points=most_points
    )
    return ImportanceResult(found.resampled(draws, rng), found, search)


@contextmanager
def declining() -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except (DeclinedError, np.linalg.LinAlgError) as error:
        reason = error if isinstance(error, DeclinedError) else _TOO_NARROW
        raise NoAnswerError(f"Importance sampling gives no answer, as {reason}.") from None
