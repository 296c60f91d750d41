"""Rough estimates of the scales, from which to climb."""

import math

import numpy as np

from workbench.arrays import Array
from workbench.model.model import Model
from workbench.reference.multilevel.gaussian.products import Products

_SWEEPS = 6

type Guesses = dict[str, tuple[float, float]]  # a value, and how many observations it is worth


def rough_scales(model: Model, products: Products) -> Guesses:
    """By name. Correlations, and hyperparameters that no coefficient depends on, are left out."""
    rows, width, theta = model.rows, len(products.origin), np.zeros(len(model.names))
    theta[:width] = products.origin
    residual = rows.response - model.mean.evaluate(model.named(theta), rows.encoded)
    total = float(np.mean(residual**2) if len(rows) > width + 2 else rows.response.var()) or 1.0
    left = products.count - width - (len(model.names) - model.common_count)
    noise = (float(products.within[-1, -1]) ** 2 / left if left > 2 else 0) or total / 2
    guesses = {"sigma": (noise**0.5, products.count), "sigma2": (noise, products.count / 4)}
    return guesses | _group_sds(model, residual, noise) | _hyperparameters(model, products.origin)


def _group_sds(model: Model, residual: Array, noise: float) -> Guesses:
    """Each column's effects are fitted in turn to what the others leave."""
    columns = [
        (sd.name, term.codes(model.rows.encoded[term.name]), x)
        for term in model.groups
        for sd, x in zip(term.sds, model.rows.encoded[term.name][:, 1:].T, strict=True)
    ]
    fits, penalties = np.zeros((len(columns), len(residual))), [0.0] * len(columns)
    guesses: Guesses = {}
    for _ in range(_SWEEPS):
        for j, (name, codes, x) in enumerate(columns):
            residual, sizes = residual + fits[j], np.bincount(codes, x * x) + 1e-300
            effects = np.bincount(codes, x * residual) / (sizes + penalties[j])
            fits[j], freedom = x * effects[codes], float(np.sum(sizes / (sizes + penalties[j])))
            least = noise / float(sizes.mean()) / math.sqrt(len(sizes))
            residual, variance = residual - fits[j], max(float(effects @ effects / freedom), least)
            guesses[name] = math.sqrt(variance), freedom**2 / len(sizes)
            penalties[j] = noise / variance
    return guesses


def _hyperparameters(model: Model, coefficients: Array) -> Guesses:
    """The mean or the root mean square of the unpenalised coefficients that each one governs."""
    seen: dict[tuple[str, str], list[float]] = {}
    for parameter, value in zip(model.parameters, coefficients, strict=False):
        if prior := parameter.prior:
            for argument, name in prior.parents.items():
                seen.setdefault((name, argument), []).append(value / prior.arguments[argument])
    return {
        name: (np.mean(x) if argument == "mu" else math.sqrt(np.mean(np.square(x))), len(x) / 4)
        for (name, argument), x in seen.items()
        if name in model.names_of("hyperparameter")
    }
