"""Whether a supposed optimum is on the highest peak, which no local test can tell."""

import math

import numpy as np

from workbench.arrays import Array
from workbench.model.model import Model
from workbench.reference.density import log_prior, noise_sd
from workbench.reference.integrand import DeclinedError
from workbench.reference.newton import climb
from workbench.reference.peaks import find_peaks, integrand_of, is_log_concave, why_no_search

# With concave terms, only the noise can give a second peak. That is worth a quick search alone.
_MOST_CONCAVE_PARAMETERS = 30
_WITHIN_REACH = 5.0  # in log density: the most that leaving out the Jacobian could gain
_MOST_RIVALS = 5
_COLLAPSED = 1e-5


def may_have_higher_peak(model: Model, *, with_prior: bool) -> bool:
    if not with_prior:
        return model.family.robust
    if is_log_concave(model):
        has_noise = len(model.variables) > 1 and not model.family.multivariate
        is_flat = not model.names_of("hyperparameter", "latent")
        return has_noise and is_flat and len(model.names) <= _MOST_CONCAVE_PARAMETERS
    return True


def has_several_peaks(model: Model) -> bool:
    if not may_have_higher_peak(model, with_prior=True):
        return False
    if model.groups:
        return True  # only importance sampling's own search could tell
    try:
        return len(find_peaks(integrand_of(model)).peaks) > 1
    except (DeclinedError, np.linalg.LinAlgError):
        return True


def rise_to_highest(model: Model, theta: Array, *, with_prior: bool) -> float | None:
    """How much higher the log density is on another peak. None if the search cannot say."""
    if why_no_search(model):
        return None
    integrand = integrand_of(model)

    def height(at: Array) -> Array:
        total = integrand.log_likelihood(at) + (log_prior(model, at) if with_prior else 0)
        return np.where(np.isnan(total), -np.inf, total)

    own = float(height(theta[None])[0])
    if not math.isfinite(own):
        return 0.0  # on a bound, where the density has no limit
    try:
        search = find_peaks(integrand)
    except (DeclinedError, np.linalg.LinAlgError):
        return None
    tops = integrand.theta_of_z(np.array([peak.position for peak in search.peaks]))
    heights = height(tops)
    if (sigma := noise_sd(model, tops)) is not None:
        # A climb down the funnel of an exact fit has found no peak.
        heights[sigma < _COLLAPSED * np.ravel(sigma)[0]] = -np.inf
    z = integrand.z_of_theta(theta[None])[0]
    nearest = min(search.peaks, key=lambda peak: peak.distance(z))
    for k in np.argsort(-heights)[:_MOST_RIVALS] if with_prior else ():
        rival = search.peaks[k]
        if rival is not nearest and own - _WITHIN_REACH < heights[k] < own:
            top = climb(lambda z: height(integrand.theta_of_z(z)), rival.position, rival.root, 0.1)
            heights[k] = top.height if top else heights[k]
    rise = max(float(heights.max()) - own - 1e-12 * abs(own), 0.0)
    return rise if rise or search.is_complete else None
