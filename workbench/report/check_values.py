"""What each check's value measures, and which side of its threshold is good."""

from workbench.checks.predictive import GROUP_STATISTICS, STATISTICS
from workbench.verdicts import Check

_LOWER_IS_BETTER = {
    "agreement": "the largest gap from the reference, in Monte Carlo standard errors",
    "convergence": "the move that remains, in posterior sds",
    "density": "the gap between two computations of the log density",
    "distance_from_optimum": "the distance from the true optimum, in posterior sds",
    "divergences": "the number of divergent draws",
    "duality_gap": "a bound on how far the risk is above its least value",
    "evidence_agreement": "the gap between two estimates, in standard errors",
    "evidence_error": "the error of the log evidence",
    "evidence_identity": "the gap between two computations of the log evidence",
    "gradient": "the gradient's error",
    "group_agreement": "the largest gap in a group effect, in Monte Carlo standard errors",
    "group_interval_ends": "the largest error in an end of a group effect's interval, in its sds",
    "group_means": "the largest error in a group effect's mean, in its sds",
    "group_modes": "the largest error in a group effect, in its conditional sds",
    "group_r_hat": "the spread of all the chains over that within each, for the worst group effect",
    "held_out_risk": "the held-out risk less that of a constant prediction",
    "highest_peak": "how far another peak rises above the estimate, in log density",
    "hyperparameters": "the largest distance from a hyperparameter's peak, in its sds",
    "integration": "the gap between two ways of integrating",
    "interval_ends": "the largest error in an interval's end, in posterior sds",
    "joint_agreement": "the largest gap from the reference, in Monte Carlo standard errors",
    "log_likelihood": "the gap between two computations of the log likelihood",
    "means": "the largest error in a mean, in posterior sds",
    "optimality": "the step that remains, in posterior sds",
    "other_modes": "the share of the posterior in a second peak",
    "pareto_k": "the largest Pareto k, which is high where a few draws carry all the weight",
    "path_optimality": "the largest breach of the conditions for an optimum",
    "prior_predictive": "the factor by which simulated data differ in size from the real data",
    "prior_sensitivity": "how far the posterior moves as the prior is strengthened",
    "quadrature_error": "the integration's error, in posterior sds",
    "r_hat": "the spread of all the chains over that within each",
    "refits": "the number of refits that did not pass",
    "replicates": "the number of simulated data sets that could not be fitted",
    "rounding": "how far rounding could move the log density",
    "same_model": "the gap between two computations of the log density",
    "simulation": "the largest gap from a separate simulation, in standard errors",
    "stacking": "the score that other weights could still gain",
    "standard_errors": "the largest relative error in a standard error",
    "stopping_point": "the step at which the fit stopped",
    "subsets": "the gap between two computations of the log evidence",
    "tree_depth": "the share of the trajectories that were cut short",
    "undefined": "the share of the posterior where the question has no value",
}
_TAIL = "the chance of so extreme a result if nothing were wrong"
_HIGHER_IS_BETTER = {
    "kfold_draws": "the fewest effective draws behind any held-out row's score",
    "sampled_rows": "the share of the rows that were scored",
    "bfmi": "how freely the sampler moves between energies",
    "effective_draws": "the number of independent draws that these are worth",
    "ess_bulk": "the number of independent draws that these are worth, for a mean",
    "ess_tail": "the number of independent draws that these are worth, for an interval's end",
    **dict.fromkeys(("coverage", "ranks", "prior_conflict", *STATISTICS, *GROUP_STATISTICS), _TAIL),
    "group_ess": "the number of independent draws that these are worth, for a typical group effect",
}


def meaning_of(check: Check) -> str:
    """Empty for a check whose message already gives its value."""
    name = check.name.partition("[")[0]
    # Over many groups a check counts those that were flagged, and a conflict may be a ratio.
    if check.value is None or (_HIGHER_IS_BETTER.get(name) == _TAIL and check.threshold in (0, 1)):
        return ""
    if _HIGHER_IS_BETTER.get(name) == _TAIL:
        return f"Here and in like checks, the value is {_TAIL}. Higher is better."
    if name in ("sds", "group_sds"):
        return "The value is the worst ratio of an sd to the reference's. Nearer to 1 is better."
    for side, meanings in (("Lower", _LOWER_IS_BETTER), ("Higher", _HIGHER_IS_BETTER)):
        if name in meanings:
            return f"The value is {meanings[name]}. {side} is better."
    return ""


DETAIL_MEANINGS = {
    "kl": "How far the fit is from the posterior: 0 is exact.",
    "pareto_k": "Above 0.7, reweighting the fit's draws could not recover the posterior. It is no "
    "part of the verdict, which judges the means, sds and intervals themselves.",
}
