"""How much do the priors matter?"""

from dataclasses import asdict

import numpy as np

from workbench.analyses.sensitivity import SENSITIVE, Movement, PowerScaling, Sensitivity
from workbench.exhibits import (
    Badge,
    Block,
    Figure,
    Number,
    Panel,
    ReportTable,
    Section,
    Series,
    Study,
)
from workbench.verify.analysis import Analysis

_MOST_ROWS, _MOST_PANELS = 20, 6


def describe(analysis: Analysis, found: Sensitivity | str) -> Study:
    if isinstance(found, str):
        return Study(warnings=(f"Prior sensitivity was not studied, because {found}.",))
    method, check = found.method, found.check
    text = (
        f"Power scaling reweights the {method} posterior as if the whole prior, or the likelihood, "
        f"were raised to a power near 1. A sensitivity of {SENSITIVE} or more is worth a look."
    )
    if analysis.model.groups:
        text += " The refits widen the priors of the group sds along with the coefficients'."
    if analysis.model.groups or any(
        p.prior and p.prior.has_hyperparameters for p in analysis.model.parameters
    ):
        text += " Of a nested prior, only the top level is raised."
    blocks: list[Block] = [text, _table(found), check]
    findings = [check.message]
    if found.refits:
        findings.append(_movement(found.movement))
        blocks.append(_figure(found))
    else:
        blocks.append("No coefficient's prior has a scale to vary, so there are no refits.")
    warnings = tuple(
        f"The {method} refit with priors {refit.scale:g} times as wide "
        + ("failed, and is left out." if refit.verdict == "fail" else "has the verdict warn.")
        for refit in found.refits
        if refit.verdict in ("warn", "fail")
    )
    results = {
        "method": method,
        "verdict": check.verdict,
        "parameters": {
            s.name: {"prior": s.prior, "likelihood": s.likelihood, "mean_shift": s.mean_shift}
            for s in found.parameters
        },
        "refits": [asdict(refit) for refit in found.refits],
        "checks": [asdict(check)],
    }
    section = Section("sensitivity", "How much do the priors matter?", tuple(blocks))
    return Study({"sensitivity": results}, (section,), tuple(findings), warnings=warnings)


def _movement(moved: Movement | None) -> str:
    if moved is None:
        return "No refit with wider priors gave an answer."
    opening = f"With the coefficients' priors {moved.scale:g} times as wide"
    if moved.sds < 0.1:
        return f"{opening}, none of them moves by a tenth of a posterior sd."
    return (
        f"{opening}, {moved.name} moves most: by {moved.sds:.1f} posterior sds, to "
        f"{moved.value:.4g}."
    )


def _reading(found: PowerScaling) -> tuple[str, Badge]:
    if found.prior < SENSITIVE:
        return "the data decide", Badge("pass")
    reading = "possible conflict" if found.likelihood >= SENSITIVE else "the prior decides"
    return reading, Badge("warn")


def _table(found: Sensitivity) -> ReportTable:
    count = len(found.parameters)
    rows = tuple(
        (s.name, Number(s.prior, 0.01), Number(s.likelihood, 0.01), *_reading(s))
        for s in (found.parameters if count <= _MOST_ROWS else found.ranked[:_MOST_ROWS])
    )
    caption = "Sensitivity by power scaling"
    if len(rows) < count:
        caption += f": the {len(rows)} most sensitive of {count:,} parameters"
    return ReportTable(
        caption, ("", "To the prior", "To the likelihood", "Reading", "Verdict"), rows
    )


def _figure(found: Sensitivity) -> Figure:
    refits, method = [refit for refit in found.refits if refit.verdict != "fail"], found.method
    scales, panels = np.array([refit.scale for refit in refits]), []
    for name in (s.name for s in found.ranked[:_MOST_PANELS]):
        summaries = [refit.parameters[name] for refit in refits]
        low, high = (np.array([s[end] for s in summaries]) for end in ("lower", "upper"))
        means = np.array([s["mean"] for s in summaries])
        series = (
            Series("band", scales, low=low, high=high, label="interval", colour="posterior"),
            Series("line", scales, means, label="mean", colour="posterior"),
            Series("vline", np.ones(1), label="as fitted", colour="neutral", dashed=True),
        )
        panels.append(Panel(series, "width of the priors, relative", name, x_log=True))
    return Figure(
        "prior-scale",
        "The conclusion against the priors' scale",
        f"Each width is a refit by `{method}`, with every coefficient's prior made that many times "
        "as wide. Where the priors do not matter, the band is level at 1 and to its right. The "
        f"most sensitive come first. {_movement(found.movement)}",
        "Each parameter's posterior mean and interval against the width of the priors.",
        tuple(panels),
    )
