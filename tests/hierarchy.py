"""A model that has no GLM view: a term written as docs/architecture.md says, and a nested prior."""

from dataclasses import dataclass, replace

import numpy as np

from workbench.api.preparation import Prepared
from workbench.data.training import Input
from workbench.model.build import load_dataset, resolve
from workbench.model.terms import Term
from workbench.model.variables import Parameter, Variable
from workbench.priors.prior import Prior
from workbench.spec.load import load_spec

LEVELS = tuple("abcdefgh")
_RNG = np.random.default_rng(0)
CODES = np.arange(160) % len(LEVELS)
_X = _RNG.normal(50, 10, len(CODES))
_EFFECTS = _RNG.normal(0, 2, len(LEVELS))
DATA = {
    "x": _X,
    "g": [LEVELS[code] for code in CODES],
    "y": 3 + 0.2 * _X + _EFFECTS[CODES] + _RNG.normal(size=len(CODES)),
}
SPEC = {
    "family": "gaussian",
    "formula": "y ~ x",
    "priors": {"Intercept": "Normal(0, 10)", "x": "Normal(0, 1)", "sigma": "HalfNormal(2)"},
}
TAU = Prior("HalfNormal", {"sigma": 3.0})


@dataclass(frozen=True)
class VaryingIntercept(Term):
    @property
    def inputs(self):
        return {"g": Input(levels=LEVELS)}

    def encode(self, columns):
        return columns.codes("g", LEVELS)

    def evaluate(self, values, encoded):
        return values["effects"][..., encoded]

    def to_pymc(self, pt, values, encoded):
        return values["effects"][encoded]


def hierarchical(**keys):
    """y ~ x + (1 | g), ready for `run_prepared`. `keys` add to the spec."""
    spec = load_spec(SPEC | keys)
    dataset = load_dataset(load_spec(SPEC | {"formula": "y ~ x + g", "priors": {}}), DATA)
    model = resolve(spec, load_dataset(spec, DATA))
    each = Prior("Normal", {"mu": 0.0, "sigma": 1.0}, parents={"sigma": "tau"})
    effects = tuple(Parameter(f"effects[{level}]", each) for level in LEVELS)
    term = VaryingIntercept(
        "group_index",
        (
            Variable("effects", effects, "latent", {"level": LEVELS}),
            Variable.scalar(Parameter("tau", TAU), "hyperparameter"),
        ),
    )
    model = replace(
        model,
        mean=replace(model.mean, terms=(*model.mean.terms, term)),
        rows=replace(
            model.rows,
            encoded=model.rows.encoded | {term.name: CODES},
            columns=model.rows.columns | {"g": CODES},
        ),
    )
    return Prepared(spec, model, dataset)
