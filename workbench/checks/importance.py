"""Checks of an importance sample, and of the search for peaks that it rests on."""

import math

from workbench.verdicts import Check, grade

_PARETO_PASS, _PARETO_FAIL = 0.7, 1.0


def weights(pareto_k: float, effective: float, points: int) -> Check:
    """A Pareto k of NaN stands for weights so even that they have no tail."""
    kept = f"{effective:,.0f} of its {points:,} points"
    if math.isnan(pareto_k):
        message = f"The importance weights are nearly equal, and the sample is worth {kept}."
        return Check("pareto_k", "pass", None, _PARETO_PASS, message)
    verdict = grade(pareto_k, warn_above=_PARETO_PASS, fail_above=_PARETO_FAIL)
    message = f"No few importance weights dominate, and the sample is worth {kept}."
    if verdict != "pass":
        message = (
            f"A few importance weights dominate (Pareto k is {pareto_k:.2f}, and should be under "
            f"{_PARETO_PASS}), so the posterior has a tail or a funnel that the points barely "
            "reach. Give tighter or lighter-tailed priors."
        )
    return Check("pareto_k", verdict, pareto_k, _PARETO_PASS, message)


def search(peaks: int, is_complete: bool) -> tuple[Check, ...]:
    if is_complete:
        return ()
    message = (
        f"The search stopped after {peaks} peaks, with more still to try, so some of the posterior "
        "may be missing. Widen any very tight, heavy-tailed prior."
    )
    return (Check("peak_search", "warn", peaks, None, message),)
