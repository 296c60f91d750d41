"""Simulation-based calibration (Talts et al., 2018).

Draw the parameters from the prior, simulate data from them and fit. If the method is right, the
posterior probability below each true value is uniform over the replicates.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from workbench import progress
from workbench.analyses.fewer_rows import with_fewer_rows
from workbench.analyses.questions.group_names import GroupEffect
from workbench.arrays import Array, random_stream
from workbench.checks.uniformity import Uniformity, assess
from workbench.cluster import map_tasks
from workbench.errors import NoAnswerError, WorkbenchError, suggest
from workbench.fits.estimates import Draws, Posterior, affordable_draws
from workbench.fits.fit import Answer, Engine
from workbench.model.model import Model
from workbench.quiet import quiet
from workbench.reference.density import draw_prior, summed_log_likelihood
from workbench.reference.find import find_reference
from workbench.spec.limits import MOST_SEED
from workbench.spec.methods import OPTIONS, Options
from workbench.spec.schema import Spec
from workbench.verdicts import Check, grade
from workbench.verify.methods import METHODS, problem_for, require_suitable

LEAST_REPLICATES, MOST_REPLICATES = 20, 100_000
_POINT_METHODS = ("map", "mle", "erm")
# It depends on all the parameters and the data, so it shows faults that no marginal does, such as
# a lost correlation or a method that returns the prior (Modrák et al., 2023).
_JOINT = "log likelihood"
_JOINT_DRAWS = 400
_MOST_TRIES = 1000
_LARGEST_COUNT = 2.0**53
_FAILED_SHARE = 0.05
_NARROWER_PRIORS = "Priors that imply extreme data are the usual cause: narrow them."


@dataclass(frozen=True)
class Calibration:
    model: Model
    method: str
    options: Options
    engine: Engine | None  # that ran; None if no replicate gave an answer
    replicates: int
    ranks: Array  # (replicates that gave an answer, quantities)
    failures: Counter[str]  # the reasons why the others gave none
    uniformity: Uniformity | None  # None if too few gave an answer
    checks: tuple[Check, ...]
    warnings: tuple[str, ...]
    errors: tuple[str, ...]


def require_calibrable(method: str, replicates: int) -> None:
    """Refuse, before any data is read, a call that cannot be calibrated."""
    choices = [name for name in OPTIONS if name not in _POINT_METHODS]
    if method in _POINT_METHODS:
        raise WorkbenchError(
            f"--method: {method} gives a point, and only a posterior can be calibrated. Choose "
            f"from: {', '.join(choices)}."
        )
    if method not in choices:
        raise WorkbenchError(f"--method: there is no method {method!r}. {suggest(method, choices)}")
    if not LEAST_REPLICATES <= replicates <= MOST_REPLICATES:
        raise WorkbenchError(
            f"--replicates: {replicates} is out of range. Give a number from {LEAST_REPLICATES} "
            f"to {MOST_REPLICATES:,}."
        )


def calibrate(
    spec: Spec, model: Model, method: str, replicates: int, scheduler: str | None = None
) -> Calibration:
    """The method takes its options from the spec. Priors and predictors stay as they are."""
    require_calibrable(method, replicates)
    options = spec.written_methods.get(method, OPTIONS[method]())
    _require_suitable(spec, model, method, options)
    if model.groups:
        model = with_fewer_rows(model, random_stream(spec.seed, "calibration rows"))
    replicate = partial(
        _replicate, model.with_rows(model.rows), method, options, spec.seed, spec.engine
    )
    ranks: list[Array] = []
    engine = None
    failures: Counter[str] = Counter()
    with progress.task(f"Calibrating {method}", replicates) as advance:
        for done, outcome in enumerate(map_tasks(replicate, range(replicates), scheduler), 1):
            if isinstance(outcome, str):
                failures[outcome] += 1
            else:
                own, engine = outcome
                ranks.append(own)
            advance(done)
    warnings = (*model.data.warnings, *model.warnings)
    if not model.has_all_rows:
        warnings += (
            f"Each replicate uses a seeded sample of {len(model.rows):,} of the "
            f"{model.row_count:,} rows.",
        )
    table, completion = np.array(ranks), _completion(failures, replicates)
    checks: tuple[Check, ...] = (completion,)
    errors: tuple[str, ...] = ()
    found = None
    if len(ranks) < LEAST_REPLICATES:
        errors = (f"{method}: too few replicates were fitted to judge it. {completion.message}",)
    else:
        with quiet():
            found = assess((*_ranked_names(model), _JOINT), table, spec.interval)
            checks = _with_advice(found.rank_check(), method), found.coverage_check(), completion
    return Calibration(
        model, method, options, engine, replicates, table, failures, found, checks, warnings, errors
    )


def _require_suitable(spec: Spec, model: Model, method: str, options: Options) -> None:
    for key in (key for key in ("weights", "censored") if getattr(spec, key)):
        raise WorkbenchError(
            f"{spec.place(key)}: calibration simulates new rows, and the model does not say how "
            f"`{key}` would come about. Remove it, to calibrate the rest."
        )
    for parameter in () if model.is_proper else model.parameters:
        if parameter.prior is not None and not parameter.prior.kind.proper:
            raise WorkbenchError(
                f"{spec.place('priors')}: {parameter.name} ~ {parameter.prior} is improper, so "
                "no true values can be drawn from it. Give it a proper prior, or leave it out "
                "for the default."
            )
    require_suitable(model, {method: options}, lambda *keys: "--method")
    if method == "exact":
        with quiet():
            reference = find_reference(model)
        if reference.posterior is None:
            raise WorkbenchError(
                f"--method: this model has no exact answer. {reference.description} Use `nuts`."
            )


def simulate_replicate(model: Model, rng: np.random.Generator) -> tuple[Array, Model]:
    """True parameters from the prior, and the model of a response simulated from them.

    Amounts of 0, from a link's edge, are drawn again. A choice by the data alone leaves the ranks
    uniform.
    """
    needs_positive = model.mean.link.is_clipped and not model.family.discrete
    for _ in range(_MOST_TRIES):
        theta = draw_prior(model, 1, rng)
        if not np.isfinite(model.space.unconstrain(theta)).all():
            break
        response = model.predict(model.named(theta), model.rows).simulate(rng)[0]
        if not np.all(np.abs(response) < (_LARGEST_COUNT if model.family.discrete else np.inf)):
            break
        if not needs_positive or response.min() > 0:
            return theta[0], model.with_rows(replace(model.rows, response=response))
    else:
        raise NoAnswerError("The prior nearly always gives some row a mean of 0. Narrow it.")
    raise NoAnswerError("The prior gave values too extreme for floating-point numbers.")


def _replicate(
    model: Model, method: str, options: Options, seed: int, engine: str, index: int
) -> tuple[Array, Engine | None] | str:
    """Each true quantity's rank, from 0 to 1, and the engine that ran; or why there are none."""
    rng = random_stream(seed, f"calibration {index}")
    try:
        with quiet():
            truth, simulated = simulate_replicate(model, rng)
            answer = _fit(simulated, method, options, int(rng.integers(MOST_SEED)), engine)
            assert isinstance(answer.estimate, Posterior)
            ranks = _ranks(simulated, answer.estimate, truth, rng)
    except NoAnswerError as error:
        return str(error)
    except (ArithmeticError, ValueError) as error:
        return f"The arithmetic broke down ({error})."
    return (ranks, answer.engine) if np.isfinite(ranks).all() else "The posterior was not finite."


def _fit(model: Model, method: str, options: Options, seed: int, engine: str) -> Answer:
    if method != "exact":
        return METHODS[method].run(model, problem_for(model, engine), options, seed)
    reference = find_reference(model)
    if reference.posterior is None:
        raise NoAnswerError(reference.description)
    return Answer(reference.posterior, engine="numpy")


def _ranked_names(model: Model) -> tuple[str, ...]:
    """Any other latent value is tested through the log likelihood."""
    return (*model.reported_names[: model.common_count], *(e.name for e in _ranked_effects(model)))


def _ranked_effects(model: Model) -> list[GroupEffect]:
    """Those of each factor's largest level, and its smallest: samplers fail differently on each."""
    found = []
    for term in model.groups:
        levels, counts = np.unique(term.codes(model.rows.encoded[term.name]), return_counts=True)
        ends = dict.fromkeys(levels[np.argsort(counts, kind="stable")[[-1, 0]]].tolist())
        found += [GroupEffect(term, level, j) for level in ends for j in range(len(term.columns))]
    return found


def _ranks(model: Model, posterior: Posterior, truth: Array, rng: np.random.Generator) -> Array:
    true = model.reported(truth)[: model.common_count]
    if isinstance(posterior, Draws):
        draws = model.reported(posterior.theta)
        ranks = [_rank(value, draws[..., j].ravel(), rng) for j, value in enumerate(true)]
    else:
        pairs = zip(posterior.marginals(model).values(), true[:, None], strict=False)
        ranks = [float(marginal.cdf(value)[0]) for marginal, value in pairs]
    count = affordable_draws(model, _JOINT_DRAWS)
    theta = np.vstack([truth, posterior.draw(model, count, rng)])
    for values in (effect.of(model.named(theta)) for effect in _ranked_effects(model)):
        ranks.append(_rank(values[0], values[1:], rng))
    fits = summed_log_likelihood(model, theta, model.rows)
    fits[np.isnan(fits)] = -np.inf  # an approximation may put draws outside the support
    return np.array([*ranks, _rank(fits[0], fits[1:], rng)])


def _rank(value: float, draws: Array, rng: np.random.Generator) -> float:
    """Spread evenly over its step and its ties, so that it is exactly uniform for any count."""
    if np.isnan(draws).any():
        return np.nan
    below, ties = np.count_nonzero(draws < value), np.count_nonzero(draws == value)
    return float(below + rng.random() * (ties + 1)) / (len(draws) + 1)


def _completion(failures: Counter[str], total: int) -> Check:
    failed = failures.total()
    message = f"All {total:,} replicates gave an answer."
    if failed:
        message = (
            f"{failed:,} of {total:,} replicates gave no answer, which may distort the ranks of "
            f"the rest. The commonest reason: {failures.most_common(1)[0][0]} "
            f"{_NARROWER_PRIORS}"
        )
    verdict = grade(failed, warn_above=0, fail_above=_FAILED_SHARE * total)
    return Check("replicates", verdict, failed, 0, message)


def _with_advice(check: Check, method: str) -> Check:
    if check.verdict == "pass":
        return check
    advice = {
        "advi": "Mean-field ADVI ignores correlation: use `fullrank_advi` or `nuts`.",
        "nuts": "Raise `draws`, `tune` and `target_accept`.",
        "gibbs": "Raise `draws`.",
        "importance": "Raise `draws`.",
    }.get(method, "Use `nuts`.")
    chance = " Confirm it with more replicates." if check.verdict == "warn" else ""
    return replace(check, message=f"{check.message} {advice}{chance}")
