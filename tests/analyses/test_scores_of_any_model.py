"""Evidence, leave-one-out and calibration for a family with no kernel, and for nested priors."""

from dataclasses import replace

import numpy as np
import pytest
from hierarchy import CODES, DATA, LEVELS, hierarchical
from scipy import special, stats
from support import model_of

from workbench.analyses import calibration
from workbench.analyses.comparison.bridge import bridge_sample
from workbench.analyses.comparison.observations import CandidateModel, common_observations
from workbench.analyses.comparison.pointwise import RowScorer
from workbench.analyses.comparison.refits import ComparedFit
from workbench.analyses.comparison.scores import compare_fits
from workbench.analyses.default_priors import data_scaled_priors
from workbench.fits.estimates import Draws
from workbench.fits.fit import Answer, Fit
from workbench.reference.find import find_reference
from workbench.report.sections.comparison import describe

X = np.column_stack([np.ones(len(CODES)), DATA["x"], np.eye(len(LEVELS))[CODES]])


def given_scales(x, y, sigma, tau):
    """The weights' posterior mean and precision root, and the log density of y and the scales."""
    sds = np.column_stack(
        [np.tile([10.0, 1.0], (len(tau), 1)), np.outer(tau, np.ones(len(LEVELS)))]
    )
    precision = x.T @ x / sigma[:, None, None] ** 2 + np.eye(x.shape[1]) / sds[:, None] ** 2
    mean = np.linalg.solve(precision, (x.T @ y / sigma[:, None] ** 2)[..., None])[..., 0]
    root = np.linalg.cholesky(precision).mT
    # Chib's identity, at the mean.
    log_density = stats.norm.logpdf(y, mean @ x.T, sigma[:, None]).sum(axis=1)
    log_density += (-((mean / sds) ** 2) / 2 - np.log(sds * root.diagonal(0, 1, 2))).sum(axis=1)
    log_density += stats.halfnorm.logpdf(sigma, scale=2) + stats.halfnorm.logpdf(tau, scale=3)
    return mean, root, log_density


def on_a_grid(x, y):
    """Nodes in the logs of sigma and tau, the steps between them, and each one's log mass."""
    residual = np.log(np.std(y - x @ np.linalg.lstsq(x, y)[0]))
    axes = residual + np.linspace(-0.3, 0.4, 57), np.linspace(-7, 3, 126)
    nodes = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    steps = np.array([axis[1] - axis[0] for axis in axes])
    log_density = given_scales(x, y, *np.exp(nodes).T)[2]
    return nodes, steps, log_density + nodes.sum(axis=1) + np.log(steps).sum()


def log_evidence(x, y):
    return special.logsumexp(on_a_grid(x, y)[2])


def exact_draws(y, rng, count=4000):
    nodes, steps, log_mass = on_a_grid(X, y)
    picked = rng.choice(nodes, count, p=special.softmax(log_mass))
    scales = np.exp(picked + steps * rng.uniform(-0.5, 0.5, picked.shape))
    mean, root, _ = given_scales(X, y, *scales.T)
    weights = mean + np.linalg.solve(root, rng.standard_normal((*mean.shape, 1)))[..., 0]
    return Draws(
        np.column_stack([weights[:, :2], scales, weights[:, 2:]]).reshape(4, count // 4, -1)
    )


@pytest.fixture(scope="module")
def nested():
    model, draws = hierarchical().model, exact_draws(DATA["y"], np.random.default_rng(0))
    fit = Fit("gibbs", draws, {"tau": {"ess_bulk": 4000}}, engine="numpy")
    return ComparedFit("nested", hierarchical().spec, model, find_reference(model), fit)


def test_a_model_with_nested_priors_is_compared_with_a_flat_one(nested):
    model = model_of(family="gaussian", formula="y ~ x", data=DATA)
    reference = find_reference(model)
    flat = ComparedFit(
        "flat", nested.spec, model, reference, Fit("exact", reference.posterior, engine="numpy")
    )
    rows = common_observations([CandidateModel(m.name, m.model, None) for m in (nested, flat)])
    comparison = compare_fits([nested, flat], rows, None, seed=0)
    found = describe(comparison).results["models"]["nested"]
    assert found["evidence_by"] == "bridge_sampling"
    error = found["log_evidence_error"]
    assert abs(found["log_evidence"] - log_evidence(X, DATA["y"])) < 4 * error < 0.1
    assert found["stacking_weight"] > 0.9
    scores = RowScorer.of(nested.model, nested.fit, None).score(nested.model.rows)
    for row in range(3):
        others = np.delete(X, row, axis=0), np.delete(DATA["y"], row)
        true = log_evidence(X, DATA["y"]) - log_evidence(*others)
        # The variance of a row's log likelihood is about its share of p_loo.
        assert abs(scores.elpd[row] - true) < 4 * np.sqrt((scores.lpd - scores.elpd)[row] / 4000)


def test_rows_that_differ_only_in_their_group_get_their_own_scores(nested):
    rows = nested.model.rows.take(np.zeros(len(LEVELS), int))
    rows = replace(rows, encoded=rows.encoded | {"group_index": np.arange(len(LEVELS))})
    found = RowScorer.of(nested.model, nested.fit, None).score(rows)
    assert len(set(found.elpd)) == len(LEVELS)


@pytest.mark.parametrize("fault", [None, "tau", "effects"])
def test_calibration_ranks_hyperparameters_and_sees_latent_faults(monkeypatch, fault):
    def sampler(model, method, options, seed, engine):
        draws = exact_draws(model.rows.response, np.random.default_rng(seed), 400)
        if fault:
            draws.theta[..., model.spans[fault]] *= 2
        return Answer(draws)

    monkeypatch.setattr(calibration, "_fit", sampler)
    prepared = hierarchical()
    found = calibration.calibrate(prepared.spec, prepared.model, "nuts", 25).uniformity.quantities
    assert [q.name for q in found] == ["Intercept", "x", "sigma", "tau", "log likelihood"]
    expected = {None: [], "tau": ["tau"], "effects": ["log likelihood"]}[fault]
    assert [q.name for q in found if q.verdict != "pass"] == expected


def test_bridge_sampling_finds_a_gamma_models_evidence():
    rng = np.random.default_rng(1)
    y, priors = rng.gamma(4, 0.5, 30), {"mu": "Exponential(0.5)", "alpha": "Gamma(4, 1)"}
    model = model_of(family="gamma", formula="y ~ 1", priors=priors, data={"y": y})
    (mu, across), (alpha, up) = (np.linspace(0.5, top, 400, retstep=True) for top in (5, 20))
    mu, alpha = np.meshgrid(mu, alpha)
    log_joint = stats.expon.logpdf(mu, scale=2) + stats.gamma.logpdf(alpha, 4)
    log_joint += sum(stats.gamma.logpdf(value, alpha, scale=mu / alpha) for value in y)
    theta = find_reference(model).posterior.draw(model, 4000, rng).reshape(4, 1000, 2)
    found, _ = bridge_sample(model, theta, rng)
    assert abs(found.value - special.logsumexp(log_joint, b=across * up)) < 4 * found.error < 0.05


def test_the_gamma_shapes_default_has_not_seen_the_data():
    assert data_scaled_priors(model_of(family="gamma", formula="y ~ 1", data={"y": [1, 3]})) == [
        "mu"
    ]
