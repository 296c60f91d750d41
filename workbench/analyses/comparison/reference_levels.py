"""Whether a Bayes factor depends on a reference level.

Another reference leaves the likelihood as it was, and moves only the prior. So the evidence changes
by the posterior mean of the ratio of the two priors. Where few draws carry that mean, an exact
model is refitted; for a sampled one the figure is rough, but such a change is large.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from workbench.analyses.comparison.refits import ComparedFit
from workbench.analyses.recoding import Recoding, recodings
from workbench.arrays import Array, random_stream
from workbench.errors import WorkbenchError
from workbench.fits.estimates import affordable_draws
from workbench.model.build import assemble
from workbench.model.group_priors import prior_keys
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.model.terms.linear import Linear
from workbench.reference.density import log_prior
from workbench.reference.find import find_reference

_DRAWS, _LEAST_EFFECTIVE_DRAWS = 4000, 100
_MOST_CELLS = 1_000_000
# A change matters if it doubles the factor, and is a fair share of a factor that is already huge.
_LEAST_CHANGE, _LEAST_SHARE = math.log(2), 0.1


@dataclass(frozen=True)
class LevelDependence:
    column: str
    best: str
    rival: str
    log_factor: float  # for `best` against `rival`, as they were fitted
    level: str  # the reference that changes it most
    log_factor_there: float


def level_dependences(
    models: Sequence[ComparedFit], log_evidences: Sequence[float], seed: int
) -> list[LevelDependence]:
    """For each column, the largest change that matters in a factor against the best model."""
    shifts: dict[tuple[str, str], Array] = defaultdict(lambda: np.zeros(len(models)))
    for m, fitted in enumerate(models):
        for key, own in _shifts(fitted, random_stream(seed, "reference levels")).items():
            shifts[key][m] = own
    best = int(np.argmax(log_evidences))
    factors = log_evidences[best] - np.array(log_evidences)
    found = []
    for (column, level), shift in shifts.items():
        for m, (factor, change) in enumerate(zip(factors, shift[best] - shift, strict=True)):
            if abs(change) > max(_LEAST_CHANGE, _LEAST_SHARE * factor):
                names = models[best].name, models[m].name
                found.append(LevelDependence(column, *names, factor, level, factor + change))
    found.sort(key=lambda each: abs(each.log_factor_there - each.log_factor))
    return list({each.column: each for each in found}.values())


def _shifts(fitted: ComparedFit, rng: np.random.Generator) -> dict[tuple[str, str], float]:
    """The change in the log evidence, for each column and each other level as its reference."""
    model, term = fitted.model, fitted.model.mean.terms[0]
    if not isinstance(term, Linear) or fitted.spec.prior_from:
        return {}
    if not (others := [r for r in recodings(term.encoding, rng) if _is_open(term, r)]):
        return {}
    assert fitted.fit.estimate is not None
    theta, weights = fitted.fit.estimate.nodes(model, affordable_draws(model, _DRAWS), rng)
    theta = theta[:, : model.common_count] if model.groups else theta
    span, own = model.spans[term.coefficients.name], log_prior(model, theta)
    rows = model.rows.sample(_MOST_CELLS // model.rows.width, rng)

    def log_ratio(recoding: Recoding) -> float:
        moved = theta.copy()
        moved[:, span] = np.linalg.solve(recoding.change, theta[:, span].T).T
        recoded = _recoded(fitted, term, rows, recoding)
        terms = log_prior(recoded, moved) - own + np.log(weights)
        is_rough = np.sum(special.softmax(terms) ** 2) > 1 / _LEAST_EFFECTIVE_DRAWS
        if is_rough and fitted.fit.method == "exact" and len(rows) == model.row_count:
            new, old = find_reference(recoded).log_normaliser, fitted.reference.log_normaliser
            if new is not None and old is not None:
                return new - old
        return float(special.logsumexp(terms))

    try:
        same = log_ratio(
            replace(others[0], encoding=term.encoding, change=np.eye(len(others[0].change)))
        )
        shifts = {(each.column, each.level): log_ratio(each) - same for each in others}
    except WorkbenchError:
        return {}
    return {key: shift for key, shift in shifts.items() if math.isfinite(shift)}


def _is_open(term: Linear, recoding: Recoding) -> bool:
    """Priors written level by level, or with a sign, say which reference the user means."""
    parameters = term.coefficients.parameters
    changed = set(np.flatnonzero((recoding.change != np.eye(len(parameters))).any(axis=0)))
    for columns in filter(changed.intersection, term.encoding.terms.values()):
        written = {str(parameters[j].prior) for j in columns if not parameters[j].is_default}
        if len(written) > 1 or any(parameters[j].support[0] > -math.inf for j in columns):
            return False
    return True


def _recoded(fitted: ComparedFit, term: Linear, rows: Rows, recoding: Recoding) -> Model:
    """With the priors that the spec would get. Only defaults follow the columns."""
    encoded = rows.encoded | {term.name: rows.encoded[term.name] @ recoding.change}
    rows = replace(rows, encoded=encoded)
    model, spec = fitted.model.with_rows(rows), fitted.spec
    if not any(parameter.is_default for parameter in term.coefficients.parameters):
        return model
    of_groups = {key for each in model.groups for key in prior_keys(each.grouping, is_shared=True)}
    priors = {key: prior for key, prior in spec.priors.items() if key not in of_groups}
    linear = replace(rows, encoded={term.name: encoded[term.name]})
    plain = assemble(
        spec.model_copy(update={"priors": priors}), recoding.encoding, linear, model.data, None
    )
    return plain if len(model.terms) == 1 else model.with_variables(plain.mean.terms[0].variables)
