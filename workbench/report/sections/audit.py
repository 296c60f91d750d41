"""The report on a PyMC model that the user wrote."""

from typing import TYPE_CHECKING

import numpy as np

from workbench.exhibits import (
    Badge,
    Cell,
    Figure,
    Number,
    Panel,
    ReportTable,
    Section,
    Series,
    Study,
)
from workbench.fits.fit import Fit
from workbench.fits.marginals import Sampled
from workbench.fits.results import fit_results, reference_results
from workbench.formatting import amount, percent
from workbench.report.estimates import curve_points, rows_of, sampler_table

if TYPE_CHECKING:
    from workbench.verify.audit import Audit

_MOST_DRAWN, _MOST_CHAINS, _TRACE_POINTS = 6, 8, 500
_SCOPE = (
    "An audit checks the inference, and not the model's coding. The draws and the reference both "
    "come from the model's own log density, so a wrong prior, likelihood or data set would pass."
)


def describe(audit: "Audit", best: Fit) -> Study:
    nuts, reference = audit.fits["nuts"], audit.reference
    table, names = _estimates(audit), _featured(audit)
    shown = f" Shown: {len(names)} of {len(nuts.parameters):,} parameters, those that differ most."
    shown *= len(names) < len(nuts.parameters)
    source = "fitted by NUTS" if audit.was_fitted else "given with its draws, listed here as `nuts`"
    own = audit.fits["importance"].checks if "importance" in audit.fits else ()
    diagnostics = sampler_table(nuts)
    assert diagnostics is not None
    return Study(
        results={
            "scope": _SCOPE,
            "reference": reference_results(reference, is_proper=True),
            "fits": {name: fit_results(fit) for name, fit in audit.fits.items()},
        },
        sections=(
            Section(
                "estimates",
                "The draws beside the reference",
                (f"The model was {source}.", table, _densities(audit, names, shown)),
            ),
            Section("checks", "Checks of the draws", (*nuts.checks, _traces(audit, names, shown))),
            Section("reference", "The reference", (reference.description, *own)),
            Section("diagnostics", "Every parameter's diagnostics", (diagnostics,), folded=True),
        ),
        findings=(_headline(audit, best), _SCOPE),
        table=table,
        checks=nuts.checks,
    )


def _headline(audit: "Audit", best: Fit) -> str:
    if "importance" not in audit.fits:
        return "No independent answer could be found, so the draws are not confirmed."
    if best.method == "nuts":
        return "The draws match an independent answer."
    return "The draws did not pass. Use the `importance` rows below, which did."


def _estimates(audit: "Audit") -> ReportTable:
    by_method = [rows_of(fit) for fit in audit.fits.values()]
    rows: list[tuple[Cell, ...]] = []
    for alike in zip(*by_method, strict=True):
        precision = min((row.precision for row in alike if row.precision), default=None)
        for row in alike:
            numbers = (row.value, row.spread, row.lower, row.upper)
            cells = (Number(value, precision) for value in numbers)
            rows.append((row.name, row.method, Badge(audit.fits[row.method].verdict), *cells))
    ends = (f"{percent(audit.interval)} {end}" for end in ("lower", "upper"))
    header = ("Parameter", "Method", "Verdict", "Mean", "sd", *ends)
    return ReportTable("Every free parameter", header, tuple(rows))


def _worst_last(audit: "Audit") -> list[str]:
    """By how far their intervals are from the reference's or, with none, how badly they mix."""
    own, other = audit.fits["nuts"].parameters, next(iter(audit.fits.values())).parameters

    def badness(name: str) -> tuple[float, float]:
        apart = max(abs(own[name][end] - other[name][end]) for end in ("lower", "upper"))
        return apart / (other[name]["sd"] or 1), -own[name]["ess_bulk"]

    return sorted(own, key=badness)


def _featured(audit: "Audit") -> list[str]:
    worst = _worst_last(audit)[-_MOST_DRAWN:]
    return [name for name in audit.fits["nuts"].parameters if name in worst]


def _widest_gap(audit: "Audit") -> str:
    name = _worst_last(audit)[-1]
    own, true = (audit.fits[method].parameters[name] for method in ("nuts", "importance"))
    drawn, reference = (
        " to ".join(amount(each[end], true["upper"] - true["lower"]) for end in ("lower", "upper"))
        for each in (own, true)
    )
    return (
        f" Here the {percent(audit.interval)} intervals differ most for {name}: {drawn} in the "
        f"draws, against {reference}."
    )


def _densities(audit: "Audit", names: list[str], shown: str) -> Figure:
    panels = []
    for name in names:
        marginals = {method: each[name] for method, each in audit.marginals.items()}
        x = curve_points(next(iter(marginals.values())), marginals.values())
        series = (
            Series("line", x, each.pdf(x), label=method, colour=method, dashed=method != "nuts")
            for method, each in marginals.items()
        )
        panels.append(Panel(tuple(series), x_label=name, y_label="density"))
    caption = "A peak or a tail that only the dashed reference has is one that the draws missed."
    alt = "Each parameter's density, from the draws and from any reference."
    if len(audit.marginals) > 1:
        caption += _widest_gap(audit)
    else:
        caption = "There is no reference to draw beside them."
    return Figure("posterior", "The posterior", caption + shown, alt, tuple(panels))


def _traces(audit: "Audit", names: list[str], shown: str) -> Figure:
    panels = []
    for name in names:
        marginal = audit.marginals["nuts"][name]
        assert isinstance(marginal, Sampled)
        draws = np.arange(marginal.values.shape[1])
        draws = draws[:: -(-len(draws) // _TRACE_POINTS)]
        series = (
            Series("line", draws, chain[draws], label=f"chain {k + 1}", colour=k)
            for k, chain in enumerate(marginal.values[:_MOST_CHAINS])
        )
        panels.append(Panel(tuple(series), x_label="draw", title=name))
    caption = "Chains that agree overlap in one level band. They can agree and still miss a peak."
    caption += "".join(f" {c.message}" for c in audit.fits["nuts"].checks if c.name == "r_hat")
    alt = "The draws of each chain in order, one panel for each parameter."
    return Figure("trace", "Trace of each chain", caption + shown, alt, tuple(panels))
