"""The predictors and priors of a response with categories, from those of a plain regression."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from workbench.data.encoding import Encoding
from workbench.data.grouping import MEAN, EffectTarget
from workbench.errors import WorkbenchError
from workbench.model.centred_prior import baselines, centred_rows, has_origin, with_centred_prior
from workbench.model.cutpoints import CUTPOINTS, GAPS, gaps_between, mirrored
from workbench.model.family import DEFAULT_WIDTH, Family, ResponseScale
from workbench.model.formula_priors import COEFFICIENTS, FormulaPriors
from workbench.model.horseshoe import LOCAL, coefficient_prior, local_scales
from workbench.model.model import Argument
from workbench.model.rough_fit import triangle_of
from workbench.model.rows import Rows
from workbench.model.spreads import Spreads
from workbench.model.terms import Predictor
from workbench.model.terms.linear import Linear
from workbench.model.variables import Parameter, Variable
from workbench.priors.prior import Horseshoe, HorseshoePrior, Prior, WrittenPrior
from workbench.spec.schema import Spec

# Several cutpoints share this prior, and a strong predictor or a rare category spreads them out.
_CUTPOINT_WIDTH = 4 * DEFAULT_WIDTH

type Assign = Callable[[Spec], FormulaPriors]


def response_targets(family: Family, categories: tuple[str, ...]) -> list[EffectTarget]:
    """The predictors that have the response's formula."""
    if not categories or family.ordered:
        return [EffectTarget()]
    later = (aux.name for aux in family.adapted(family.link, categories).auxiliary)
    return [
        EffectTarget(p, f"{name}_") for p, name in zip((MEAN, *later), categories[1:], strict=True)
    ]


def category_arguments(
    spec: Spec,
    family: Family,
    categories: tuple[str, ...],
    encoding: Encoding,
    rows: Rows,
    spreads: Spreads,
    assign: Assign,
) -> tuple[FormulaPriors, Predictor, dict[str, Argument]]:
    """As `assign` and then `FormulaPriors.arguments`."""
    spread = family.response_scale(0.0, 1.0, 1.0, spreads.count).spread

    def fitted(written: dict[str, WrittenPrior], level: Prior) -> tuple[FormulaPriors, Predictor]:
        priors = assign(spec.model_copy(update={"priors": written}))
        mean = priors.arguments(family, encoding)[0]
        first, *others = (term := mean.terms[0]).variables
        variables = (_with_defaults(first, level, spread, encoding, rows, spreads), *others)
        return priors, replace(mean, terms=(replace(term, variables=variables), *mean.terms[1:]))

    if family.ordered:
        level = Prior("Normal", {"mu": 0.0, "sigma": _CUTPOINT_WIDTH})
        return *fitted(_on_the_intercept(spec), level), {GAPS: gaps_between(len(categories) - 1)}
    horseshoes = {key: prior for key, prior in spec.priors.items() if isinstance(prior, Horseshoe)}
    for first, key in pairwise(horseshoes):
        if horseshoes[key] != horseshoes[first]:
            place = spec.place("priors", key)
            raise WorkbenchError(
                f"{place}: a model has one horseshoe. Write it as under {first!r}."
            )
    totals, predictors = np.bincount(rows.response.astype(int), rows.counts), {}
    learned, shrunk = dict[str, Variable](), list[str]()
    for k, target in enumerate(response_targets(family, categories), 1):
        level = Prior(
            "Normal", {"mu": float(np.log(totals[k] / totals[0])), "sigma": DEFAULT_WIDTH * spread}
        )
        priors, own = fitted(_for_category(spec, categories[k], categories[1:], encoding), level)
        predictors[target.parameter] = _named(own, target, shrunk)
        learned |= {variable.name: variable for variable in priors.hyperparameters}
    if shrunk:
        learned[LOCAL] = local_scales(shrunk)
    names = [p.name for each in predictors.values() for p in each.terms[0].variables[0].parameters]
    for name in (name for name in names if len(set(names)) < len(names) and names.count(name) > 1):
        raise WorkbenchError(
            f"{spec.place('formula')}: two coefficients would be named {name!r}. Rename a column."
        )
    priors, mean = replace(priors, hyperparameters=tuple(learned.values())), predictors.pop(MEAN)
    return priors, mean, {**predictors}


def _on_the_intercept(spec: Spec) -> dict[str, WrittenPrior]:
    written = dict(spec.priors)
    for key in written:
        if key.casefold().startswith(("intercept", "cutpoint[")) and "_" not in key:
            raise WorkbenchError(
                f"{spec.place('priors', key)}: an ordinal model has no intercept, and its "
                f"cutpoints share one prior. Write `{CUTPOINTS}: Normal(0, 10)`."
            )
    if (prior := written.pop(CUTPOINTS, None)) is None:
        return written
    if not isinstance(prior, Prior) or prior.location is None or prior.kind.kinked or prior.parents:
        raise WorkbenchError(
            f"{spec.place('priors', CUTPOINTS)}: {prior} does not suit the cutpoints. Give a "
            "Normal, StudentT or Cauchy with numbers for arguments, such as Normal(0, 10)."
        )
    return written | {"Intercept": mirrored(prior)}


def _for_category(
    spec: Spec, own: str, categories: tuple[str, ...], encoding: Encoding
) -> dict[str, WrittenPrior]:
    """`x` is for every category, and `Low_x` for one."""
    targets = (COEFFICIENTS, *encoding.terms, *encoding.columns)
    specific = {f"{name}_{target}": (name, target) for name in categories for target in targets}
    found = {k: v for k, v in spec.priors.items() if k not in specific or k in targets}
    given = (specific[key] for key in spec.priors if key not in found)
    return found | {target: spec.priors[f"{own}_{target}"] for name, target in given if name == own}


def _with_defaults(
    variable: Variable,
    level: Prior,
    spread: float,
    encoding: Encoding,
    rows: Rows,
    spreads: Spreads,
) -> Variable:
    """`level` is the default for the predictor at the columns' means."""
    parameters = list(variable.parameters)
    if has_origin(encoding) and any(p.is_default for p in parameters):
        scale = ResponseScale(level.arguments["mu"], spread)
        factor = triangle_of(rows.design * np.sqrt(rows.counts)[:, None])
        centred = centred_rows(encoding, factor, spreads, scale)
        centred[: len(baselines(encoding, spreads))] *= (
            DEFAULT_WIDTH * spread / level.arguments["sigma"]
        )
        return with_centred_prior(variable, centred)
    if parameters[0].is_default:
        parameters[0] = replace(parameters[0], prior=level)
    return replace(variable, parameters=tuple(parameters))


def _named(predictor: Predictor, target: EffectTarget, shrunk: list[str]) -> Predictor:
    """`shrunk` gains the coefficients that are under the horseshoe, which the categories share."""
    term, auxiliary = predictor.terms[0], target.parameter
    assert isinstance(term, Linear)

    def renamed(parameter: Parameter) -> Parameter:
        parameter = replace(parameter, name=target.prefix + parameter.name)
        if not isinstance(parameter.prior, HorseshoePrior):
            return parameter
        shrunk.append(parameter.name)
        return replace(parameter, prior=coefficient_prior(len(shrunk) - 1))

    parameters = tuple(map(renamed, term.coefficients.parameters))
    prefix = f"{auxiliary}_" if auxiliary else ""
    variable = replace(
        term.coefficients,
        name=prefix + COEFFICIENTS,
        parameters=parameters,
        dims={f"{prefix}coefficient": tuple(p.name for p in parameters)},
    )
    named = Linear(prefix + term.name, (variable,), term.encoding)
    return Predictor("identity" if auxiliary else predictor.link_name, (named,))
