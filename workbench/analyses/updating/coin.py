"""The coin's MLE, MAP and posterior mean side by side, and the shrinkage between them."""

from typing import Any

from workbench.analyses.updating.sums import pseudo_counts
from workbench.exhibits import Block, Number, Table
from workbench.reference import statistics
from workbench.reference.beta_binomial import BetaPosterior
from workbench.verify.analysis import Analysis


def coin_results(analysis: Analysis, after: BetaPosterior) -> dict[str, Any]:
    (a, b), mode = pseudo_counts(analysis.model), analysis.reference.mode
    counts = statistics.success_counts(analysis.model)
    return {
        "successes": int(counts.events),
        "failures": int(counts.size - counts.events),
        "mle": counts.events / counts.size if counts.size else None,
        "map": float(mode.theta[0]) if mode else None,
        "posterior_mean": after.alpha / (after.alpha + after.beta),
        "prior_mean": a / (a + b),
        "pseudo_counts": {"successes": a, "failures": b},
        "equivalent_sample_size": a + b,
        "shrinkage_weight": (a + b) / (a + b + counts.size),
    }


def coin_blocks(coin: dict[str, Any], sd: float) -> list[Block]:
    wins, trials = coin["successes"], coin["successes"] + coin["failures"]
    a, size = coin["pseudo_counts"]["successes"], coin["equivalent_sample_size"]
    mode = f"({wins:,} + {a:.10g} − 1) / ({trials:,} + {size:.10g} − 2)"
    if coin["map"] in (None, 0, 1):
        mode = "not unique" if coin["map"] is None else "on the boundary"
    rows = (
        ("MLE", Number(coin["mle"], sd), f"{wins:,} / {trials:,}"),
        ("MAP", Number(coin["map"], sd), mode),
        (
            "Posterior mean",
            Number(coin["posterior_mean"], sd),
            f"({wins:,} + {a:.10g}) / ({trials:,} + {size:.10g})",
        ),
    )
    weight = coin["shrinkage_weight"]
    return [
        Table("Three estimates of p", ("Estimate", "Value", "Working"), rows),
        f"The prior's pseudo-counts are {a:.10g} for success and {size - a:.10g} for failure, an "
        f"equivalent sample size of {size:.10g} against {trials:,} in the data. So the shrinkage "
        f"weight is {weight:.3g}: the posterior mean lies that share of the way from the MLE to "
        f"the prior's mean, {coin['prior_mean']:.3g}.",
    ]
