"""Simulated Gaussian data under each arrangement of group terms, and their dense algebra."""

import numpy as np

from workbench.model.build import build_model
from workbench.spec.load import load_spec

DESIGNS = {
    "no groups": {"formula": "y ~ x", "se": "se"},
    "known errors": {"formula": "y ~ x + (1 | g)", "se": "se"},
    "slopes": {"formula": "y ~ x + (x + w | g)"},
    "sparse slopes": {"formula": "y ~ x + (x || fine)"},
    "nested": {"formula": "y ~ x + (1 | fine) + (x | g) + (1 | coarse)"},
    "crossed": {"formula": "y ~ x + (1 | g) + (x | h)"},
    "nested and crossed": {"formula": "y ~ x + (1 | fine) + (1 | g) + (1 | h)"},
    "wide": {"formula": "y ~ x + (1 | a) + (1 | b) + (1 | h)", "rows": 400},
    "wide with slopes": {"formula": "y ~ x + (x | a) + (w | b)", "rows": 400, "se": "se"},
}


def multilevel_data(rows=90, noise=1.0, seed=0):
    """`fine` is nested in `g`, and that in `coarse`. The factors `h`, `a` and `b` cross them."""
    rng = np.random.default_rng(seed)
    fine, h, a, b = (rng.integers(levels, size=rows) for levels in (36, 4, rows // 5, rows // 6))
    factors = {"fine": fine, "g": fine // 3, "coarse": fine // 9, "h": h, "a": a, "b": b}
    x, w = rng.normal(size=(2, rows))
    y = 1 + x + noise * rng.normal(size=rows)
    y += sum(rng.normal(0, 0.7, 1 + factors[name].max())[factors[name]] for name in "gh")
    return factors | {"x": x, "w": w, "y": y, "se": rng.uniform(0.5, 2, rows)}


def multilevel_model(formula, rows=90, data=None, **spec):
    spec = load_spec({"family": "gaussian", "formula": formula} | spec)
    return build_model(spec, multilevel_data(rows) if data is None else data)


def dense_parts(model, point):
    """X, the rows' loadings on z, and the noise variances."""
    values, encoded = model.named(point), model.rows.encoded
    loadings = [
        term.design(encoded[term.name]) @ np.kron(np.eye(len(term.levels)), term.factor(values))
        for term in model.groups
    ]
    noise = encoded["se"] if "se" in encoded else np.full(len(model.rows), values["sigma"])
    return model.rows.design, np.hstack([np.zeros((len(noise), 0)), *loadings]), noise**2
