"""Which terms matter? Average a Gaussian regression over every subset of them."""

import math
from dataclasses import dataclass
from itertools import compress

import numpy as np

from workbench.analyses.g_prior import centred_factor, check_against_rows, fit_subsets
from workbench.analyses.recoding import recodings
from workbench.arrays import Array, random_stream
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
_NOTABLE_CHANGE = 0.05  # in an inclusion probability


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
class ChangedInclusion:
    """A term's inclusion probability with `level` as the reference of `column`."""

    term: str
    column: str
    level: str
    inclusion: float


@dataclass(frozen=True)
class SubsetAverage:
    count: int  # of subsets
    keeps_main_effects: bool
    inclusion: dict[str, float]  # by term
    prior_inclusion: dict[str, float]
    changed: ChangedInclusion | None  # the largest change, if it is notable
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
    terms, options = tuple(model.encoding.terms), analysis.spec.subsets
    members = (np.arange(2 ** len(terms))[:, None] >> np.arange(len(terms)) & 1).astype(bool)
    has_margins = ~((members @ _margins(model)) & ~members).any(axis=1)
    keeps_main_effects = bool(options and options.keep_main_effects)
    is_invariant = keeps_main_effects or has_margins.all()
    found = fit_subsets(model, members[has_margins] if keeps_main_effects else members)
    probability, count = found.probability, len(found.terms)
    inclusion, (means, sds) = np.minimum(probability @ found.terms, 1), found.averaged()
    included = np.ones(len(means))
    for chance, columns in zip(inclusion, model.encoding.terms.values(), strict=True):
        included[list(columns)] = chance
    best = np.argsort(-found.log_bayes_factor, kind="stable")[:_BEST]
    others = random_stream(analysis.seed, "subsets").integers(count, size=_CHECKED_AT_RANDOM)
    return SubsetAverage(
        count,
        keeps_main_effects,
        dict(zip(terms, inclusion.tolist(), strict=True)),
        dict(zip(terms, found.terms.mean(axis=0).tolist(), strict=True)),
        None if is_invariant else _largest_change(model, members, inclusion, analysis.seed),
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


def _margins(model: Glm) -> Array:
    """Whether each term holds all of each term's factors, as `a:b` holds those of `a`."""
    sources = []  # for each column
    for block in model.encoding.blocks:
        sources += [{factor.source for factor in block}] * math.prod(f.width for f in block)
    terms = [set().union(*(sources[j - 1] for j in own)) for own in model.encoding.terms.values()]
    return np.array([[inner <= outer for inner in terms] for outer in terms])


def _largest_change(
    model: Glm, members: Array, inclusion: Array, seed: int
) -> ChangedInclusion | None:
    """The g-prior is the same under any coding, but `x:g` without `x` is then another model."""
    changes, terms = [], tuple(model.encoding.terms)
    for other in recodings(model.encoding, random_stream(seed, "reference levels")):
        new = fit_subsets(model, members, other.change).probability @ members
        j = int(np.abs(new - inclusion).argmax())
        changed = ChangedInclusion(terms[j], other.column, other.level, float(new[j]))
        changes.append((abs(new[j] - inclusion[j]), changed))
    size, largest = max(changes, key=lambda pair: pair[0], default=(0, None))
    return largest if size > _NOTABLE_CHANGE else None
