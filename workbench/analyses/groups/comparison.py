"""Compare the groups on each parameter, and check every comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from workbench.analyses.groups import best, contrasts, pairs
from workbench.analyses.groups.contrasts import GroupContrast
from workbench.analyses.groups.group import FEW, FittedGroup
from workbench.analyses.groups.quantiles import bounds_of
from workbench.analyses.groups.splines import QuantileSplines, ScoreGrid, grid_for
from workbench.analyses.questions import simulation
from workbench.analyses.questions.answers import exact_error
from workbench.arrays import Array, random_stream
from workbench.fits.estimates import Draws
from workbench.fits.marginals import Sampled
from workbench.model.model import Model
from workbench.verdicts import Check, Verdict, grade, worst

_ERROR_PASS, _ERROR_FAIL = 1e-3, 1e-2
_CLAIMS = 7  # that the simulation tests, for each group and parameter
_MOST_COMPARED = 50_000  # groups × parameters
_MOST_CELLS = 2_000_000  # groups × draws × parameters
_MOST_DRAWS = 40_000
_LEAST_TO_CHECK, _LEAST_TO_ESTIMATE = 200, 4000
_PLOTTED_RANGE = np.array([0.0005, 0.9995])


@dataclass(frozen=True)
class Ranking:
    """For one parameter: each group's probability of having the highest value, and its error."""

    by_level: dict[str, tuple[float, float]]
    exact: bool
    verdict: Verdict
    losses: dict[str, tuple[float, float]]  # the expected shortfall from the highest, and its error


@dataclass(frozen=True)
class GroupComparison:
    names: tuple[str, ...]  # of the parameters that are compared
    featured: str  # the first slope, if there is one
    contrasts: dict[str, dict[str, GroupContrast]] = field(
        default_factory=dict
    )  # by name, then level
    rankings: dict[str, Ranking] = field(default_factory=dict)
    # For two groups, (x, density) of the featured parameter: in each, then of their difference.
    densities: tuple[tuple[Array, Array], ...] = ()
    checks: tuple[Check, ...] = ()


def compare_groups(
    groups: Sequence[FittedGroup], model: Model, control: str | None, interval: float, seed: int
) -> GroupComparison:
    """Groups with no posterior are left out."""
    total, coefficients = len(groups), model.names_of("coefficient")
    featured = coefficients[model.encoding.has_intercept and len(model.encoding.columns) > 1]
    names = model.reported_names
    if total > FEW or model.family.multivariate:
        names = coefficients[: max(_MOST_COMPARED // total, 2)]
    groups = [group for group in groups if group.has_posterior]
    if len(groups) < 2:
        return GroupComparison(names, featured)
    base = next((i for i, group in enumerate(groups) if group.level == control), None)
    count, draws = len(groups) * len(names), _draw(groups, model, names, seed)
    grader = _Grader(simulation.surprise_limit(_CLAIMS * count))
    against, rankings = {}, {}
    densities: tuple[tuple[Array, Array], ...] = ()
    for j, name in enumerate(names):
        parameter = _ParameterByGroup(name, model, groups, draws, j, grid_for(count), grader)
        if base is not None:
            against[name] = parameter.against(base, interval)
            if total == 2 and name == featured:
                densities = parameter.densities(base)
        if total > 2:
            rankings[name] = parameter.ranking()
    return GroupComparison(names, featured, against, rankings, densities, grader.checks())


def _draw(
    groups: Sequence[FittedGroup], model: Model, names: Sequence[str], seed: int
) -> list[Array]:
    """Each group's (chain, draw, name): to check exact comparisons, and to make the others."""
    least = _LEAST_TO_CHECK if all(group.marginals for group in groups) else _LEAST_TO_ESTIMATE
    count = max(min(_MOST_CELLS // (len(groups) * len(model.names)), _MOST_DRAWS), least)
    rng = random_stream(seed, "comparing groups")
    columns = [model.reported_names.index(name) for name in names]
    return [simulation.draw_chains(model, g.posterior, count, rng)[..., columns] for g in groups]


@dataclass
class _Grader:
    """Gives each comparison its verdict, and keeps the worst figures for the run's checks."""

    z_limit: float
    errors: list[float] = field(default_factory=list)
    z_scores: list[float] = field(default_factory=list)
    effective_sizes: list[float] = field(default_factory=list)

    def exact(self, errors: Array, z_scores: Array) -> list[Verdict]:
        errors = np.nan_to_num(errors, nan=np.inf)
        self.errors.append(float(errors.max()))
        self.z_scores.append(float(z_scores.max()))
        return [
            grade(error, warn_above=_ERROR_PASS, fail_above=_ERROR_FAIL) if agrees else "fail"
            for error, agrees in zip(errors.tolist(), z_scores <= self.z_limit, strict=True)
        ]

    def sampled(self, effective_size: float) -> Verdict:
        self.effective_sizes.append(effective_size)
        return simulation.enough_draws(effective_size).verdict

    def checks(self) -> tuple[Check, ...]:
        checks = []
        if self.errors:
            error, z = max(self.errors), max(self.z_scores)
            verdict = grade(error, warn_above=_ERROR_PASS, fail_above=_ERROR_FAIL)
            message = "The comparisons were integrated in two ways, which agree."
            if verdict != "pass":
                message = (
                    f"Two ways of integrating a comparison differ by {error:.1g}, so trust only "
                    "its first digits. A less vague prior, or fewer groups in a run, will help."
                )
            checks.append(Check("integration", verdict, error, _ERROR_PASS, message))
            checks.append(simulation.simulation_check("the comparisons", z, self.z_limit))
        if self.effective_sizes:
            checks.append(simulation.enough_draws(min(self.effective_sizes)))
        return tuple(checks)


@dataclass(frozen=True)
class _ParameterByGroup:
    """One parameter's posterior in each of several groups, which go by their positions."""

    name: str
    model: Model
    groups: Sequence[FittedGroup]
    draws: list[Array]  # as from `_draw`
    column: int  # of the draws
    grid: ScoreGrid
    grader: _Grader

    @cached_property
    def exact(self) -> list[int]:
        return [i for i, group in enumerate(self.groups) if group.marginals]

    @cached_property
    def splines(self) -> QuantileSplines:
        """Of the exact groups, as is `fit_errors`."""
        marginals = [self.groups[i].marginals[self.name] for i in self.exact]
        return QuantileSplines.of(marginals, bounds_of(self.model, self.name), self.grid)

    @cached_property
    def fit_errors(self) -> Array:
        return np.array([exact_error(self.groups[i].fit) for i in self.exact])

    @cached_property
    def has_ratio_scale(self) -> bool:
        is_coefficient = self.name in self.model.names_of("coefficient")
        return not is_coefficient or self.model.mean.link.has_units

    def aligned(self, which: Sequence[int]) -> tuple[list[Array], bool]:
        """These groups' draws cut to one shape, chains in order; and if all are independent."""
        sampled = {i for i in which if isinstance(self.groups[i].fit.estimate, Draws)}
        chains = min((len(self.draws[i]) for i in sampled), default=1)
        length = min(self.draws[i].shape[1] // (1 if i in sampled else chains) for i in which)
        return [
            self.draws[i][:chains, :length, self.column]
            if i in sampled
            else self.draws[i][0, : chains * length, self.column].reshape(chains, length)
            for i in which
        ], not sampled

    def against(self, base: int, interval: float) -> dict[str, GroupContrast]:
        """Every other group's contrast with the one at `base`, by level."""
        integrated = self._integrated(base, interval) if base in self.exact else {}
        return {
            group.level: integrated.get(i) or self._simulated(base, i, interval)
            for i, group in enumerate(self.groups)
            if i != base
        }

    def _integrated(self, base: int, interval: float) -> dict[int, GroupContrast]:
        if not (others := [i for i in self.exact if i != base]):
            return {}
        is_base = np.equal(self.exact, base)
        a, b = self.splines.take(is_base), self.splines.take(~is_base)
        marginals = [self.groups[i].marginals[self.name] for i in (base, *others)]
        found = contrasts.integrate(a, b, marginals, interval, self.has_ratio_scale)
        inherited = self.fit_errors[is_base] + self.fit_errors[~is_base]
        draws = np.concatenate(self.aligned([base, *others])[0])
        slack = np.minimum(found.error, _ERROR_FAIL) + inherited
        own = self.grader.exact(found.error, found.z_scores(draws, interval, slack))
        verdicts = [self._with_fits(v, base, i) for v, i in zip(own, others, strict=True)]
        return dict(zip(others, found.each(inherited, verdicts), strict=True))

    def _simulated(self, base: int, other: int, interval: float) -> GroupContrast:
        (a, b), independent = self.aligned([base, other])
        never_negative = bounds_of(self.model, self.name)[0] >= 0
        contrast, size = contrasts.simulate(
            a, b, independent, interval, self.has_ratio_scale, never_negative
        )
        return replace(contrast, verdict=self._with_fits(self.grader.sampled(size), base, other))

    def _with_fits(self, verdict: Verdict, a: int, b: int) -> Verdict:
        return worst({verdict, self.groups[a].verdict, self.groups[b].verdict})

    def ranking(self) -> Ranking:
        draws, independent = self.aligned(range(len(self.groups)))
        if exact := len(self.exact) == len(self.groups):
            probabilities, errors = best.exact_best(self.splines)
            errors += abs(1 - probabilities.sum())
            values = np.concatenate(draws)
            tops = values == values.max(axis=0)
            shares = np.clip(probabilities, (tops & (tops.sum(0) == 1)).mean(1), tops.mean(1))
            slack = np.minimum(errors, _ERROR_FAIL) + 2 * self.fit_errors.max()
            z_scores = simulation.surprise(shares, probabilities, values.shape[1], slack)
            verdicts = set(self.grader.exact(errors, z_scores))
            errors += self.fit_errors.max()
        else:
            probabilities, errors = best.sampled_best(draws, independent)
            highest = simulation.Simulated(np.max(draws, axis=0), independent)
            verdicts = {self.grader.sampled(highest.effective_size())}
        found = zip(probabilities.tolist(), errors.tolist(), strict=True)
        by_level = dict(zip((group.level for group in self.groups), found, strict=True))
        verdict = worst(verdicts | {g.verdict for g in self.groups})
        return Ranking(by_level, exact, verdict, self._losses(draws, independent))

    def _losses(self, draws: list[Array], independent: bool) -> dict[str, tuple[float, float]]:
        """Empty where some group's posterior has no finite sd, so that draws cannot give them."""
        if not all(np.isfinite(g.fit.parameters[self.name]["sd"]) for g in self.groups):
            return {}
        highest = np.max(draws, axis=0)
        return {
            group.level: simulation.Simulated(own, independent).mean(highest - own)
            for group, own in zip(self.groups, draws, strict=True)
        }

    def densities(self, base: int) -> tuple[tuple[Array, Array], ...]:
        each = []
        for group in self.groups:
            marginal = group.posterior.marginals(self.model)[self.name]
            low, high = marginal.quantile(_PLOTTED_RANGE)
            x = np.linspace(low, high, 200)
            each.append((x, marginal.pdf(x)))
        (a, b), _ = self.aligned([base, 1 - base])
        low, high = np.quantile(b - a, _PLOTTED_RANGE)
        edges = np.linspace(low, high, 120)
        if len(self.exact) < 2:
            return (*each, (edges, Sampled(b - a).pdf(edges)))
        first, second = (self.splines.take(np.array([i])) for i in (base, 1 - base))
        masses = np.diff(pairs.distribution(first, second, pairs.DIFFERENCE, edges))
        return (*each, ((edges[1:] + edges[:-1]) / 2, masses / np.diff(edges)))
