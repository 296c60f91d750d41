"""From prior to posterior: the three curves and, for a conjugate prior, the update's sums."""

from typing import Any

import numpy as np

from workbench.analyses.updating import Updating
from workbench.analyses.updating.conjugate import (
    BeforeAndAfter,
    BetaUpdate,
    GammaUpdate,
    NormalUpdate,
    WishartUpdate,
)
from workbench.analyses.updating.curves import Densities
from workbench.exhibits import Block, Figure, Number, Panel, ReportTable, Section, Series, Study
from workbench.formatting import listed
from workbench.verify.analysis import Analysis

_KEY, _TITLE = "updating", "From prior to posterior"
_MOST_COEFFICIENTS = 12
_CAUTIONS = {"fail": ", which failed a check", "unchecked": ", which nothing has confirmed"}
_LIKELIHOODS = {
    "plain": "The likelihood is scaled to an area of 1.",
    "profile": "The likelihood is the profile likelihood, with the other parameters at their best "
    "values for each point, scaled to an area of 1.",
    "integrated": "The likelihood is averaged over the other parameters' priors. It is found as "
    "posterior ÷ prior, and so is drawn only across the bulk of the posterior.",
    "ratio": "The likelihood is found as posterior ÷ prior, and so is drawn only across the bulk "
    "of the posterior.",
}


def describe(analysis: Analysis, found: Updating | str) -> Study:
    if isinstance(found, str):
        text = f"For this model the prior and the likelihood are not drawn, because {found}."
        return Study(sections=(Section(_KEY, _TITLE, (text,), folded=True),))
    blocks: list[Block] = [_figure(found, len(analysis.model.names))]
    results = {}
    match update := found.conjugate:
        case BetaUpdate():
            blocks += _beta_sums(update) + _three_estimates(update)
            results["coin"] = _coin_results(update)
        case GammaUpdate():
            blocks += _gamma_sums(update, "Exposure" if analysis.model.size_column else "Rows")
        case NormalUpdate():
            blocks += _normal_sums(update)
        case WishartUpdate():
            blocks += _wishart_sums(update)
    return Study(results, (Section(_KEY, _TITLE, tuple(blocks)),))


def _figure(found: Updating, parameters: int) -> Figure:
    shown, fit = found.densities, found.fit
    sentences = [
        "The posterior is a compromise between the prior and the likelihood. Where it follows the "
        "likelihood and the prior is nearly level, the data decide. A prior and a likelihood that "
        "barely overlap disagree.",
        "Here the share of the posterior's area that lies under the drawn likelihood is "
        f"{listed([f'{each.overlap:.0%} for {each.name}' for each in shown])}.",
        _LIKELIHOODS[shown[0].likelihood_kind],
        "An improper prior has no curve." * any(each.prior is None for each in shown),
        f"The posterior is from `{fit.method}`{_CAUTIONS.get(fit.verdict, '')}.",
        f"Showing {len(shown)} of {parameters:,} parameters." * (len(shown) < parameters),
    ]
    alt = f"The prior, likelihood and posterior of {', '.join(each.name for each in shown)}."
    caption = " ".join(filter(None, sentences))
    return Figure(_KEY, "Prior, likelihood and posterior", caption, alt, tuple(map(_panel, shown)))


def _panel(found: Densities) -> Panel:
    x, top = found.x, found.ceiling
    layers = [Series("band", x, low=0 * x, high=np.fmin(found.posterior, top), colour="posterior")]
    # The likelihood goes on top, as its dashes let the posterior show through.
    curves = {"prior": found.prior, "posterior": found.posterior, "likelihood": found.likelihood}
    for role, y in curves.items():
        if y is not None:
            y = np.where(y <= top, y, np.nan)
            layers.append(Series("line", x, y, label=role, colour=role, dashed=role != "posterior"))
    return Panel(tuple(layers), x_label=found.name, y_label="density")


def _sums(opening: str, rows: dict[str, BeforeAndAfter]) -> list[Block]:
    table = tuple((name, *map(_tidy, (old, new - old, new))) for name, (old, new) in rows.items())
    header = ("", "Prior", "+ Data", "= Posterior")
    return [opening, ReportTable("The update, in your numbers", header, table)]


def _tidy(value: float) -> int | float:
    return round(value) if abs(value - round(value)) < 1e-9 * abs(value) < 1e3 else float(value)


def _addition(name: str, digits: int, first: BeforeAndAfter, second: BeforeAndAfter) -> str:
    old, new = (
        f"{name}({a:.{digits}g}, {b:.{digits}g})" for a, b in zip(first, second, strict=True)
    )
    return f"The {name} prior is conjugate, so the update is addition: {old} becomes {new}."


def _beta_sums(update: BetaUpdate) -> list[Block]:
    opening = _addition("Beta", 10, update.alpha, update.beta)
    return _sums(opening, {"Successes": update.alpha, "Failures": update.beta})


def _gamma_sums(update: GammaUpdate, size: str) -> list[Block]:
    opening = _addition("Gamma", 6, update.shape, update.rate)
    return _sums(opening, {"Events (shape)": update.shape, f"{size} (rate)": update.rate})


def _normal_sums(update: NormalUpdate) -> list[Block]:
    unit, count = "Precision × sigma2" if update.noise else "Precision", len(update.precisions)
    shown = list(update.precisions)[:_MOST_COEFFICIENTS]
    rows = {f"{unit} of {name}": update.precisions[name] for name in shown}
    if update.noise:
        rows["Shape of sigma2"], rows["Scale of sigma2"] = update.noise
    opening = "The prior is conjugate, so precisions (1 / variance) add. "
    if one := update.shrinkage:
        opening += (
            f"The posterior mean, {one.posterior_mean:.6g}, gives a weight of "
            f"{one.prior_weight:.3g} to the prior's mean and {1 - one.prior_weight:.3g} to the "
            f"data's estimate, {one.data_estimate:.6g}."
        )
    else:
        opening += "Each coefficient's precision here is with the other coefficients held fixed."
        if count > len(shown):
            opening += f" The first {len(shown)} of {count:,} are shown."
    return _sums(opening, rows)


def _wishart_sums(update: WishartUpdate) -> list[Block]:
    return _sums(
        "The Normal-inverse-Wishart prior is conjugate: the rows add to its counts, and their "
        "scatter, with their mean's distance from the prior's, to its scale matrix. The prior's "
        f"mean keeps a weight of {update.prior_weight:.3g}.",
        {"Rows behind the mean (kappa)": update.kappa, "Degrees of freedom (nu)": update.nu}
        | {f"Scatter of {name} (psi)": psi for name, psi in update.scatter.items()},
    )


def _three_estimates(coin: BetaUpdate) -> list[Block]:
    wins, trials, sd = coin.successes, coin.trials, coin.posterior_sd
    a, b = coin.alpha[0], coin.beta[0]
    mode = f"({wins:,} + {a:.10g} − 1) / ({trials:,} + {a + b:.10g} − 2)"
    if coin.mode in (None, 0, 1):
        mode = "not unique" if coin.mode is None else "on the boundary"
    mean = f"({wins:,} + {a:.10g}) / ({trials:,} + {a + b:.10g})"
    rows = (
        ("MLE", Number(coin.mle, sd), f"{wins:,} / {trials:,}"),
        ("MAP", Number(coin.mode, sd), mode),
        ("Posterior mean", Number(coin.posterior_mean, sd), mean),
    )
    return [
        ReportTable("Three estimates of p", ("Estimate", "Value", "Working"), rows),
        f"The prior's pseudo-counts are {a:.10g} for success and {b:.10g} for failure, an "
        f"equivalent sample size of {a + b:.10g} against {trials:,} in the data. So the shrinkage "
        f"weight is {coin.prior_weight:.3g}: the posterior mean lies that share of the way from "
        f"the MLE to the prior's mean, {coin.prior_mean:.3g}.",
    ]


def _coin_results(coin: BetaUpdate) -> dict[str, Any]:
    a, b = coin.alpha[0], coin.beta[0]
    return {
        "successes": coin.successes,
        "failures": coin.trials - coin.successes,
        "mle": coin.mle,
        "map": coin.mode,
        "posterior_mean": coin.posterior_mean,
        "prior_mean": coin.prior_mean,
        "pseudo_counts": {"successes": a, "failures": b},
        "equivalent_sample_size": a + b,
        "shrinkage_weight": coin.prior_weight,
    }
