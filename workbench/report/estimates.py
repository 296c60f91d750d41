"""The fits' estimates, arranged for tables and figures."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.exhibits import Cell, Figure, Number, Panel, ReportTable, Series
from workbench.fits.estimates import Point, Posterior
from workbench.fits.fit import Fit
from workbench.fits.marginals import Marginal
from workbench.fits.summary import summarise
from workbench.formatting import format_value, listed, percent, typeset
from workbench.model.model import Model
from workbench.model.terms.linear import Linear
from workbench.report.software import is_by_pymc_routines
from workbench.store.record import Run

_MOST_FEATURED = 6
_MOST_IN_FULL = 8  # leaving out only one or two would save nothing
_CURVE_POINTS = 300
_DASHED = (
    "advi",
    "grid",
    "gibbs",
    "importance",
    "map",
)  # so that curves which coincide can both be seen
_SAMPLER_COLUMNS = {
    "mcse_mean": "Monte Carlo error of the mean",
    "ess_bulk": "Bulk ESS",
    "ess_tail": "Tail ESS",
    "r_hat": "R-hat",
}


@dataclass(frozen=True)
class EstimateRow:
    """One method's estimate of one parameter. `precision` sets the digits shown."""

    method: str
    name: str
    value: float | None
    spread: float | None
    lower: float | None
    upper: float | None
    precision: float | None

    @property
    def has_interval(self) -> bool:
        return self.lower is not None and self.upper is not None

    @property
    def clarity(self) -> float:
        """How far from zero the estimate is, for choosing what to show first."""
        return abs(self.value or 0) / (self.precision or 1)

    @property
    def ends(self) -> tuple[float, ...]:
        return tuple(x for x in (self.lower, self.value, self.upper) if x is not None)


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def row_of(
    method: str, name: str, summary: dict[str, float], precision: float | None = None
) -> EstimateRow:
    value = _finite(summary.get("mean", summary.get("estimate")))
    spread = _finite(summary.get("sd", summary.get("se")))
    lower, upper = _finite(summary.get("lower")), _finite(summary.get("upper"))
    # Heavy tails make the sd far wider than the interval, or infinite.
    half_width = None if lower is None or upper is None else (upper - lower) / 2
    own = min((size for size in (spread, half_width) if size), default=None)
    return EstimateRow(method, name, value, spread, lower, upper, precision or own)


def rows_of(fit: Fit) -> list[EstimateRow]:
    return [row_of(fit.method, name, summary) for name, summary in fit.parameters.items()]


def best_fit(run: Run) -> Fit | None:
    """The fit to report. `erm` stands for no posterior, so it serves only when nothing else can."""
    if run.best:
        return run.fits[run.best]
    return next((fit for fit in run.fits.values() if fit.estimate is not None), None)


def coefficient_names(model: Model) -> tuple[str, ...]:
    """Those of the mean's linear term, one for each column of the formula."""
    linear = (term.coefficients for term in model.mean.terms if isinstance(term, Linear))
    return tuple(parameter.name for variable in linear for parameter in variable.parameters)


def slope_names(run: Run) -> tuple[str, ...]:
    model = run.model
    if model.family.multivariate:
        return ()
    if model.family.categories:
        linear = (term for term in model.terms if isinstance(term, Linear))
        own = (t.coefficients.parameters[t.encoding.has_intercept :] for t in linear)
        return tuple(parameter.name for each in own for parameter in each)
    return coefficient_names(model)[int(model.encoding.has_intercept) :]


def _smooth_weights(model: Model) -> set[str]:
    """They mean nothing one by one."""
    linear = (term for term in model.terms if isinstance(term, Linear))
    return {t.coefficients.parameters[j].name for t in linear for j in t.encoding.penalised_columns}


def featured_names(
    run: Run, in_full: int = _MOST_IN_FULL, otherwise: int = _MOST_FEATURED
) -> list[str]:
    """All the parameters if they are few. Else the slopes that are clearest, and the rest."""
    names, slopes, best = run.model.reported_names, set(slope_names(run)), best_fit(run)
    weights = _smooth_weights(run.model)
    names = tuple(name for name in names if name not in weights)
    most = len(names) if len(names) <= in_full else otherwise
    if len(names) == most or not slopes or best is None:
        return list(names[:most])
    sds = (term.reported_names[sd.name] for term in run.model.groups for sd in term.sds)
    kept = set([*sds, *run.model.names_of("auxiliary", "hyperparameter")][: most // 2])
    rows = (row for row in rows_of(best) if row.name not in weights)
    ranked = sorted(rows, key=lambda row: (row.name not in slopes, -row.clarity))
    kept |= set([row.name for row in ranked if row.name not in kept][: most - len(kept)])
    return [name for name in names if name in kept]


def selection_note(run: Run, shown: int) -> str:
    total = len(run.model.reported_names)
    if shown == total:
        return ""
    best, rule = best_fit(run), ""
    if shown == total - len(_smooth_weights(run.model)):
        return f"The {total - shown:,} weights of the smooths' bending columns are left out."
    if best and slope_names(run):
        has_spread = any(row.precision for row in rows_of(best))
        rule = f", with the terms that {'stand clearest of zero' if has_spread else 'are largest'}"
    return f"Showing {shown} of {total:,} parameters{rule}."


@dataclass(frozen=True)
class BarScale:
    """Places values along a bar, in per cent of its length."""

    low: float
    high: float

    @classmethod
    def spanning(cls, values: Iterable[float]) -> "BarScale":
        listed = list(values)
        return cls(min(listed, default=0), max(listed, default=0))

    def at(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(4 + 92 * share, 1)


class MethodComparison:
    """Every method's answer, with the reference's among them if no fit stands for it."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.names = featured_names(run)
        self.fits = [fit for fit in run.fits.values() if fit.estimate is not None]
        posteriors = {f.method: f.estimate for f in self.fits if isinstance(f.estimate, Posterior)}
        self.summaries = {fit.method: fit.parameters for fit in self.fits}
        self.marginals = {m: posterior.marginals(run.model) for m, posterior in posteriors.items()}
        has_fit = "exact" in posteriors or run.reference.kind in posteriors
        if (reference := run.reference.posterior) is not None and not has_fit:
            self.marginals = {"reference": reference.marginals(run.model), **self.marginals}
            summary = summarise(run.model, reference, run.interval)
            self.summaries = {"reference": summary, **self.summaries}

    def rows(self, name: str) -> list[EstimateRow]:
        """All to the same digits, so that they can be read against each other."""
        found = {method: each[name] for method, each in self.summaries.items() if name in each}
        methods = sorted(found, key=lambda method: method != self.run.best)
        precisions = (row_of(method, name, found[method]).precision for method in methods)
        precision = next(filter(None, precisions), None)
        return [row_of(method, name, summary, precision) for method, summary in found.items()]

    def groups(self) -> list[tuple[str, list[EstimateRow], BarScale]]:
        by_name = {name: self.rows(name) for name in self.names}
        return [
            (name, rows, BarScale.spanning(end for row in rows for end in row.ends))
            for name, rows in by_name.items()
        ]

    def long_table(self) -> ReportTable:
        """A row for each parameter and method, to download."""
        rows = (row for name in self.run.model.reported_names for row in self.rows(name))
        return ReportTable(
            "",
            ("Parameter", "Method", "Estimate", "sd or se", "Lower", "Upper"),
            tuple(
                (r.name, self._label(r.method), r.value, r.spread, r.lower, r.upper) for r in rows
            ),
        )

    def lone_table(self) -> ReportTable | None:
        """One row for each parameter, when there is no second method to compare."""
        if len(self.summaries) != 1:
            return None
        (method,) = self.summaries
        rows = [row for name in self.run.model.reported_names for row in self.rows(name)]
        is_posterior, interval = method in self.marginals, percent(self.run.interval)
        header: tuple[str, ...] = ("Parameter", "Estimate", "se")[: 2 + any(r.spread for r in rows)]
        if is_posterior:
            header = ("Parameter", "Mean", "sd", f"{interval} lower", f"{interval} upper")
        table: list[tuple[Cell, ...]] = []
        for row in rows:
            numbers = (row.value, row.spread, row.lower, row.upper)[: len(header) - 1]
            table.append((row.name, *(Number(x, row.precision) for x in numbers)))
        return ReportTable(f"From {self._label(method)}", header, tuple(table))

    def full_table(self) -> ReportTable | None:
        """Every parameter, when the main table holds only some."""
        names = self.run.model.reported_names
        if len(names) == len(self.names) or len(self.summaries) < 2:
            return None
        first = self.run.best or next(iter(self.summaries))
        intervals = first in self.marginals
        table: list[tuple[Cell, ...]] = []
        for name in names:
            rows = {row.method: row for row in self.rows(name)}
            cells = [_with_spread(rows[m]) if m in rows else None for m in self.summaries]
            ends = (rows[first].lower, rows[first].upper) if intervals else ()
            table.append((name, *cells, *(Number(end, rows[first].precision) for end in ends)))
        methods = map(self._label, self.summaries)
        header = ("Parameter", *methods, *(f"{first}, {e}" for e in ("lower", "upper")))
        caption = "Each method's estimate ± its sd or standard error"
        caption += f", and the {percent(self.run.interval)} interval" if intervals else ""
        return ReportTable(caption, header[: len(table[0])], tuple(table))

    def densities(self) -> Figure | None:
        if not self.marginals:
            return None
        caption = (
            "Curves that lie on top of each other agree. One that is narrower than a fit that "
            "passed its checks claims more certainty than the data give."
            if len(self.marginals) > 1
            else "The curve is highest at the most plausible values, and its width is the "
            "uncertainty that remains."
        )
        caption += self._agreement()
        if any(isinstance(f.estimate, Point) and f.method != "erm" for f in self.fits):
            mode = "of these parameters"
            if self.run.model.hyperparameters:
                mode = "of the rest, given the hyperparameters"
            caption += (
                " An upright line is a point estimate. It need not sit on the peak: `map` is the "
                f"joint mode {mode}, and `mle` ignores the prior."
            )
        return Figure(
            "posterior",
            "The posterior by each method",
            f"{caption} {selection_note(self.run, len(self.names))}".strip(),
            f"Posterior densities from {', '.join(self.marginals)}, drawn over each other.",
            tuple(self._density_panel(name) for name in self.names),
        )

    def _agreement(self) -> str:
        if len(self.marginals) < 2:
            row = next(row for row in self.rows(self.names[0]) if row.method in self.marginals)
            low, high = (typeset(format_value(x, row.precision)) for x in (row.lower, row.upper))
            return (
                f" Here the {percent(self.run.interval)} interval of {row.name} is {low} to {high}."
            )
        drawn = [fit for fit in self.fits if fit.method in self.marginals]
        if others := [self._label(fit.method) for fit in drawn if fit.verdict != "pass"]:
            return f" Here not every fit passed: {listed(others)}."
        return " Here every curve's fit passed its checks."

    def _label(self, method: str) -> str:
        fit = self.run.fits.get(method)
        return method if fit is None or fit.verdict == "pass" else f"{method} ({fit.verdict})"

    def _density_panel(self, name: str) -> Panel:
        marginals = {method: each[name] for method, each in self.marginals.items()}
        main = marginals.get(self.run.best or "") or next(iter(marginals.values()))
        x = curve_points(main, marginals.values())

        def layer(kind: Any, method: str, **values: Any) -> Series:
            label, dashed = self._label(method), method in _DASHED
            return Series(kind, label=label, colour=method, dashed=dashed, **values)

        layers = [
            layer("band", method, x=x, low=0 * x, high=marginal.pdf(x))
            if method in ("exact", "reference")
            else layer("line", method, x=x, y=marginal.pdf(x))
            for method, marginal in marginals.items()
        ]
        for row in self.rows(name):
            near = row.value is not None and abs(row.value - x.mean()) < 2 * np.ptp(x)
            if row.method not in (*marginals, "erm") and near:
                layers.append(layer("vline", row.method, x=np.array([row.value])))
        return Panel(tuple(layers), x_label=name, y_label="density")


def curve_points(main: Marginal, others: Iterable[Marginal] = ()) -> Array:
    """Where to draw a marginal. Neither a heavy tail nor a wild rival may squeeze its bulk."""
    low, first, third, high = main.quantile(np.array([0.0005, 0.25, 0.75, 0.9995]))
    ends = [low, high, *(q for other in others for q in other.quantile(np.array([0.005, 0.995])))]
    reach = 4 * (third - first)
    low, high = max(np.nanmin(ends), first - reach), min(np.nanmax(ends), third + reach)
    return np.linspace(low, high, _CURVE_POINTS)


def _with_spread(row: EstimateRow) -> str:
    value = format_value(row.value, row.precision)
    text = f"{value} ± {format_value(row.spread, row.precision)}" if row.spread else value
    return typeset(text)


def sampler_table(fit: Fit) -> ReportTable | None:
    keys = [key for key in _SAMPLER_COLUMNS if any(key in s for s in fit.parameters.values())]
    if not keys:
        return None
    rows: tuple[tuple[Cell, ...], ...] = tuple(
        (name, *(_diagnostic(key, summary.get(key)) for key in keys))
        for name, summary in fit.parameters.items()
    )
    header = ("Parameter", *(_SAMPLER_COLUMNS[key] for key in keys))
    return ReportTable(f"Diagnostics of {fit.method} for each parameter", header, rows)


def _diagnostic(key: str, value: float | None) -> Number:
    return Number(value, {"mcse_mean": value, "r_hat": 0.01}.get(key, 10))


def elbo_figure(fits: Sequence[Fit]) -> Figure | None:
    panels = tuple(
        Panel(
            (Series(kind, np.arange(len(elbo)), elbo, colour=fit.method),),
            title=fit.method,
            x_label="step",
            y_label="ELBO",
        )
        for fit in fits
        if (elbo := fit.traces.get("elbo")) is not None
        for kind in (("line",) if len(elbo) > 1 else ("points",))
    )
    if not panels:
        return None
    noise = ""
    if any(is_by_pymc_routines(fit) and "elbo" in fit.traces for fit in fits):
        noise = " PyMC takes fresh draws at each step, so its curve stays noisy."
    shown = [fit for fit in fits if "elbo" in fit.traces]
    checks = ((f.method, c.message) for f in shown for c in f.checks if c.name == "convergence")
    found = "".join(f" `{method}`: {message}" for method, message in checks)
    return Figure(
        "elbo",
        "Progress of the variational fit",
        "The ELBO should climb and then level off. A level end shows that the optimiser "
        "finished, not that the approximation is good: the checks judge that." + noise + found,
        "The evidence lower bound at each step of the optimiser.",
        panels,
    )
