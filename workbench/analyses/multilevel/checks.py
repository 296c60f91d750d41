"""Predictive checks between the groups and within them.

Data that are simulated with the fitted effects reproduce any pattern in those effects, so a check
between groups holds each draw's effects against fresh ones from the same population (Marshall and
Spiegelhalter, 2007). A check within groups keeps the effects, and simulates the rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.analyses.replicates import CheckedStatistic, StatisticHistogram
from workbench.arrays import Array
from workbench.checks.predictive import GROUP_STATISTICS, ReplicatedData, judge, standardised
from workbench.model.model import Model
from workbench.model.terms.group import Group

_FRESH = 2000  # sets of effects
_MOST_LEVELS, _FEWEST_LEVELS = 2000, 5
_MOST_ROWS, _MOST_LEVELS_WITHIN = 2000, 250
_MOST_COLUMNS, _MOST_INPUTS = 3, 10
_STRICTER = 4  # than the checks of the rows, whose false alarms these add to


@dataclass(frozen=True)
class _Discrepancy:
    name: str
    subject: str  # the grouping factor, and any column
    words: dict[str, str]  # for the statistic's title and advice
    observed: Array
    simulated: Array
    source: str = "the data"


def group_checks(
    model: Model, terms: Sequence[Group], theta: Array, rng: np.random.Generator
) -> tuple[CheckedStatistic, ...]:
    found = [
        each
        for term in terms
        for each in (*_between(model, term, theta, rng), *_within(model, term, theta, rng))
        if np.isfinite(each.observed).all() and np.isfinite(each.simulated).all()
    ]
    return tuple(_checked(each, _STRICTER * len(found)) for each in found)


def _checked(found: _Discrepancy, tests: int) -> CheckedStatistic:
    statistic, words = GROUP_STATISTICS[found.name], found.words
    title, observed = statistic.title.format(**words), found.observed
    check = judge(
        f"{found.name}[{found.subject}]",
        title,
        np.resize(observed, len(found.simulated)),
        found.simulated,
        tests=tests,
        advice=statistic.advice.format(**words),
        rows=found.source,
        is_one_sided=statistic.is_one_sided,
    )
    return CheckedStatistic(title, StatisticHistogram.of(observed, found.simulated), check)


def numeric_inputs(model: Model) -> list[str]:
    """The first few predictors that are numbers, or have two levels."""
    names = dict.fromkeys(name for term in model.mean.terms for name in term.inputs)
    seen = ((name, model.inputs[name]) for name in names)
    return [n for n, s in seen if not s.groups and len(s.levels or ()) <= 2][:_MOST_INPUTS]


def within_levels(values: Array, codes: Array) -> Array:
    """Less their levels' means, and exactly 0 where a level has one value."""
    first = np.zeros(codes.max() + 1)
    first[codes] = values
    apart = values - first[codes]
    return apart - (np.bincount(codes, apart) / np.maximum(np.bincount(codes), 1))[codes]


def _between(
    model: Model, term: Group, theta: Array, rng: np.random.Generator
) -> Iterator[_Discrepancy]:
    count, factor = len(term.levels), term.factor_name
    which = np.sort(rng.choice(count, min(count, _MOST_LEVELS), replace=False))
    source = "the data" if len(which) == count else f"a sample of {len(which):,} levels"
    values, fresh = model.named(theta), rng.standard_normal((_FRESH, len(which)))
    root = term.factor(values)
    # In units of their own sds, each column's effects are standard Normal under the model.
    units = root / np.linalg.norm(root, axis=-1, keepdims=True)
    effects = values[term.latent.name][:, which] @ units[:, :_MOST_COLUMNS].mT
    shapes = {"group_spread": _spread}
    shapes |= {"group_skew": _skew, "group_tails": _kurtosis} if count >= _FEWEST_LEVELS else {}
    expected = {name: compute(fresh) for name, compute in shapes.items()}
    for j, column in enumerate(term.columns[:_MOST_COLUMNS]):
        noun = "intercepts" if column == "Intercept" else f"slopes of {column}"
        noun = noun if j < term.mean_width else f"effects on {column}"
        words = {"g": factor, "effects": f"{noun} by {factor}"}
        for name, compute in shapes.items():
            observed, subject = compute(effects[..., j]), f"{column} | {factor}"
            yield _Discrepancy(name, subject, words, observed, expected[name], source)
    codes, means = term.codes(model.rows.encoded[term.name]), {}
    for name in numeric_inputs(model) if count >= _FEWEST_LEVELS else ():
        values_of = model.rows.columns[name]
        mean = (np.bincount(codes, values_of) / np.bincount(codes))[which]
        if within_levels(values_of, codes).any() and np.ptp(mean) > 1e-9 * np.ptp(values_of):
            means[name] = mean
    if means and term.columns[0] == "Intercept":
        pattern = standardised(np.array(list(means.values()))).T / len(which)
        ours, theirs = (np.abs(standardised(z) @ pattern) for z in (effects[..., 0], fresh))
        words = {"g": factor, "x": list(means)[ours.mean(axis=0).argmax()]}
        yield _Discrepancy("group_confounding", factor, words, ours.max(1), theirs.max(1), source)


def _spread(effects: Array) -> Array:
    return np.sqrt(np.mean(effects * effects, axis=1))


def _skew(effects: Array) -> Array:
    z = standardised(effects)
    return np.mean(z * z * z, axis=1)


def _kurtosis(effects: Array) -> Array:
    return np.mean(np.square(np.square(standardised(effects))), axis=1)


def _whole_groups(codes: Array, rng: np.random.Generator) -> Array:
    """Some rows of some levels, level by level. A plain sample would leave few rows together."""
    crowded = np.flatnonzero(np.bincount(codes) > 1)
    chosen = rng.choice(crowded, min(len(crowded), _MOST_LEVELS_WITHIN), replace=False)
    which = rng.permutation(np.flatnonzero(np.isin(codes, chosen)))
    which = which[np.argsort(codes[which], kind="stable")]
    place = np.arange(len(which)) - np.searchsorted(codes[which], codes[which])
    return which if len(which) <= _MOST_ROWS else which[place < _MOST_ROWS // len(chosen)]


def _within(
    model: Model, term: Group, theta: Array, rng: np.random.Generator
) -> Iterator[_Discrepancy]:
    rows = model.rows.take(_whole_groups(term.codes(model.rows.encoded[term.name]), rng))
    _, starts, codes, sizes = np.unique(term.codes(rows.encoded[term.name]), True, True, True)
    is_unordered = model.family.categories and not model.family.ordered
    if len(sizes) < 2 or rows.weights is not None or is_unordered:
        return
    source = "the data" if len(rows) == model.row_count else f"a sample of {len(rows):,} rows"
    predictive, factor = model.predict(model.named(theta), rows), term.factor_name
    moments = predictive.moments()
    observed = predictive.completed(rows.response, rows.censoring, rng)
    both = [ReplicatedData(y, *moments).residuals for y in (observed, predictive.simulate(rng))]

    def explained(values: Array, pattern: Array) -> Array:
        """The share of their squares that a multiple of `pattern` in each level explains."""
        sums, squares = np.add.reduceat(values * pattern, starts, 1), np.bincount(codes, pattern**2)
        return (sums * sums) @ (1 / np.where(squares > 0, squares, np.inf)) / np.sum(values**2, 1)

    if not model.family.binary:
        ours, theirs = (explained(standardised(np.abs(r)), np.ones(len(rows))) for r in both)
        yield _Discrepancy("group_noise", factor, {"g": factor}, ours, theirs, source)
    common = (name for name in numeric_inputs(model) if name not in term.inputs)
    centred = {name: within_levels(rows.columns[name], codes) for name in common}
    if centred := {name: x for name, x in centred.items() if x.any()}:
        ours, theirs = (np.array([explained(r, x) for x in centred.values()]) for r in both)
        words = {"g": factor, "x": list(centred)[ours.mean(axis=1).argmax()]}
        yield _Discrepancy("group_slopes", factor, words, ours.max(0), theirs.max(0), source)
