"""Every kind of reference posterior survives being saved and loaded."""

import numpy as np
import pandas as pd
import pytest

import workbench
from workbench.store.saved import load_record

X, NOISE = np.random.default_rng(0).normal(size=(2, 12))
DATA = {"x": X, "w": X**2, "y": X + NOISE, "k": (NOISE > 0) * 1, "g": np.arange(12) % 4}
CONJUGATE = {"Intercept": "Flat()", "x": "Ridge(1)", "sigma2": "InverseGamma(2, 2)"}
SPECS = {
    "BetaPosterior": ("bernoulli", "k ~ 1", {}),
    "GammaPosterior": ("poisson", "k ~ 1", {}),
    "NormalPosterior": ("gaussian", "y ~ x", {"sigma": 1}),
    "NormalInverseGammaPosterior": ("gaussian", "y ~ x", CONJUGATE),
    "NoiseMixturePosterior": ("gaussian", "y ~ x", {}),
    "NormalInverseWishartPosterior": ("multivariate_gaussian", "x + y ~ 1", {}),
    "Lattice": ("bernoulli", "k ~ x", {}),
    "MultilevelPosterior": ("gaussian", "y ~ x + (1 | g)", {}),
    "Draws": ("gaussian", "y ~ x + w", {"coefficients": "Lasso(1)"}),
}


@pytest.mark.parametrize("kind", SPECS)
def test_a_loaded_run_has_the_same_posterior(kind, tmp_path):
    spec = dict(zip(("family", "formula", "priors"), SPECS[kind], strict=True))
    methods = {"gibbs": {"draws": 600}} if kind == "Draws" else ["exact"]
    result = workbench.run(spec, data=DATA, methods=methods)
    folder = result.save(tmp_path / "run", report=False)
    loaded, new = workbench.load_run(folder), {"x": [0.5], "w": [1.0], "g": [2]}
    assert loaded.to_dict() == result.to_dict()
    pd.testing.assert_frame_equal(loaded.predict(new, draws=3), result.predict(new, draws=3))

    record = load_record(folder)
    assert type(record.reference.posterior).__name__ == kind
    (fit,) = result.to_dict()["fits"].values()
    for name, marginal in record.reference.posterior.marginals(record.model).items():
        again = marginal.mean, marginal.sd, marginal.quantile(np.array(0.025))
        assert again == pytest.approx([fit["parameters"][name][k] for k in ("mean", "sd", "lower")])
