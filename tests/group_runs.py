"""Multilevel runs from a plain Gibbs sampler, so that a test of the report fits nothing slowly."""

import numpy as np

from workbench.api.catalogue import run_study
from workbench.api.running import record_of
from workbench.fits.estimates import Draws
from workbench.fits.fit import Fit, Reference
from workbench.fits.summary import summarise, summarise_groups
from workbench.model.build import build_model
from workbench.spec.load import load_spec
from workbench.verdicts import Check
from workbench.verify.analysis import Analysis


def grouped(levels=30, each=8, *, slope_sd=0.0, seed=0):
    """y = 1 + x / 2 + u[g] + v[g] x + noise, with standard Normal x, u and noise."""
    rng = np.random.default_rng(seed)
    codes, x = np.repeat(np.arange(levels), each), rng.normal(size=levels * each)
    u, v = rng.normal(size=levels), rng.normal(0, slope_sd, levels)
    y = 1 + x / 2 + u[codes] + v[codes] * x + rng.normal(size=len(x))
    return {"y": y, "x": x, "g": codes}


def _gibbs(model, rng, count):
    """For Gaussian rows and uncorrelated effects, with flat priors on the coefficients and sds."""
    rows, known = model.rows, model.rows.encoded.get("se")
    columns = [(t, j) for t in model.groups for j in range(len(t.columns))]
    effects = [np.zeros(len(term.levels)) for term, _ in columns]
    beta, sds, sigma = np.zeros(rows.design.shape[1]), np.ones(len(columns)), 1.0
    residuals, theta = rows.response.copy(), np.zeros((count + 50, len(model.names)))
    for draw in theta:
        values = model.named(draw)
        weights = np.ones(len(rows)) / (sigma if known is None else known) ** 2
        residuals += rows.design @ beta
        covariance = np.linalg.inv(rows.design.T * weights @ rows.design)
        beta = rng.multivariate_normal(covariance @ (residuals * weights @ rows.design), covariance)
        residuals -= rows.design @ beta
        for k, (term, j) in enumerate(columns):
            codes, z = term.codes(rows.encoded[term.name]), rows.encoded[term.name][:, j + 1]
            residuals += effects[k][codes] * z
            precision = np.bincount(codes, weights * z * z) + sds[k] ** -2
            noise = rng.normal(size=len(precision)) * np.sqrt(precision)
            effects[k] = (np.bincount(codes, weights * z * residuals) + noise) / precision
            residuals -= effects[k][codes] * z
            sds[k] = np.sqrt(effects[k] @ effects[k] / rng.chisquare(len(precision) - 1))
            values[term.latent.name][:, j] = effects[k] / sds[k]
            draw[model.spans[term.sds[j].name]] = sds[k]
            for variable in term.vine.values():
                draw[model.spans[variable.name]] = 0.5
        sigma = np.sqrt(residuals @ residuals / rng.chisquare(len(rows) - 1))
        draw[: len(beta)] = beta
        if known is None:
            draw[model.spans["sigma"]] = sigma
    return theta[50:]


def analysis_of(formula, data, draws=400, theta=None, **keys):
    """With one passing fit, called `nuts`. `theta(model)` gives its draws in place of Gibbs."""
    spec = load_spec({"family": "gaussian", "formula": formula, **keys})
    model = build_model(spec, data)
    flat = theta(model) if theta else _gibbs(model, np.random.default_rng(0), draws)
    estimate = Draws(flat.reshape(2, -1, flat.shape[-1]))
    fit = Fit(
        "nuts",
        estimate,
        summarise(model, estimate, 0.95),
        (Check("planted", "pass", 0, 1, "Planted."),),
        engine="numpy",
        group_effects=summarise_groups(model, estimate, 0.95),
    )
    return Analysis(spec, model, Reference("none", "None."), {"nuts": fit})


def run_of(analysis, studies=("multilevel", "model_fit", "fitted_curves")):
    found = {name: run_study(name, analysis) for name in studies}
    return record_of(analysis, {name: study for name, study in found.items() if study})
