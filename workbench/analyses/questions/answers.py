"""Answer one question from one fit: exactly where that can be done, else from draws."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from workbench.analyses.questions import simulation
from workbench.analyses.questions.group_names import GroupEffect
from workbench.analyses.questions.linear import Line, as_line, marginal_along
from workbench.analyses.questions.parsing import parse_question
from workbench.analyses.questions.simulation import Simulated
from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Draws, Lattice, Posterior, affordable_draws
from workbench.fits.fit import Fit
from workbench.fits.marginals import Marginal
from workbench.fits.summary import interval_ends
from workbench.model.model import Model
from workbench.spec.expressions import Expression, evaluate, is_condition, names_in
from workbench.verdicts import Check, Verdict, verdict_of, worst

MOST_DRAWS = 100_000
MOST_ANSWERS = 100_000  # in one run: groups × questions
_MOST_CELLS = 2_000_000  # draws × parameters
_LEAST_DRAWS, _LEAST_GROUPED_DRAWS = 1000, 4000
_CHECKING_SHARE = 5  # a check takes this many times fewer draws than an estimate
_ROUNDING = 1e-12
_TABLE_ERROR = 1e-4  # of a distribution function that is linear between its points
_UNDEFINED_PASS = 1e-4


@dataclass(frozen=True)
class Question:
    text: str
    expression: Expression
    line: Line | None
    effects: dict[str, GroupEffect]

    @classmethod
    def parse(cls, text: str, model: Model, place: str) -> "Question":
        expression, effects = parse_question(text, model, place)
        with np.errstate(all="ignore"):
            return cls(text.strip(), expression, None if effects else as_line(expression), effects)


@dataclass(frozen=True)
class Reply:
    question: str
    probability: float  # that a condition holds, or that a quantity is positive
    error: float  # of the probability
    summary: dict[str, float]  # a quantity's mean, median, lower and upper; empty for a condition
    mcse: dict[str, float]  # of each of those, if they come from draws
    exact: bool
    method: str
    verdict: Verdict  # the worse of the fit's and of `checks`
    checks: tuple[Check, ...]


@dataclass(frozen=True)
class Unanswered:
    question: str
    reason: str
    verdict: Verdict = "fail"

    @property
    def checks(self) -> tuple[Check, ...]:
        return (Check("answer", self.verdict, None, None, self.reason),)


def exact_error(fit: Fit) -> float:
    """A bound on the numerical error in a probability from an exact fit."""
    quadrature = sum(c.value or 0.0 for c in fit.checks if c.name == "quadrature_error")
    return quadrature + (_TABLE_ERROR if isinstance(fit.estimate, Lattice) else _ROUNDING)


def answer(
    question: Question,
    model: Model,
    fit: Fit,
    interval: float,
    seed: int,
    draws: int = MOST_DRAWS,
    drawn: dict[int, Array] | None = None,
) -> Reply:
    """`drawn` keeps this fit's draws, by their count, for the questions that follow."""
    posterior = fit.estimate
    if not isinstance(posterior, Posterior):
        raise NoAnswerError(
            f"{fit.method} gives a single estimate, and {question.text!r} needs a posterior. Add "
            "`nuts` to the methods."
        )
    line = question.line
    marginal = marginal_along(line, model, posterior) if line and fit.method == "exact" else None
    count = max(min(draws, _MOST_CELLS // len(model.names)), _LEAST_DRAWS)
    count = affordable_draws(
        model, max(count, min(draws, _LEAST_GROUPED_DRAWS)) if model.groups else count
    )
    count //= _CHECKING_SHARE if marginal else 1
    drawn = {} if drawn is None else drawn
    if count not in drawn:
        rng = random_stream(seed, "questions")
        drawn[count] = simulation.theta_chains(model, posterior, count, rng)
    theta = posterior.whole if question.effects and isinstance(posterior, Draws) else drawn[count]
    named = {name: effect.of(model.named(theta)) for name, effect in question.effects.items()}
    chains, own = (
        model.reported(theta),
        (n for n in names_in(question.expression) if n not in named),
    )
    named |= {name: chains[..., model.reported_names.index(name)] for name in own}
    values, undefined = _evaluate(question.expression, named)
    condition, independent = is_condition(question.expression), not isinstance(posterior, Draws)
    if not condition and (undefined.any() or not np.isfinite(values).all()):
        raise NoAnswerError(
            f"{question.text!r} has no finite value for part of the posterior. Look for a log or "
            "root of a negative number, or a division by zero."
        )
    mcse: dict[str, float] = {}
    if line and marginal:
        error = exact_error(fit)
        probability, summary, check = _exactly(question, line, marginal, values, interval, error)
    elif condition:
        probability, error, check = _share(values, named.values(), independent)
        summary = {}
    else:
        simulated = Simulated(values, independent)
        summary, mcse = simulated.summary(interval)
        probability, error = simulated.share(values > 0)
        check = simulation.enough_draws(simulated.effective_size())
    checks = (check, *_undefined_check(question.text, float(undefined.mean())))
    verdict, exact = worst((fit.verdict, verdict_of(checks))), marginal is not None
    return Reply(
        question.text, probability, error, summary, mcse, exact, fit.method, verdict, checks
    )


def _evaluate(expression: Expression, named: dict[str, Array]) -> tuple[Array, Array]:
    """The values, and where some step towards them had none."""
    undefined = np.zeros(next(iter(named.values())).shape, bool)

    def watch(node: Expression, operands: list[Array], result: Array) -> Array:
        undefined[...] |= np.isnan(result)
        return result

    return evaluate(expression, named, watch), undefined


def _undefined_check(text: str, share: float) -> tuple[Check, ...]:
    if share <= _UNDEFINED_PASS:
        return ()
    message = (
        f"Part of {text!r} has no value for {100 * share:.2g}% of the posterior, where it counts "
        "as false. Look for a log or root of a negative number."
    )
    return (Check("undefined", "warn", share, _UNDEFINED_PASS, message),)


def _exactly(
    question: Question, line: Line, marginal: Marginal, draws: Array, interval: float, error: float
) -> tuple[float, dict[str, float], Check]:
    """The probability, any summary, and their check against the draws."""
    summary = {}
    if is_condition(question.expression):
        probability = _mass_where_true(question.expression, line, marginal)
        shares, claimed = [draws.mean()], [probability]
    else:
        levels = np.insert(interval_ends(interval), 1, 0.5)
        quantiles = line.slope * marginal.quantile(levels) + line.offset
        lower, median, upper = np.sort(quantiles).tolist()
        below = float(marginal.cdf(np.array(-line.offset / line.slope)))
        probability = 1 - below if line.slope > 0 else below
        mean = line.slope * marginal.mean + line.offset
        summary = {"mean": mean, "median": median, "lower": lower, "upper": upper}
        shares = [(draws > 0).mean(), *((draws <= end).mean() for end in (lower, median, upper))]
        claimed = [probability, *levels]
    scores = simulation.surprise(np.array(shares), np.array(claimed), draws.size, error)
    limit = simulation.surprise_limit(len(scores) * MOST_ANSWERS)
    subject = f"the answer to {question.text!r}"
    return probability, summary, simulation.simulation_check(subject, scores.max().item(), limit)


def _mass_where_true(expression: Expression, line: Line, marginal: Marginal) -> float:
    cuts = np.array(line.cuts or (0.0,))
    outside = cuts[[0, -1]] + np.array([-1, 1]) * (np.abs(cuts[[0, -1]]) + 1)
    inside = np.concatenate([outside[:1], cuts[:-1] / 2 + cuts[1:] / 2, outside[1:]])
    # Only the sum matters, so its first term can carry all of it.
    named = {name: np.zeros(len(inside)) for name in names_in(expression)}
    true = evaluate(expression, named | {next(iter(line.weights)): inside})
    masses = np.diff(np.concatenate([[0.0], marginal.cdf(cuts), [1.0]]))
    return float(np.clip(masses[true].sum(), 0, 1))


def _share(
    event: Array, parameters: Iterable[Array], independent: bool
) -> tuple[float, float, Check]:
    """A probability from draws, its error, and whether there were enough of them."""
    # Where every draw agrees, the slowest parameter says how much the draws are worth.
    draws = min((Simulated(p, independent) for p in parameters), key=Simulated.effective_size)
    return *draws.share(event), simulation.enough_draws(draws.effective_size(event.astype(float)))
