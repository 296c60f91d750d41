"""Each parameter taken by itself: its own prior, and one number for its fit."""

import math
from collections.abc import Mapping
from dataclasses import replace

from workbench.model.cutpoints import CUTPOINTS
from workbench.model.model import Model
from workbench.model.terms import Predictor
from workbench.model.terms.offset import Offset
from workbench.model.variables import Parameter
from workbench.priors.prior import Prior


def marginal_priors(model: Model) -> dict[str, Prior]:
    """By parameter, with a joint Normal prior taken apart. Any other joint prior is left out."""
    return {name: p for v in model.variables for name, p in v.marginal_priors.items()}


def top_level(model: Model) -> Model:
    """Without the nested priors. Like the latent ones, they are the model's structure."""

    def kept(p: Parameter) -> Parameter:
        return replace(p, prior=None) if p.prior and p.prior.has_hyperparameters else p

    return model.with_variables(
        replace(v, parameters=tuple(map(kept, v.parameters))) for v in model.variables
    )


def reported_parameters(model: Model) -> dict[str, Parameter]:
    """For each reported name, the parameter that is fitted in its place."""
    found = zip(model.reported_names, model.reported_places, strict=False)
    shared = {CUTPOINTS: model.parameters[0]} if model.gaps else {}  # their prior goes by this name
    return {name: model.parameters[j] for name, j in found} | shared


def known_errors(model: Model) -> Offset | None:
    """The term that gives each row's sigma, if the spec has `se`."""
    sigma = model.auxiliary.get("sigma")
    first, *others = sigma.terms if isinstance(sigma, Predictor) else (None,)
    return first if isinstance(first, Offset) and not others else None


def central_value(summary: Mapping[str, float]) -> float:
    """The mean or the estimate or, where there is no mean, the middle of the interval."""
    value = summary.get("mean", summary.get("estimate", math.nan))
    return value if math.isfinite(value) else (summary["lower"] + summary["upper"]) / 2
