"""The predictor of an auxiliary parameter that has a formula of its own, as in sigma ~ x."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from workbench.arrays import Array
from workbench.data.encoding import Encoding
from workbench.model.centred_prior import centred_rows, has_origin, with_centred_prior
from workbench.model.family import DEFAULT_WIDTH, NOISE, Auxiliary, ResponseScale
from workbench.model.formula_priors import COEFFICIENTS
from workbench.model.links import LOG
from workbench.model.rough_fit import triangle_of
from workbench.model.rows import Rows
from workbench.model.spreads import spreads_of
from workbench.model.terms.linear import Linear
from workbench.model.variables import Parameter, Variable
from workbench.priors.prior import Prior


def auxiliary_keys(name: str, encoding: Encoding) -> list[str]:
    return [f"{name}_{key}" for key in (COEFFICIENTS, *encoding.terms, *encoding.columns)]


def auxiliary_term(
    aux: Auxiliary,
    encoding: Encoding,
    design: Array,
    written: Callable[[Sequence[str]], Prior | None],
    spread: float,
) -> Linear:
    """`written` gives the first prior among some keys, and `spread` is the response's."""
    # Precise data put a noise scale many powers of ten from the response's own spread.
    is_scale = aux.link is LOG and math.isinf(aux.limit)
    centre = float(aux.link.apply(np.array(spread if aux is NOISE else aux.typical)))
    scale, ones = ResponseScale(centre, 2.0 if is_scale else 1.0), np.ones(len(design))
    spreads, parameters = spreads_of(Rows.of_design(design, ones, ones)), []
    for j, column in enumerate(encoding.columns):
        keys = [column]
        if is_slope := j >= encoding.has_intercept:
            keys += [*(term for term, own in encoding.terms.items() if j in own), COEFFICIENTS]
        width = DEFAULT_WIDTH * scale.spread / float(spreads.sd[j] or abs(spreads.mean[j]) or 1)
        default = Prior("Normal", {"mu": 0.0 if is_slope else centre, "sigma": width})
        prior = written([f"{aux.name}_{key}" for key in keys])
        parameters.append(Parameter(f"{aux.name}_{column}", prior or default, prior is None))
    at_means = encoding.has_intercept and len(parameters) > 1 and parameters[0].is_default
    variable = Variable(
        f"{aux.name}_{COEFFICIENTS}",
        tuple(parameters),
        "coefficient",
        {f"{aux.name}_coefficient": tuple(parameter.name for parameter in parameters)},
        centre=spreads.mean[:-2] if at_means else None,
    )
    if has_origin(encoding) and any(parameter.is_default for parameter in parameters):
        rows = centred_rows(encoding, triangle_of(design), spreads, scale)
        variable = with_centred_prior(variable, rows)
    return Linear(f"{aux.name}_design", (variable,), encoding)
