"""One compared parameter as the reader sees it: its name, its units and the groups to list."""

import math
from functools import cached_property

from workbench.analyses.groups import GroupAnalysis
from workbench.analyses.groups.contrasts import GroupContrast
from workbench.analyses.groups.group import FittedGroup
from workbench.formatting import amount, odds, percent
from workbench.model.links import LOGIT
from workbench.model.model import Model

_LONGEST_LABEL = 60
_MOST_LISTED = 40
_HIGHEST, _LOWEST = 12, 5


class ParameterView:
    """A probability is shown as a percentage."""

    def __init__(self, analysis: GroupAnalysis, name: str) -> None:
        model = analysis.split.model
        self.analysis, self.name, self.title = analysis, name, _title(model, name)
        self.centres = {g.level: _centre(g.fit.parameters[name]) for g in analysis.fitted}
        self.ranking = analysis.comparison.rankings.get(name)
        self.contrasts = analysis.comparison.contrasts.get(name, {})
        self.control = label(str(analysis.split.control))
        self.interval = f"{percent(analysis.spec.interval)} interval"
        is_mean = model.direct and name in model.names_of("coefficient")
        self.is_probability = is_mean and model.family.link == LOGIT
        self.factor = 100.0 if self.is_probability else 1.0
        self.axis = self.title + " (%)" * self.is_probability
        # Of a difference: to follow a number, and an axis's label.
        self.unit = " percentage points" * self.is_probability
        self.axis_unit = " (percentage points)" * self.is_probability

    @cached_property
    def ranked(self) -> list[FittedGroup]:
        return sorted(self.analysis.fitted, key=lambda group: -self.centres[group.level])

    @cached_property
    def shown(self) -> list[FittedGroup]:
        """However many groups there are, few enough to read."""
        if len(self.analysis.groups) == 2:
            return self.analysis.fitted
        if len(self.ranked) <= _MOST_LISTED:
            return self.ranked
        wanted = {group.level for group in self.ranked[:_HIGHEST] + self.ranked[-_LOWEST:]}
        wanted.add(str(self.analysis.split.control))
        if self.ranking:
            wanted |= set(sorted(self.ranking.by_level, key=self.ranking.by_level.__getitem__)[-2:])
        return [group for group in self.ranked if group.level in wanted]

    @cached_property
    def shown_contrasts(self) -> dict[str, GroupContrast]:
        return {g.level: self.contrasts[g.level] for g in self.shown if g.level in self.contrasts}

    def value(self, value: float, interval: dict[str, float]) -> str:
        """To the digits that the width of `interval` supports."""
        text = amount(self.factor * value, self.factor * _width(interval))
        return f"{text}%" if self.is_probability and math.isfinite(value) else text

    def difference(self, contrast: GroupContrast) -> list[str]:
        """Its mean and the ends of its interval."""
        width = self.factor * _width(contrast.difference)
        return [amount(self.factor * x, width, signed=True) for x in contrast.difference.values()]

    def losses(self, contrast: GroupContrast) -> list[str]:
        """From choosing the group, and from choosing the control."""
        width = self.factor * _width(contrast.difference)
        least = 10 ** math.floor(math.log10(width) - 3) if width > 0 else 0
        losses = self.factor * contrast.expected_loss_b, self.factor * contrast.expected_loss_a
        return [
            f"<{amount(least, least, digits=1)}" if x < least else amount(x, x, digits=2)
            for x in losses
        ]

    def loss_against_best(self, level: str) -> str | None:
        """With its Monte Carlo error."""
        if self.ranking is None or level not in self.ranking.losses:
            return None
        loss, error = (self.factor * x for x in self.ranking.losses[level])
        return f"{amount(loss, error, digits=1)} ± {amount(error, error, digits=1)}"

    def chance_highest(self, level: str) -> str | None:
        if self.ranking is None or level not in self.ranking.by_level:
            return None
        return odds(*self.ranking.by_level[level], self.ranking.exact)


def _title(model: Model, name: str) -> str:
    response = model.encoding.responses[0]
    if model.family.multivariate or name not in model.names_of("coefficient"):
        return f"value of {name}"
    if not model.direct:
        return "intercept" if name == "Intercept" else f"coefficient of {name}"
    if model.family.extra_zeros or not model.family.discrete:
        return f"{model.family.mean_title.replace('centre', 'mean')} of {response}"
    if model.family.link == LOGIT:
        return f"rate of {response}"
    if model.size_column:
        return f"rate of {response} per unit of {model.size_column}"
    return f"mean of {response}"


def _centre(numbers: dict[str, float]) -> float:
    """The posterior mean or the point estimate; where there is no mean, the interval's middle."""
    centre = numbers["mean" if "mean" in numbers else "estimate"]
    if math.isfinite(centre) or "lower" not in numbers:
        return centre
    return (numbers["lower"] + numbers["upper"]) / 2


def _width(numbers: dict[str, float]) -> float:
    return numbers["upper"] - numbers["lower"] if "lower" in numbers else math.nan


def lift_text(lift: dict[str, float]) -> str:
    width = min(100 * _width(lift), 1000)
    median, lower, upper = (
        amount(100 * lift[key], width, digits=2 if width < 10 else 3, signed=True)
        for key in ("median", "lower", "upper")
    )
    return f"{median}% ({lower}% to {upper}%)"


def label(level: str) -> str:
    """A group's name, cut short for a sentence."""
    return level if len(level) <= _LONGEST_LABEL else f"{level[: _LONGEST_LABEL - 1]}…"
