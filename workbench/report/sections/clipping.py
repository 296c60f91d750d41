"""Does the link suit the whole range of the rows?"""

from workbench.exhibits import Study
from workbench.verify.analysis import Analysis


def describe(analysis: Analysis, share: float) -> Study:
    link, family = analysis.model.mean.link, analysis.model.family
    warning = (
        f"In {share:.0%} of the draws, the {link.name} link takes some row's {family.mean_title} "
        "out of its range, and it is held at the edge. The coefficients do not describe such rows, "
        f"and tools that forbid this give other estimates. Use `link: {family.link.name}`, and "
        "read differences or ratios from `effects`."
    )
    return Study(warnings=(warning,))
