"""A Gaussian multilevel fit by dense algebra, with its sds and correlations held all but fixed."""

from dataclasses import dataclass

import numpy as np

from workbench.api.catalogue import run_study
from workbench.api.result import Result
from workbench.api.running import record_of
from workbench.fits.estimates import Draws, Point
from workbench.fits.fit import Fit, Reference
from workbench.fits.summary import summarise, summarise_groups
from workbench.model.build import build_model
from workbench.spec.load import load_spec
from workbench.verify.analysis import Analysis

PRIOR_SD = 10.0


def schools(count=8, classes=3, pupils=4, seed=0):
    rng = np.random.default_rng(seed)
    room = np.repeat(np.arange(count * classes), pupils)
    school, x = room // classes, rng.normal(size=len(room))
    effects, own = rng.normal(size=(2, count)), rng.normal(size=count * classes)
    y = 1 + (2 + 0.5 * effects[1, school]) * x + effects[0, school] + 0.7 * own[room]
    return {
        "school": [f"s{j}" for j in school],
        "room": [f"r{j}" for j in room % classes],
        "x": x,
        "y": y + rng.normal(size=len(x)),
    }


@dataclass
class DenseFit:
    analysis: Analysis
    design: np.ndarray  # of the coefficients and then the latent values
    mean: np.ndarray
    covariance: np.ndarray
    marginal: np.ndarray  # the covariance of the response

    @property
    def result(self):
        return Result(record_of(self.analysis, {}))

    def study(self, name):
        return run_study(name, self.analysis)


def dense_fit(formula, data, scales, draws=2000, **keys):
    """`scales` are the parameters between the coefficients and the latent values."""
    wide = f"Normal(0, {PRIOR_SD})"
    priors = {"Intercept": wide} | ({"coefficients": wide} if "x" in data else {})
    spec = load_spec({"family": "gaussian", "formula": formula, "priors": priors} | keys)
    model, rng = build_model(spec, data), np.random.default_rng(1)
    width = len(model.names_of("coefficient"))
    free = np.r_[:width, model.common_count : len(model.names)]
    units = np.zeros((len(free), len(model.names)))
    units[:, width : model.common_count], units[np.arange(len(free)), free] = scales, 1
    each = model.predict(model.named(units), model.rows)
    design, noise = each.eta.T, np.broadcast_to(each.scale(), each.eta.shape)[0] ** 2
    prior = np.where(free < width, PRIOR_SD**2, 1.0)
    covariance = np.linalg.inv(design.T / noise @ design + np.diag(1 / prior))
    mean = covariance @ (design.T @ (model.rows.response / noise))
    theta = units[0] * (1 + 1e-6 * rng.normal(size=(2, draws, len(model.names))))
    theta[..., free] = rng.multivariate_normal(mean, covariance, (2, draws))
    point = units[0].copy()
    point[free] = mean
    fits = {
        name: Fit(
            name,
            estimate,
            summarise(model, estimate, spec.interval),
            group_effects=summarise_groups(model, estimate, spec.interval),
        )
        for name, estimate in (("nuts", Draws(theta)), ("mle", Point(point)))
    }
    analysis = Analysis(spec, model, Reference("none", "It was made by hand."), fits)
    return DenseFit(analysis, design, mean, covariance, design * prior @ design.T + np.diag(noise))
