"""Average effects as labels and sentences, in amounts that suit the user's columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.analyses.effects.contrasts import ColumnValue
from workbench.analyses.effects.estimation import Effect
from workbench.analyses.prediction.expectation import outcome_name
from workbench.data.training import Input
from workbench.formatting import amount, format_value, listed, percent, typeset
from workbench.model.model import Model
from workbench.spec.expressions import Expression, is_condition
from workbench.spec.factors import is_call, parse_factor

_MOST_UNIT_STEPS = 200
_MOST_IN_A_HEADLINE = 2


def bare(factor: Expression) -> Expression:
    """Without the wrappers that leave a slope as it is."""
    while is_call(factor, "center", "I") or factor.kind == "brackets":
        factor = factor.parts[0]
    return factor


def round_step(seen: Input) -> float:
    """One unit, unless that would reach beyond the data or be too small to mean much."""
    span = (seen.high or 0) - (seen.low or 0)
    return (
        10.0 ** math.floor(math.log10(span / 2)) if 0 < span < 1 or span > _MOST_UNIT_STEPS else 1
    )


def success_event(model: Model, spec: Mapping[str, Any]) -> str:
    """Completes "the probability of" and "the odds of"."""
    response = bare(parse_factor(model.encoding.response_sources[0]))
    if is_condition(response):
        return str(response)
    if (success := spec.get("success")) is not None:
        return f"{response} = {success}"
    return f"success for {response}"


def outcome_words(model: Model, spec: Mapping[str, Any], category: str | None = None) -> str:
    if model.family.categories:
        name = model.encoding.responses[0]
        which = f"each category of {name}" if category is None else f"{name} = {category}"
        return f"the probability of {which}"
    if _is_probability(model):
        return f"the probability of {success_event(model, spec)}"
    name = outcome_name(model)
    per = f" per unit of {model.size_column}" if model.size_column else ""
    return name if name.startswith("typical ") else f"expected {name}{per}"


def _is_probability(model: Model) -> bool:
    return model.family.mean_title == "probability"


@dataclass(frozen=True)
class EffectWords:
    """A slope is per a round step, and a count per trial or unit of exposure."""

    model: Model
    effect: Effect

    @property
    def in_points(self) -> bool:
        return _is_probability(self.model)

    @property
    def _is_ratio(self) -> bool:
        return self.effect.contrast.form == "ratio"

    @property
    def _step(self) -> float:
        contrast = self.effect.contrast
        return 1 if contrast.ends else round_step(self.model.inputs[contrast.of])

    @property
    def values(self) -> tuple[float, float, float]:
        """The centre, and the interval's ends."""
        summary = self.effect.summary
        scale = self._step * (100 if self.in_points else 1) / (self.effect.mean_size or math.nan)
        scale = 1 if self._is_ratio else scale
        centre = summary.mean if math.isfinite(summary.mean) else summary.median
        return scale * centre, scale * summary.lower, scale * summary.upper

    @property
    def precision(self) -> float | None:
        """About one sd."""
        _, lower, upper = self.values
        return (upper - lower) / 4 if upper > lower else None

    @property
    def _amount(self) -> str:
        is_date = self.model.inputs[self.effect.contrast.of].date_format
        return format_value(self._step) + (" day" + "s" * (self._step != 1)) * bool(is_date)

    @property
    def _group(self) -> str:
        contrast = self.effect.contrast
        return f" where {contrast.by} is {contrast.level}" if contrast.by else ""

    @property
    def label(self) -> str:
        contrast, change = self.effect.contrast, f"per {self._amount}"
        if contrast.ends:
            change = f"{_named(contrast.ends[1])} against {_named(contrast.ends[0])}"
        marks = ", as a ratio" * self._is_ratio + " (mixed)" * self.effect.changes_sign
        outcome = f": {self.model.encoding.responses[0]} = {contrast.category}"
        outcome *= contrast.category is not None
        return f"{contrast.of}, {change}{self._group}{outcome}{marks}"

    @property
    def ends(self) -> str:
        return " to ".join(map(_named, self.effect.contrast.ends or ()))

    @property
    def change(self) -> str:
        """Completes "is 3 higher"."""
        contrast = self.effect.contrast
        if not contrast.ends:
            return f"for each rise of {self._amount} in {contrast.of}"
        start, end = map(_named, contrast.ends)
        return (
            f"when {contrast.of} is {end} {'as' if self._is_ratio else 'than'} when it is {start}"
        )

    def size(self, value: float) -> str:
        """As in "3 points higher"."""
        _, lower, upper = self.values
        width = upper - lower if upper > lower else abs(value) / 10
        if self._is_ratio:
            return f"{amount(value, width, digits=2)} times as high"
        unit = " percentage points" * self.in_points
        return f"{amount(abs(value), width, digits=2)}{unit} {'higher' if value > 0 else 'lower'}"

    @property
    def is_unclear(self) -> bool:
        return self.values[1] <= self._is_ratio <= self.values[2]

    @property
    def claim(self) -> str:
        return self.size(self.values[0]) + self._group

    @property
    def between(self) -> str:
        low, high = (self.size(end).replace(" percentage", "") for end in self.values[1:])
        if self._is_ratio or not self.is_unclear:
            low, high = (low, high) if self.values[1] > 0 else (high, low)
            low = low.partition(" ")[0]
        return f"between {low} and {high}{self._group}"


def _named(setting: ColumnValue) -> str:
    label = setting.label
    return label if isinstance(label, str) else typeset(format_value(label, digits=12))


def headline_of(
    model: Model, spec: Mapping[str, Any], interval: float, effects: Sequence[Effect]
) -> tuple[str, ...]:
    """A claim about one request's effects, and then the sentences that qualify it."""
    top = model.data.categories[-1] if model.family.ordered else None
    effects = [effect for effect in effects if top in (None, effect.contrast.category)]
    outcome, of = outcome_words(model, spec, top), effects[0].contrast.of
    if not all(effect.has_value for effect in effects):
        return (f"The effect of {of} could not be found.", "See the warning below.")
    each = [EffectWords(model, effect) for effect in effects]
    if len(each) > _MOST_IN_A_HEADLINE or len({words.change for words in each}) > 1:
        by = f", for each {effects[0].contrast.by}" if effects[0].contrast.by else ""
        return (f"How {outcome} varies with {of}{by}.",)
    claims, change = listed([words.claim for words in each]), each[0].change
    sentences = [f"On average, {outcome} is {claims} {change}."]
    if effects[0].contrast.by:
        change = (
            f"As {of} goes from {each[0].ends}" if effects[0].contrast.ends else f"F{change[1:]}"
        )
        sentences = [f"{change}, {outcome} is on average {claims}."]
    if math.isfinite(each[0].values[1]):
        ranges = ", and ".join(words.between for words in each)
        sentences.append(f"With {percent(interval)} probability it is {ranges}.")
    is_unclear = all(words.is_unclear for words in each)
    if any(effect.changes_sign for effect in effects):
        mixed = f"The effect of {of} on {outcome} is a rise in some rows and a fall in others."
        sentences.insert(0 if is_unclear else len(sentences), mixed)
    elif any(effect.is_uneven for effect in effects):
        sentences.append("That average hides a fit that rises in some rows and falls in others.")
        if is_unclear:
            sentences.insert(0, f"The data leave open the average effect of {of} on {outcome}.")
    elif is_unclear:
        sentences.insert(
            0, f"The data leave open which way {outcome} changes with {of}, if at all."
        )
    return tuple(sentences)
