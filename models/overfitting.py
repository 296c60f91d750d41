"""Measure overfitting and its cures on simulated data: python models/overfitting.py [DATA_SETS]

Each data set is y = sin(pi x) plus noise. Over many of them, a fitted curve's mean squared
distance from the true curve splits into its squared bias and its variance.
"""

import sys
from pathlib import Path

import numpy as np

import workbench

HERE = Path(__file__).parent
DEGREE, NOISE, FEW, MANY = 20, 0.3, 40, 500
GRID = np.linspace(-1, 1, 201)
CURES = [
    ("none (the MLE)", "overfit.yaml", "mle", FEW),
    ("a prior", "overfit_prior.yaml", "map", FEW),
    ("early stopping", "overfit_early_stopping.yaml", "erm", FEW),
    ("more data", "overfit.yaml", "mle", MANY),
]


def ridge(strength: float) -> dict:
    return {
        "family": "gaussian",
        "formula": f"y ~ poly(x, {DEGREE}, raw=True)",
        "priors": {"Intercept": "Flat()", "coefficients": f"Ridge({strength})", "sigma": NOISE},
    }


def bias_and_variance(spec: Path | dict, method: str, rows: int, data_sets: int) -> str:
    rng, x = np.random.default_rng(1), np.linspace(-1, 1, rows)
    curves = []
    for _ in range(data_sets):
        data = {"x": x, "y": np.sin(np.pi * x) + NOISE * rng.standard_normal(rows)}
        summary = workbench.load(spec, data=data).fit(method).summary()
        coefficients = summary["mean" if method == "exact" else "estimate"].iloc[: DEGREE + 1]
        curves.append(np.polynomial.polynomial.polyval(GRID, coefficients.to_numpy()))
    bias = np.mean((np.mean(curves, axis=0) - np.sin(np.pi * GRID)) ** 2)
    variance = np.var(curves, axis=0).mean()
    return f"{bias:10.4f}{variance:10.4f}{bias + variance:10.4f}"


if __name__ == "__main__":
    data_sets = int(sys.argv[1]) if sys.argv[1:] else 20
    header = f"{'bias²':>10}{'variance':>10}{'error':>10}"
    print(f"{'Ridge λ':16}{header}")
    for strength in 10.0 ** np.arange(-10, 3, 2):
        print(f"{strength:<16g}{bias_and_variance(ridge(strength), 'exact', FEW, data_sets)}")
    print(f"\n{'Cure':16}{header}")
    for cure, name, method, rows in CURES:
        print(f"{cure:16}{bias_and_variance(HERE / name, method, rows, data_sets)}")
