"""Which terms matter? Average a Gaussian regression over every subset of them."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from workbench.analyses.g_prior import all_subsets, centred_factor, check_against_rows
from workbench.arrays import random_stream
from workbench.errors import WorkbenchError
from workbench.model.glm import Glm, as_glm
from workbench.model.model import Model
from workbench.spec.schema import Spec
from workbench.verdicts import Check
from workbench.verify.analysis import Analysis

MOST_TERMS = 15
_MOST_WORK = 2**MOST_TERMS * 100**3  # subsets × coefficients³
_BEST = 10
_CHECKED_AT_RANDOM = 5
_COLLINEAR = 1e-11


@dataclass(frozen=True)
class AveragedCoefficient:
    name: str
    inclusion: float
    mean: float
    sd: float


@dataclass(frozen=True)
class RankedSubset:
    terms: list[str]
    probability: float
    log_bayes_factor: float
    r_squared: float


@dataclass(frozen=True)
class SubsetAverage:
    count: int  # of subsets
    inclusion: dict[str, float]  # by term
    coefficients: list[AveragedCoefficient]
    best: list[RankedSubset]
    check: Check


def require_suitable(spec: Spec, model: Model) -> None:
    _suitable_view(spec, model)


def _suitable_view(spec: Spec, model: Model) -> Glm:
    opening = f"{spec.place('studies')}: `subsets`"
    if isinstance(glm := as_glm(model), str):
        raise WorkbenchError(f"{opening} is for a plain regression, but {glm}. Remove it.")
    if obstacle := _obstacle(glm):
        raise WorkbenchError(f"{opening} {obstacle}")
    return glm


def _obstacle(model: Glm) -> str | None:
    terms, width = len(model.encoding.terms), model.coefficient_count
    if model.family_name != "gaussian":
        return (
            f"is for the gaussian family, not {model.family_name}. Remove it, and use `workbench "
            "compare` on the models that interest you."
        )
    if not model.encoding.has_intercept:
        return "keeps the intercept in every model. Remove the `0` or `- 1` from the formula."
    if not 1 <= terms <= MOST_TERMS:
        return (
            f"takes from 1 to {MOST_TERMS} terms, and the formula has {terms:,}. Change the "
            "formula."
        )
    if 2**terms * width**3 > _MOST_WORK:
        return (
            f"would fit {2**terms:,} models of up to {width:,} coefficients. Use fewer terms or "
            "levels."
        )
    if model.row_count < (least := max(width + 1, 4)):
        return (
            f"needs {least:,} rows for these terms, and has {model.row_count:,}. Use fewer terms."
        )
    centres, factor = centred_factor(model)
    lengths = np.linalg.norm(factor, axis=0)
    if lengths[-1] <= 1e-15 * abs(centres[-1]) * model.row_count**0.5:
        return (
            f"has nothing to explain, because {model.encoding.responses[0]} is constant. Remove it."
        )
    if (repeats := np.abs(np.diagonal(factor))[:-1] <= _COLLINEAR * lengths[:-1]).any():
        column = model.encoding.columns[1 + int(repeats.argmax())]
        return (
            f"needs independent columns, but {column} is constant or a combination of earlier "
            "ones. Remove its term from the formula."
        )
    return None


def compute(analysis: Analysis) -> SubsetAverage:
    model = _suitable_view(analysis.spec, analysis.model)
    terms, found = tuple(model.encoding.terms), all_subsets(model)
    probability, count = found.probability, len(found.terms)
    inclusion, (means, sds) = np.minimum(probability @ found.terms, 1), found.averaged()
    included = np.ones(len(means))
    for chance, columns in zip(inclusion, model.encoding.terms.values(), strict=True):
        included[list(columns)] = chance
    best = np.argsort(-found.log_bayes_factor, kind="stable")[:_BEST]
    others = random_stream(analysis.seed, "subsets").integers(count, size=_CHECKED_AT_RANDOM)
    return SubsetAverage(
        count,
        dict(zip(terms, inclusion.tolist(), strict=True)),
        [
            AveragedCoefficient(name, float(included[j]), float(means[j]), float(sds[j]))
            for j, name in enumerate(model.encoding.columns)
        ],
        [
            RankedSubset(
                list(compress(terms, found.terms[m])),
                float(probability[m]),
                float(found.log_bayes_factor[m]),
                float(found.r_squared[m]),
            )
            for m in best
        ],
        check_against_rows(model, found, np.unique([*best, *others, count - 1])),
    )
