"""The data alone for a model with no GLM view: `mle`, with any group effects integrated out."""

import numpy as np
from scipy import special

from workbench.analyses.fewer_rows import with_fewer_rows
from workbench.analyses.prior_check.data_alone import SCORES
from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Point
from workbench.spec.methods import parse_options
from workbench.verify.analysis import Analysis
from workbench.verify.methods import METHODS, problem_for


def interval_ends(analysis: Analysis, rng: np.random.Generator) -> dict[str, Array]:
    """By name, at SCORES, for the coefficients and scales that have an estimate and its error."""
    model, point = analysis.model, _maximum(analysis, rng)
    if point is None or point.standard_errors is None:
        return {}
    # The errors take the sds as known, but a few levels say little of them.
    spare_rows = max(float(model.rows.counts.sum()) - model.common_count, 1)
    freedom = min((len(term.levels) - 1 for term in model.groups), default=spare_rows)
    scores = -np.sign(SCORES) * special.stdtrit(freedom, special.ndtr(-np.abs(SCORES)))
    scores *= np.sqrt(1 + 1 / freedom)
    sds = [variable.name for term in model.groups for variable in term.sds]
    scales, coefficients = {*sds, "sigma", "sigma2"}, set(model.names_of("coefficient"))
    # The error of a prediction at the predictors' means is not known.
    coefficients -= {
        v.parameters[0].name for v in model.variables if v.centre is not None and v.centre[1:].any()
    }
    found = {}
    each = zip(
        model.reported_names,
        point.theta[model.reported_places],
        point.standard_errors,
        strict=False,
    )
    for name, estimate, error in each:
        if name in point.on_boundary or not 0 < error < np.inf:
            continue
        if name in coefficients:
            found[name] = estimate + error * scores
        elif name in scales:
            found[name] = estimate * np.exp(np.clip(error / estimate * scores, -100, 100))
    return found


def _maximum(analysis: Analysis, rng: np.random.Generator) -> Point | None:
    if fit := analysis.fits.get("mle"):
        return fit.estimate if isinstance(fit.estimate, Point) else None
    model = with_fewer_rows(analysis.model, rng)
    model, options = model.with_rows(model.rows), parse_options("mle", {})
    if METHODS["mle"].refuse(model, options):
        return None
    try:
        problem = problem_for(model, analysis.spec.engine)
        estimate = METHODS["mle"].run(model, problem, options, analysis.seed).estimate
    except (NoAnswerError, ArithmeticError, np.linalg.LinAlgError):
        return None
    return estimate if isinstance(estimate, Point) else None
