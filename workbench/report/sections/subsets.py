"""Which terms matter?"""

from dataclasses import asdict

import numpy as np

from workbench.analyses.subsets import SubsetAverage
from workbench.exhibits import Figure, Number, Panel, ReportTable, Section, Series, Study
from workbench.verify.analysis import Analysis


def describe(analysis: Analysis, found: SubsetAverage) -> Study:
    check, g = found.check, analysis.model.row_count
    results = {
        "verdict": check.verdict,
        "g": g,
        "count": found.count,
        "keep_main_effects": found.keeps_main_effects,
        "inclusion": found.inclusion,
        "coefficients": {c.name: {"mean": c.mean, "sd": c.sd} for c in found.coefficients},
        "best": [asdict(subset) for subset in found.best],
        "checks": [asdict(check)],
    }
    which = " that keep each interaction's main effects" * found.keeps_main_effects
    text = (
        f"All {found.count:,} subsets of the terms{which} were fitted exactly and averaged, each "
        "being equally likely beforehand. In place of the spec's priors they use Zellner's g-prior "
        f"with g = {g:,}, which holds as much information as one row."
    )
    ranked = dict(sorted(found.inclusion.items(), key=lambda pair: -pair[1]))
    warnings = [] if check.verdict == "pass" else [check.message]
    if changed := found.changed:
        warnings.append(
            f"The inclusion of {changed.term} depends on the reference level of "
            f"{changed.column!r}: it is {found.inclusion[changed.term]:.2f}, but "
            f"{changed.inclusion:.2f} with {changed.level!r} as the reference. An interaction "
            "without its main effects is another model under each. Set `subsets: "
            "{keep_main_effects: true}`."
        )
    figure = _figure(ranked, found.prior_inclusion)
    blocks = (text, figure, _coefficients_table(found), _best_table(found), check)
    return Study(
        {"subsets": results},
        (Section("subsets", "Which terms matter?", blocks),),
        (_finding(ranked),),
        warnings=tuple(warnings),
        checks=(check,),
    )


def _finding(inclusion: dict[str, float]) -> str:
    likely = [f"{term} ({chance:.2f})" for term, chance in inclusion.items() if chance > 0.5]
    if not likely:
        return "Over all subsets of the terms, none is more likely in the model than out."
    return f"Over all subsets, these terms are more likely in than out: {', '.join(likely)}."


def _figure(inclusion: dict[str, float], prior: dict[str, float]) -> Figure:
    chances, heights = np.array(list(inclusion.values())), np.arange(len(inclusion))
    before = np.array([prior[term] for term in inclusion])
    series = (
        Series("points", before, heights, label="before the data", colour="prior"),
        Series("intervals", chances, heights, 0 * heights, chances, colour="posterior"),
    )
    return Figure(
        "inclusion",
        "The probability that each term belongs in the model",
        "Near 1, the data need the term. Terms that can stand in for each other share their "
        "probability, so each may look doubtful although one of them is needed. Here "
        f"{np.sum(chances > 0.5)} of {len(chances)} are more likely in than out.",
        "Each term's posterior inclusion probability, against its value before the data.",
        (Panel(series, "inclusion probability", y_categories=tuple(inclusion)),),
    )


def _coefficients_table(found: SubsetAverage) -> ReportTable:
    rows = tuple(
        (c.name, Number(c.inclusion, 0.01), Number(c.mean, c.sd), Number(c.sd, c.sd))
        for c in found.coefficients
    )
    caption = "Averaged coefficients, counting each as 0 in the subsets that leave it out"
    return ReportTable(caption, ("coefficient", "inclusion", "mean", "sd"), rows)


def _best_table(found: SubsetAverage) -> ReportTable:
    rows = tuple(
        (
            " + ".join(subset.terms) or "the intercept alone",
            Number(subset.probability, 0.01),
            Number(subset.r_squared, 0.01),
        )
        for subset in found.best
    )
    return ReportTable("The most probable subsets", ("terms", "probability", "R²"), rows)
