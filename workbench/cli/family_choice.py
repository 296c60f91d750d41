"""The family that `workbench init` picks for a response."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.errors import WorkbenchError
from workbench.model.model import Model

# Each from low to high. A slash parts words for one step.
_SCALES = (
    "none, very low, low, medium/moderate/mid/middle, high, very high",
    "none/absent, mild, moderate, severe, very severe/critical",
    "very poor/very bad, poor/bad, fair/average/ok, good, very good, excellent",
    "never, rarely/seldom, sometimes/occasionally, often/usually, very often, always",
    "strongly disagree, disagree, somewhat disagree, neutral/neither agree nor disagree, "
    "somewhat agree, agree, strongly agree",
    "very dissatisfied, dissatisfied, neutral, satisfied, very satisfied",
    "very unlikely, unlikely, somewhat likely/neutral, likely, very likely",
    "small, medium, large",
    "worse, same/unchanged, better",
)
_FEWEST_ROWS = 10  # with fewer, whole numbers may be so by chance
_LONGEST_RATING = 7


def model_to_suit(build: Callable[..., Model]) -> tuple[Model, dict[str, Any]]:
    """With any key that it needs. `build` takes a family's name, and further keys."""
    with suppress(WorkbenchError):
        if np.ptp((model := build("bernoulli")).rows.response) > 0 or model.direct:
            return model, {}
    try:
        model = build("gaussian")
    except WorkbenchError as error:
        return _of_words(build, error)
    is_plain = model.encoding.responses[0] == model.encoding.response_column
    if is_plain and (family := _for_numbers(model.rows.response)):
        with suppress(WorkbenchError):
            return build(family), {}
    return model, {}


def _for_numbers(y: Array) -> str | None:
    if len(y) < _FEWEST_ROWS or y.min() < 0:
        return None
    if 0 < y.min() <= y.max() < 1:
        return "beta"
    if np.any(y != np.round(y)) or y.min() > 2 or len(np.unique(y)) > 0.9 * len(y):
        return None
    if y.min() == 1 and y.max() <= _LONGEST_RATING:
        return "cumulative"
    return "negativebinomial" if y.var() > 1.5 * y.mean() else "poisson"


def _of_words(build: Callable[..., Model], error: WorkbenchError) -> tuple[Model, dict[str, Any]]:
    """`error` is why the response is no number, which stands if it is mostly numbers."""
    try:
        model = build("categorical")
    except WorkbenchError:
        raise error from None
    if any(name[:1].isdigit() or name[:1] in "-." for name in model.data.categories):
        raise error
    with suppress(WorkbenchError):  # the file may hold their order
        return build("cumulative"), {}
    if levels := _in_order(model.data.categories):
        return build("cumulative", levels=levels), {"levels": levels}
    return model, {}


def _in_order(words: Sequence[str]) -> list[str] | None:
    for scale in _SCALES:
        steps = {word: k for k, step in enumerate(scale.split(", ")) for word in step.split("/")}
        ranks = [steps.get(word.casefold().replace("_", " "), -1) for word in words]
        if min(ranks) >= 0 and len(set(ranks)) == len(ranks):
            return [words[j] for j in np.argsort(ranks)]
    return None
