"""What one coefficient says, in the units of the user's own columns.

An equal-tailed interval survives any monotone change of scale, so its ends convert exactly. The
converted mean is only a central value, and is always given as "about".
"""

import math
from collections import Counter
from dataclasses import dataclass, replace

from workbench.model.model import Model
from workbench.model.terms.group import Group
from workbench.report.effect_words import bare, outcome_words, round_step, success_event
from workbench.report.estimates import EstimateRow, coefficient_names
from workbench.report.templating import number
from workbench.spec.expressions import LOG_UNITS, Expression, is_condition, names_in
from workbench.spec.factors import factor_name, is_call, parse_factor
from workbench.store.record import Run

_LARGEST_LOG_RATIO = 20
_COARSER = 2.5  # times an interval's width is ten sds, so a sentence has a digit fewer than a table


@dataclass(frozen=True)
class PredictorStep:
    """A change in one predictor, and how far it moves that predictor's column."""

    words: str
    size: float = 1.0


@dataclass(frozen=True)
class EffectSentence:
    claim: str
    interval: str  # completes "With 95% probability ..."


def steps_of(model: Model) -> dict[str, PredictorStep]:
    """By coefficient, for those whose column can change while every other term stays as it is."""
    encoding, coefficients = model.encoding, coefficient_names(model)
    factors = [[parse_factor(factor.source) for factor in block] for block in encoding.blocks]
    inputs = [{name for factor in block for name in names_in(factor)} for block in factors]
    uses = Counter(name for names in inputs for name in names)
    others = (term for term in model.terms[1:] if not isinstance(term, Group))
    uses.update(name for term in others for name in term.inputs)
    steps: dict[str, PredictorStep] = {}
    for block, parsed, names in zip(encoding.blocks, factors, inputs, strict=True):
        if len(block) != 1 or any(uses[name] > 1 for name in names):
            continue
        columns = [coefficients[j] for j in encoding.terms.get(factor_name(parsed[0]), ())]
        if (levels := block[0].levels) is None:
            if step := _numeric_step(model, parsed[0]):
                steps |= dict.fromkeys(columns, step)
        elif encoding.has_intercept and len(levels) == len(columns):
            subject = names_in(parsed[0])[0]
            for column, level in zip(columns, levels, strict=True):
                steps[column] = PredictorStep(
                    f"Having {subject} {level} rather than the reference level"
                )
    return steps


def _numeric_step(model: Model, factor: Expression) -> PredictorStep | None:
    """None for a transform whose units are not the user's."""
    factor = bare(factor)
    if is_call(factor, "scale"):
        return PredictorStep(f"A rise of one sd in {bare(factor.parts[0])}")
    if is_call(factor, *LOG_UNITS):
        return PredictorStep(
            f"A 10% rise in {factor.parts[0]}", math.log(1.1) / LOG_UNITS[factor.value]
        )
    if is_condition(factor):
        return PredictorStep(f"Having {factor}")
    if factor.kind != "name":
        return None
    seen = model.encoding.inputs[factor.value]
    if (size := round_step(seen)) != 1:
        unit = " days" * bool(seen.date_format)
        return PredictorStep(f"A rise of {number(size)}{unit} in {factor}", size)
    return PredictorStep(f"One more unit of {factor}")


def effect_of(run: Run, row: EstimateRow, step: PredictorStep) -> EffectSentence:
    """`row` has a value, and an interval that leaves out zero."""
    if run.model.groups:
        step = replace(step, words=f"In a typical group, {step.words[0].lower()}{step.words[1:]}")
    values = [end * step.size for end in row.ends]
    direction = "rise" if values[0] > 0 else "fall"
    outcome, log_unit = _outcome(run)
    if log_unit is None:
        return _change(step, direction, outcome, values)
    logs = [value * log_unit for value in values]
    if max(map(abs, logs)) > _LARGEST_LOG_RATIO:
        return _change(step, direction, f"the log of {outcome}", logs)
    if max(map(abs, logs)) <= math.log(2):
        return _change(step, direction, outcome, [100 * math.expm1(x) for x in logs], "%")
    low, middle, high = map(math.exp, logs)
    # A ratio's uncertainty grows with its size, so each number takes its own digits.
    share = min(_COARSER * (logs[2] - logs[0]), 1)
    lower, about, upper = (number(x, x * share) for x in (low, middle, high))
    return EffectSentence(
        f"{step.words} goes with about {about} times the {outcome.removeprefix('the ')}",
        f"the ratio is between {lower} and {upper}",
    )


def _outcome(run: Run) -> tuple[str, float | None]:
    """What a slope changes, and the natural logs in one unit of it if it acts by multiplying."""
    model = run.model
    encoding, link = model.encoding, model.mean.link.name
    response = encoding.responses[0]
    if model.family.ordered and link == "logit":
        return f"the odds of a higher {response}", 1.0
    if model.family.ordered:
        return f"the {link} score for a higher {response}", None
    if link == "logit" and model.family.mean_title != "probability":
        return f"the odds of the {model.family.mean_title} of {response}", 1.0
    if link == "logit":
        return f"the odds of {success_event(model, run.spec)}", 1.0
    if model.mean.link.is_clipped:
        return outcome_words(model, run.spec), None if link == "identity" else 1.0
    if link in ("probit", "cloglog"):
        return f"the {link} of {outcome_words(model, run.spec)}", None
    if link == "log" and not model.family.proportional:
        return f"the {model.family.mean_title} of {response}", 1.0
    if link == "log":
        per = f" per unit of {model.size_column}" if model.size_column else ""
        return f"expected {response}{per}", 1.0
    if encoding.response_transform in LOG_UNITS:
        return f"median {encoding.response_column}", LOG_UNITS[encoding.response_transform]
    return response, None


def _change(
    step: PredictorStep, direction: str, outcome: str, values: list[float], unit: str = ""
) -> EffectSentence:
    low, high = sorted((abs(values[0]), abs(values[2])))
    lower, about, upper = (
        number(x, _COARSER * (high - low)) + unit for x in (low, abs(values[1]), high)
    )
    return EffectSentence(
        f"{step.words} goes with a {direction} of about {about} in {outcome}",
        f"the {direction} is between {lower} and {upper}",
    )
