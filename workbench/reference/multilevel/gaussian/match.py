"""The exact answer for a Gaussian model with group terms, smooths, hyperpriors or known errors.

Its error adds three in squares, in posterior sds: the integral's, over independent scramblings of
its points; that of any polynomial that stands in for the likelihood; and the condensed mixture's.
"""

import math
from typing import Literal

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.cores import one_blas_thread
from workbench.fits.fit import Reference
from workbench.formatting import counted
from workbench.model.model import Model
from workbench.reference.integrand import DeclinedError
from workbench.reference.multilevel.gaussian.condensing import condense
from workbench.reference.multilevel.gaussian.given_scales import GivenScales
from workbench.reference.multilevel.gaussian.integral import integrate
from workbench.reference.multilevel.gaussian.posterior import MultilevelPosterior
from workbench.reference.multilevel.gaussian.products import products_of
from workbench.reference.multilevel.gaussian.scales import ScaleDensity

_MOST_SCALES = 14
_LARGEST_ERROR = 0.01
_POOL = 16_000


def match(model: Model) -> Reference | str:
    """Or the reason why there is none, which completes "..., because"."""
    if isinstance(given := given_scales(model), str):
        return given
    try:
        with np.errstate(all="ignore"), one_blas_thread():
            return _reference(ScaleDensity(model, given))
    except DeclinedError as error:
        return str(error)
    except np.linalg.LinAlgError:
        return "rounding swamps the density of the scales"


def given_scales(model: Model) -> GivenScales | str:
    coefficients, *others = model.variables
    for parameter in coefficients.parameters:
        if parameter.prior and parameter.prior.distribution not in ("Normal", "Flat"):
            return f"{parameter.name} has a {parameter.prior.distribution} prior"
    if any(v.role == "latent" and v not in (t.latent for t in model.groups) for v in others):
        return "a prior has latent variables of its own"
    if (count := model.common_count - len(coefficients.parameters)) > _MOST_SCALES:
        return f"it has {count} scales to integrate over, and the limit is {_MOST_SCALES}"
    products = products_of(model)
    return products if isinstance(products, str) else GivenScales(products, coefficients)


def _reference(density: ScaleDensity) -> Reference:
    model, given, count = density.model, density.given, len(density.parameters)
    if count:
        posterior, log_normaliser, error = _integrated(density)
        unknowns = "coefficients" + " and group effects" * bool(model.groups)
        description = (
            f"Given the other parameters, the {unknowns} are exactly Normal, which leaves "
            f"{counted(count, 'dimension')} to integrate numerically."
        )
    else:
        none = np.zeros((1, 0))
        means, sds = given.moments(model, none)
        orders = np.full(means.shape[1], np.inf)
        posterior = MultilevelPosterior(given, (), none, none, np.ones(1), means, sds, orders)
        log_normaliser, error = float(given.log_likelihood(model, none)[0]), 0.0
        description = "With the noise known, the coefficients are exactly Normal."

    def log_density(theta: Array) -> Array:
        flat = theta.reshape(-1, theta.shape[-1])
        with np.errstate(all="ignore"):
            values = density.natural_log_prior(flat[:, density.width : model.common_count])
            inside = values > -np.inf
            values[inside] += given.log_joint(model, flat[inside]) - log_normaliser
        return np.where(np.isnan(values), -np.inf, values).reshape(theta.shape[:-1])

    kind: Literal["quadrature", "closed_form"] = "quadrature" if count else "closed_form"
    return Reference(kind, description, posterior, None, log_normaliser, error, log_density)


def _integrated(density: ScaleDensity) -> tuple[MultilevelPosterior, float, float]:
    rng, peaks = random_stream(0, "scales"), density.peaks()
    orders, count = density.orders(peaks[0]), len(density.model.reported_names) - density.width
    integral = integrate(density, peaks, orders[:count], rng)
    _require_small(integral.error)
    goal = 0.9 * math.sqrt(_LARGEST_ERROR**2 - integral.error**2)
    rule, rule_error = condense(density, integral, orders[count:], goal, rng)
    _require_small(error := math.hypot(integral.error, rule_error))
    pool = density.constrain(integral.sample.resampled(_POOL, rng))
    posterior = MultilevelPosterior(density.given, integral.tables(), pool, *rule, orders[count:])
    return posterior, integral.log_normaliser, error


def _require_small(error: float) -> None:
    if not error < _LARGEST_ERROR:
        raise DeclinedError(
            f"the integral over the scales is uncertain by {error:.2g} posterior sds, and the "
            f"limit is {_LARGEST_ERROR}"
        )
