"""How often ordinary regressions are warned that a default prior overrules their data."""

import numpy as np

from benchmarks.sampler_verdicts import share
from workbench.analyses import default_priors
from workbench.arrays import random_stream
from workbench.model.build import build_model
from workbench.model.families import family_named
from workbench.spec.load import load_spec
from workbench.verify.analysis import analyse

_FAMILIES = ("gaussian", "studentt", "bernoulli", "poisson", "negativebinomial")


def _is_warned(rng: np.random.Generator, formula: str, origin: float) -> bool:
    family, rows = str(rng.choice(_FAMILIES)), int(rng.choice([30, 100, 1000]))
    x = rng.standard_normal((rows, 3)) + rng.random() * rng.standard_normal((rows, 1))
    eta = rng.normal() + x @ rng.normal(0, 0.5, 3)
    auxiliary = {"sigma": 1.0, "nu": rng.choice([3, 30]), "alpha": rng.choice([1, 10, 1000])}
    y = family_named(family).simulate(rng, eta, np.ones(rows), **auxiliary)
    data = {"a": x[:, 0] + origin, "b": x[:, 1], "c": x[:, 2], "y": y}
    spec = load_spec({"family": family, "formula": formula, "methods": "map"})
    found = default_priors.compute(analyse(spec, build_model(spec, data), confirm=False))
    return bool(found and found.overruled)


def measure(runs: int = 200) -> list[tuple[str, str]]:
    figures = []
    for formula, origin in (("y ~ a + b + c", 0), ("y ~ a * b + c", 2000)):
        rng = random_stream(1, formula)
        warned = sum(_is_warned(rng, formula, origin) for _ in range(runs))
        figures.append((f"Warned: {formula}, with a near {origin}", share(warned, runs)))
    return figures
