"""Helpers shared by the tests."""

import html
import re

import numpy as np

from workbench.model.build import build_model
from workbench.model.glm import as_glm
from workbench.model.rows import DESIGN, Covariates
from workbench.spec.load import load_spec
from workbench.verify.analysis import analyse

CONJUGATE = {
    "Intercept": "Normal(0, 3 * sigma)",
    "coefficients": "Normal(0, 3 * sigma)",
    "sigma2": "InverseGamma(3, 2)",
}


def model_of(*, data, **spec):
    """The GLM view of a spec's model, with `data` as {column: values}."""
    return as_glm(build_model(load_spec(spec), data))


def fits_of(*, data, **spec):
    """Each method's checked fit, without the studies that a full run adds."""
    loaded = load_spec(spec)
    return analyse(loaded, build_model(loaded, data)).fits


def rows_at(design, size=None):
    """New rows of a model whose one term is linear."""
    size = np.ones(len(design)) if size is None else np.asarray(size, float)
    return Covariates({DESIGN: np.asarray(design, float)}, size)


def text_of(markup):
    """A page's words, with no tags or styles."""
    markup = re.sub(r"<style>.*?</style>|<wbr>", "", markup, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


def check_named(fit, name):
    return next(check for check in fit.checks if check.name == name)


def column(fit, key):
    """One of the reported numbers, for every parameter."""
    return np.array([numbers[key] for numbers in fit.parameters.values()])


def simulated_regression(rows=60, slopes=(1.0, -0.5), correlation=0.0, seed=0):
    """Columns x1, x2, ... and y = 2 + X @ slopes + standard Normal noise; also X with ones."""
    rng = np.random.default_rng(seed)
    shared, own = rng.normal(size=(rows, 1)), rng.normal(size=(rows, len(slopes)))
    x = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    data = {f"x{j + 1}": x[:, j] for j in range(len(slopes))}
    data["y"] = 2 + x @ slopes + rng.normal(size=rows)
    return data, np.column_stack([np.ones(rows), x])
