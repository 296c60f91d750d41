"""The report on simulation-based calibration."""

from dataclasses import asdict
from typing import Any

import numpy as np

from workbench.analyses.calibration import Calibration
from workbench.arrays import Array
from workbench.checks.uniformity import POINTS, Uniformity
from workbench.exhibits import Badge, Block, Figure, Panel, ReportTable, Section, Series, Study
from workbench.fits.fit import Fit
from workbench.formatting import percent
from workbench.report.sections.engines import engine_credits
from workbench.verdicts import verdict_of, worst

_MOST_SHOWN = 12


def describe(calibration: Calibration) -> Study:
    model, method, found = calibration.model, calibration.method, calibration.uniformity
    results, checks, warnings = _results(calibration), calibration.checks, calibration.warnings
    if found is None:
        return Study(results, warnings=warnings, checks=checks, errors=calibration.errors)
    table = _table(found)
    text = (
        f"Each of {calibration.replicates:,} replicates drew true values from the prior, "
        f"simulated a response for the {len(model.rows):,} rows and fitted it by {method}. A true "
        "value's rank is the posterior probability below it. For a correct method the ranks are "
        "uniform. The log likelihood is ranked too, as it shows faults in the joint distribution."
    )
    priors = ReportTable(
        "The priors, held fixed", ("Parameter", "Prior"), tuple(model.described_priors().items())
    )
    options = results["calibration"]["options"]
    credit = engine_credits([Fit(method, None, options=options, engine=calibration.engine)])
    blocks: tuple[Block, ...] = (text, *credit, table, _figure(found), *checks)
    sections = (
        Section("calibration", "Is the method calibrated?", blocks),
        Section("priors", "The priors", (priors,), folded=True),
    )
    findings = _findings(calibration, found)
    return Study(results, sections, findings, warnings=warnings, table=table, checks=checks)


def _results(calibration: Calibration) -> dict[str, Any]:
    found = calibration.uniformity
    results = {
        "method": calibration.method,
        "options": calibration.options.model_dump(exclude_none=True),
        "engine": calibration.engine,
        "replicates": calibration.replicates,
        "failed": calibration.failures.total(),
        "failures": dict(calibration.failures),
        "rows": len(calibration.model.rows),
        "priors": calibration.model.described_priors(),
        "verdict": verdict_of(calibration.checks) if found else "fail",
        "quantities": {
            q.name: {
                "verdict": q.verdict,
                "coverage": q.coverage,
                "mean_rank": q.mean_rank,
                "ranks": calibration.ranks[:, j].tolist(),
            }
            for j, q in enumerate(found.quantities if found else ())
        },
        "checks": [asdict(check) for check in calibration.checks],
    }
    return {"calibration": results}


def _findings(calibration: Calibration, found: Uniformity) -> tuple[str, ...]:
    method, verdict = calibration.method, worst(quantity.verdict for quantity in found.quantities)
    if verdict != "pass":
        return (f"{method} {'is not' if verdict == 'fail' else 'may not be'} calibrated here.",)
    scope = " where it gave an answer" if calibration.failures else ""
    low, high = found.accepted_coverage
    return (
        f"{method} shows no sign of miscalibration{scope}.",
        f"With {found.count:,} replicates, a {percent(found.interval)} interval passes if it "
        f"holds the truth in {low:.1%} to {high:.1%} of them. Smaller faults need more replicates.",
    )


def _table(found: Uniformity) -> ReportTable:
    rows = tuple(
        (q.name, f"{q.coverage:.1%}", f"{q.mean_rank:.2f}", Badge(q.verdict))
        for q in (found.worst_first if len(found.quantities) > _MOST_SHOWN else found.quantities)
    )
    header = ("Quantity", f"Coverage of {percent(found.interval)} interval", "Mean rank", "Verdict")
    return ReportTable(
        "A calibrated method covers as it claims, with a mean rank of 0.5", header, rows
    )


def _figure(found: Uniformity) -> Figure:
    def excess(shares: Array) -> Array:
        return np.pad(shares - POINTS, 1)

    x, (low, high) = np.r_[0, POINTS, 1], map(excess, found.band)
    panels = tuple(
        Panel(
            (
                Series("band", x, low=low, high=high, label="calibrated", colour="neutral"),
                Series("line", x, excess(q.ecdf), label="observed", colour="observed"),
            ),
            "rank of the true value",
            "ECDF − uniform",
            q.name,
        )
        for q in found.worst_first[:_MOST_SHOWN]
    )
    outside = sum(
        bool(np.any((y < low) | (y > high))) for y in (excess(q.ecdf) for q in found.worst_first)
    )
    return Figure(
        "calibration",
        "Ranks of the true values",
        "Each curve should stay inside the band, which allows for all the quantities at once. "
        "Up then down means that the posterior is too narrow, and down then up too wide. A hump "
        "means that it is too high, and a dip too low. The worst come first. Here "
        f"{outside or 'none'} of the {len(found.worst_first)} went outside it.",
        "For each quantity, the distribution function of its ranks less the uniform one.",
        panels,
    )
