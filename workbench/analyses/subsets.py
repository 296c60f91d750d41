"""Which terms matter? Average a Gaussian regression over every subset of them."""

from dataclasses import asdict

import numpy as np

from workbench.analyses.g_prior import Subsets, all_subsets, centred_factor, check_against_rows
from workbench.arrays import Array, random_stream
from workbench.errors import WorkbenchError
from workbench.exhibits import Figure, Number, Panel, Section, Series, Study, Table
from workbench.model.model import Model
from workbench.spec.schema import Spec
from workbench.verify.analysis import Analysis

MOST_TERMS = 15
_MOST_WORK = 2**MOST_TERMS * 100**3  # subsets × coefficients³
_BEST = 10
_CHECKED_AT_RANDOM = 5
_COLLINEAR = 1e-11


def require_suitable(spec: Spec, model: Model) -> None:
    if obstacle := _obstacle(model):
        raise WorkbenchError(f"{spec.place('studies')}: `subsets` {obstacle}")


def _obstacle(model: Model) -> str | None:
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


def study(analysis: Analysis) -> Study:
    model, terms = analysis.model, tuple(analysis.model.encoding.terms)
    found = all_subsets(model)
    probability = found.probability
    inclusion, (means, sds) = np.minimum(probability @ found.terms, 1), found.averaged()
    best = np.argsort(-found.log_bayes_factor, kind="stable")[:_BEST]
    others = random_stream(analysis.seed, "subsets").integers(
        len(probability), size=_CHECKED_AT_RANDOM
    )
    check = check_against_rows(model, found, np.unique([*best, *others, len(probability) - 1]))
    results = {
        "verdict": check.verdict,
        "g": model.row_count,
        "count": len(probability),
        "inclusion": dict(zip(terms, inclusion.tolist(), strict=True)),
        "coefficients": {
            name: {"mean": float(mean), "sd": float(sd)}
            for name, mean, sd in zip(model.encoding.columns, means, sds, strict=True)
        },
        "best": [
            {
                "terms": _terms_in(found, terms, m),
                "probability": float(probability[m]),
                "log_bayes_factor": float(found.log_bayes_factor[m]),
                "r_squared": float(found.r_squared[m]),
            }
            for m in best
        ],
        "checks": [asdict(check)],
    }
    text = (
        f"All {len(probability):,} subsets of the terms were fitted exactly and averaged, each "
        "being equally likely beforehand. In place of the spec's priors they use Zellner's g-prior "
        f"with g = {model.row_count:,}, which holds as much information as one row."
    )
    blocks = (
        text,
        _inclusion_figure(terms, inclusion),
        _coefficients_table(model, inclusion, means, sds),
        _best_table(found, terms, best),
        check,
    )
    return Study(
        {"subsets": results},
        (Section("subsets", "Which terms matter?", blocks),),
        (_finding(terms, inclusion),),
        warnings=() if check.verdict == "pass" else (check.message,),
        checks=(check,),
    )


def _terms_in(found: Subsets, terms: tuple[str, ...], subset: int) -> list[str]:
    return [terms[j] for j in np.flatnonzero(found.terms[subset])]


def _finding(terms: tuple[str, ...], inclusion: Array) -> str:
    likely = [
        f"{terms[j]} ({inclusion[j]:.2f})" for j in np.argsort(-inclusion) if inclusion[j] > 0.5
    ]
    if not likely:
        return "Over all subsets of the terms, none is more likely in the model than out."
    return f"Over all subsets, these terms are more likely in than out: {', '.join(likely)}."


def _inclusion_figure(terms: tuple[str, ...], inclusion: Array) -> Figure:
    order, heights = np.argsort(-inclusion, kind="stable"), np.arange(len(terms))
    series = (
        Series("vline", np.array([0.5]), label="before the data", colour="prior", dashed=True),
        Series(
            "intervals",
            inclusion[order],
            heights,
            0 * heights,
            inclusion[order],
            colour="posterior",
        ),
    )
    return Figure(
        "inclusion",
        "The probability that each term belongs in the model",
        "Near 1, the data need the term. Terms that can stand in for each other share their "
        "probability, so each may look doubtful although one of them is needed.",
        "Each term's posterior inclusion probability, against its prior value of a half.",
        (Panel(series, "inclusion probability", y_categories=tuple(terms[j] for j in order)),),
    )


def _coefficients_table(model: Model, inclusion: Array, means: Array, sds: Array) -> Table:
    included = np.ones(len(means))
    for probability, columns in zip(inclusion, model.encoding.terms.values(), strict=True):
        included[list(columns)] = probability
    rows = tuple(
        (
            name,
            Number(float(chance), 0.01),
            Number(float(mean), float(sd)),
            Number(float(sd), float(sd)),
        )
        for name, chance, mean, sd in zip(model.encoding.columns, included, means, sds, strict=True)
    )
    caption = "Averaged coefficients, counting each as 0 in the subsets that leave it out"
    return Table(caption, ("coefficient", "inclusion", "mean", "sd"), rows)


def _best_table(found: Subsets, terms: tuple[str, ...], best: Array) -> Table:
    probability = found.probability
    rows = tuple(
        (
            " + ".join(_terms_in(found, terms, m)) or "the intercept alone",
            Number(float(probability[m]), 0.01),
            Number(float(found.r_squared[m]), 0.01),
        )
        for m in best
    )
    return Table("The most probable subsets", ("terms", "probability", "R²"), rows)
