"""Are the priors sensible? They should imply believable data, and not contradict those observed."""

from dataclasses import asdict, replace

import numpy as np

from workbench.analyses.priors import conflict, plausibility
from workbench.analyses.priors.conflict import Comparison
from workbench.analyses.priors.data_alone import data_alone
from workbench.arrays import Array, random_stream
from workbench.exhibits import Badge, Block, Figure, Number, Panel, Section, Series, Study, Table
from workbench.formatting import first_few
from workbench.model.links import IDENTITY
from workbench.model.model import Model
from workbench.verdicts import Check, verdict_of, worst
from workbench.verify.analysis import Analysis

_MOST_SHOWN, _MOST_NAMED, _MOST_PANELS = 12, 4, 3
_CURVES = 40
_SEVERITY = {"fail": 0, "warn": 1, "pass": 2}


def study(analysis: Analysis) -> Study | None:
    if analysis.fits.keys() <= {"mle", "erm"}:
        return None  # no prior was used
    model, rng = analysis.model, random_stream(analysis.seed, "prior check")
    blocks: list[Block] = []
    if model.is_proper:
        simulation = plausibility.simulate(model, rng)
        size = plausibility.judge(model, simulation)
        blocks.append(_figure(model, simulation))
    else:
        improper = [p.name for p in model.parameters if p.prior and not p.prior.kind.proper]
        message = (
            f"The prior of {first_few(improper, _MOST_NAMED)} is improper, so it cannot be "
            "checked: no data can be simulated from it."
        )
        size = Check("prior_predictive", "unchecked", None, None, message)

    alone, fitted = data_alone(model, rng), _fitted(analysis)
    comparisons = conflict.compare(model, alone, fitted)
    tests = len(comparisons)
    ranked = sorted(comparisons, key=lambda c: (_SEVERITY[c.verdict(tests)], c.probability))
    agreement = _conflict_check(model, ranked)
    if agreement.verdict == "pass" and alone.regression and fitted is not None:
        excess = conflict.joint_excess(model, alone.regression, fitted, rng)
        agreement = _joint_check(model, excess) if excess else agreement
    if comparisons:
        blocks.append(_table(model, comparisons if tests <= _MOST_SHOWN else ranked))

    checks = (agreement, size)
    results = {
        "verdict": verdict_of(checks),
        "parameters": {
            c.parameter.name: {
                "verdict": c.verdict(tests),
                "data_estimate": None if c.least else c.estimate,
                "data_se": c.error,
                "tail_probability": c.probability,
            }
            for c in comparisons
        },
        "checks": [asdict(check) for check in checks],
    }
    section = Section("prior-check", "Are the priors sensible?", (*blocks, *checks))
    # What cannot be checked is said in the section, and does not dilute the model's verdict.
    made = tuple(check for check in checks if check.verdict != "unchecked")
    return Study({"prior_check": results}, (section,), model_checks=made)


def _fitted(analysis: Analysis) -> Array | None:
    """Theta as estimated with the priors: the posterior mean, or else the mode."""
    fit = analysis.best
    if fit is not None and fit.method == "mle":
        fit = analysis.fits.get("map")
    if fit is None or not fit.parameters:
        return None

    def centre(numbers: dict[str, float]) -> float:
        value = numbers.get("mean", numbers.get("estimate", np.nan))
        return value if np.isfinite(value) else (numbers["lower"] + numbers["upper"]) / 2

    return np.array([centre(fit.parameters[name]) for name in analysis.model.names])


def _title(model: Model, comparison: Comparison) -> str:
    name = comparison.parameter.name
    is_centred = model.centre is not None and name == model.names[0]
    return f"{name} at the predictors' means" if is_centred else name


def _prior_text(comparison: Comparison) -> str:
    if comparison.parameter.penalty:
        return str(comparison.parameter.penalty)
    prior = comparison.prior
    rounded = {name: float(f"{value:.5g}") for name, value in prior.arguments.items()}
    return str(replace(prior, arguments=rounded))


def _rounded(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):,.10g}"


def _open_ended(comparison: Comparison) -> str | None:
    return None if comparison.least is None else f"at least {comparison.least:.3g}"


def _conflict_check(model: Model, ranked: list[Comparison]) -> Check:
    tests = len(ranked)
    if not tests:
        message = (
            "No prior could be set against the data. That takes a proper prior, and enough rows "
            "to estimate the parameters without it."
        )
        return Check("prior_conflict", "unchecked", None, None, message)
    threshold = conflict.FALSE_WARNING / tests
    flagged = [c for c in ranked if c.verdict(tests) != "pass"]
    if not flagged:
        message = "No prior conflicts with the data."
        if ranked[0].probability < threshold:
            message = (
                f"The data put {_title(model, ranked[0])} far out in its prior's tail, but the "
                "prior moves it little, or no more than is usual for shrinkage."
            )
        return Check("prior_conflict", "pass", ranked[0].probability, threshold, message)
    first, others = flagged[0], [c.parameter.name for c in flagged[1:]]
    alone = f"{_rounded(first.estimate, 4)} ± {_rounded(first.error, 2)}"
    message = (
        f"The prior of {_title(model, first)}, {_prior_text(first)}, conflicts with the data, "
        f"which alone give {_open_ended(first) or alone}."
    )
    if first.fitted is not None:
        message += f" With the priors it is {_rounded(first.fitted, 4)}."
    message += f" {_remedy(model, first)}"
    if others:
        message += f" Also in conflict: {first_few(others, _MOST_NAMED)}."
    verdict = worst(c.verdict(tests) for c in flagged)
    return Check("prior_conflict", verdict, first.probability, threshold, message)


def _remedy(model: Model, comparison: Comparison) -> str:
    parameter = comparison.parameter
    if parameter.is_default:
        return "This is the default prior: write a wider one."
    if model.family.multivariate:
        return "Check the units, then change mu_cov or leave it out for the default."
    if parameter.prior is None:
        return "The new rows disagree with the earlier run's: check that they belong together."
    return "Check the units, then widen the prior or leave it out for the default."


def _joint_check(model: Model, excess: float) -> Check:
    slopes = model.parameters[model.encoding.has_intercept : model.coefficient_count]
    remedy = "Widen those priors, or leave them out for the defaults."
    if penalty := next((p.penalty for p in slopes if p.penalty), None):
        remedy = f"Unless that much shrinkage is meant, use {penalty.kind}(auto)."
    message = (
        f"The priors of {first_few([p.name for p in slopes], _MOST_NAMED)} conflict with the "
        f"data: the predictors' combined effect is {excess:.3g} times the largest simulated from "
        f"them, and the fit keeps less than half of it. {remedy}"
    )
    return Check("prior_conflict", "warn", excess, 1.0, message)


def _table(model: Model, comparisons: list[Comparison]) -> Table:
    rows = tuple(
        (
            _title(model, c),
            _prior_text(c),
            _open_ended(c) or Number(c.estimate, c.error),
            None if c.least else Number(c.error, c.error),
            Number(c.fitted, None if c.least else c.error),
            f"{c.probability:.2g}" if c.probability > 1e-9 else "below 1e-09",
            Badge(c.verdict(len(comparisons))),
        )
        for c in comparisons[:_MOST_SHOWN]
    )
    caption = "Each prior against the data alone. A small tail probability means that they disagree"
    if len(rows) < len(comparisons):
        caption += f". These are the {len(rows)} most surprising of {len(comparisons):,}"
    header = ("", "Prior", "Data alone", "± se", "With the priors", "Tail probability", "Verdict")
    return Table(caption, header, rows)


def _figure(model: Model, simulation: plausibility.Simulation) -> Figure:
    observed = simulation.rows.response.reshape(len(simulation.rows), -1)
    panels = tuple(
        _outcome_panel(name, observed[:, j], simulation.responses[..., j])
        if model.family.binary
        else _response_panel(model, name, observed[:, j], simulation.responses[:_CURVES, :, j])
        for j, name in enumerate(model.encoding.responses[:_MOST_PANELS])
    )
    text = "Good: the simulated data sets surround the observed one, without being absurdly wider."
    if len(observed) < model.row_count:
        text += f" They use a seeded sample of {len(observed)} rows."
    alt = "The observed response, drawn over data sets simulated from the priors."
    return Figure("prior-predictive", "Data simulated from the priors", text, alt, panels)


def _outcome_panel(name: str, observed: Array, simulated: Array) -> Panel:
    counts, edges = np.histogram(simulated.mean(axis=1), min(len(observed) + 1, 20), (0, 1))
    middles, shares = (edges[1:] + edges[:-1]) / 2, counts / len(simulated)
    series = (
        Series("bars", middles, shares, label="simulated", colour="simulated"),
        Series("vline", np.array([observed.mean()]), label="observed", colour="observed"),
    )
    return Panel(series, f"share of successes in {name}", "share of simulations")


def _response_panel(model: Model, name: str, observed: Array, simulated: Array) -> Panel:
    is_log = model.family.link is not IDENTITY
    simulated = np.clip(np.nan_to_num(simulated), -1e100, 1e100)
    if is_log:
        name, observed, simulated = f"{name} + 1", observed + 1, simulated + 1
    low, high = np.quantile(simulated, [0.03, 0.97])
    spaced = np.geomspace if is_log else np.linspace
    x = spaced(min(low, observed.min()), max(high, observed.max()), 150)
    x = np.union1d(x, np.quantile(observed, np.linspace(0, 1, 30)))
    shares = [np.searchsorted(np.sort(y), x, side="right") / len(y) for y in (observed, *simulated)]
    series = (
        Series("lines", x, np.array(shares[1:]), label="simulated", colour="simulated"),
        Series("line", x, shares[0], label="observed", colour="observed"),
    )
    return Panel(series, name, "share of rows at or below", x_log=is_log)
