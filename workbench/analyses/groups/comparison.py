"""Compare the groups on each parameter, and check every comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.analyses.groups import best, contrasts, pairs
from workbench.analyses.groups.contrasts import Entry
from workbench.analyses.groups.curves import Curves, precision_for
from workbench.analyses.groups.draws import GroupDraws
from workbench.analyses.groups.group import FEW, Group
from workbench.analyses.groups.quantiles import bounds_of
from workbench.analyses.questions import simulation
from workbench.analyses.questions.answers import exact_error
from workbench.arrays import Array
from workbench.fits.marginals import Sampled
from workbench.model.model import Model
from workbench.verdicts import Check, Verdict, grade, worst

_ERROR_PASS, _ERROR_FAIL = 1e-3, 1e-2
_CLAIMS = 7  # that the simulation tests, for each group and parameter
_MOST_COMPARED = 50_000  # groups × parameters
_PLOTTED = 120


def compared_names(model: Model, groups: int) -> tuple[str, ...]:
    """The leading parameters: all among few groups, and otherwise only coefficients."""
    if groups > FEW or model.family.multivariate:
        return model.names[: min(model.coefficient_count, max(_MOST_COMPARED // groups, 2))]
    return model.reported_names


@dataclass(frozen=True)
class Ranking:
    """For one parameter: each group's probability of having the highest value, and its error."""

    by_level: dict[str, tuple[float, float]]
    exact: bool
    verdict: Verdict


class Comparison:
    """Of the groups that have a posterior, of which there must be at least two."""

    def __init__(
        self,
        groups: Sequence[Group],
        model: Model,
        names: Sequence[str],
        interval: float,
        seed: int,
    ) -> None:
        self.groups, self.model, self.interval = groups, model, interval
        self.draws = GroupDraws.of(groups, model, len(names), seed)
        self._exact = [i for i, group in enumerate(groups) if group.marginals]
        self._fit_errors = np.array([exact_error(groups[i].fit) for i in self._exact])
        self._precision = precision_for(len(groups) * len(names))
        self._limit = simulation.surprise_limit(_CLAIMS * len(groups) * len(names))
        self._curves: dict[str, Curves] = {}
        self._errors: list[float] = []
        self._surprises: list[float] = []
        self._sizes: list[float] = []

    def _curves_of(self, name: str) -> Curves:
        if name not in self._curves:
            marginals = [self.groups[i].marginals[name] for i in self._exact]
            self._curves[name] = Curves.of(marginals, bounds_of(self.model, name), self._precision)
        return self._curves[name]

    def _aligned(self, which: Sequence[int], name: str) -> list[Array]:
        return self.draws.aligned(which, self.model.reported_names.index(name))

    def _judge_exact(self, errors: Array, surprises: Array) -> list[Verdict]:
        errors = np.nan_to_num(errors, nan=np.inf)
        self._errors.append(float(errors.max()))
        self._surprises.append(float(surprises.max()))
        return [
            grade(error, warn_above=_ERROR_PASS, fail_above=_ERROR_FAIL) if agrees else "fail"
            for error, agrees in zip(errors.tolist(), surprises <= self._limit, strict=True)
        ]

    def _judge_sampled(self, size: float) -> Verdict:
        self._sizes.append(size)
        return simulation.enough_draws(size).verdict

    def against(self, base: int, name: str) -> list[Entry]:
        """Every other group's contrast with the one at `base`."""
        integrated = self._integrated(base, name) if base in self._exact else {}
        control, entries = self.groups[base], []
        for i, group in enumerate(self.groups):
            if i != base:
                numbers, verdict = integrated.get(i) or self._simulated(base, i, name)
                verdict = worst((verdict, control.verdict, group.verdict))
                about = {"a": control.level, "b": group.level, "parameter": name}
                entries.append(about | numbers | {"verdict": verdict})
        return entries

    def _integrated(self, base: int, name: str) -> dict[int, tuple[Entry, Verdict]]:
        if len(self._exact) < 2:
            return {}
        curves, at = self._curves_of(name), self._exact.index(base)
        rest = np.delete(np.arange(len(curves)), at)
        order = [base, *(self._exact[row] for row in rest)]
        columns, note = contrasts.integrate(
            curves.take(np.array([at])),
            curves.take(rest),
            [self.groups[i].marginals[name] for i in order],
            self.interval,
            contrasts.has_ratio_scale(self.model, name),
        )
        errors = np.maximum(columns["error"], contrasts.loss_gaps(columns))
        inherited = self._fit_errors[at] + self._fit_errors[rest]
        columns["error"] = errors + inherited
        draws = np.concatenate(self._aligned(order, name))
        slack = np.minimum(errors, _ERROR_FAIL) + inherited
        surprises = contrasts.surprises(columns, draws[0], draws[1:], self.interval, slack)
        found = zip(
            contrasts.entries_of(columns, note), self._judge_exact(errors, surprises), strict=True
        )
        return dict(zip(order[1:], found, strict=True))

    def _simulated(self, base: int, other: int, name: str) -> tuple[Entry, Verdict]:
        a, b = self._aligned([base, other], name)
        entry, size = contrasts.simulate(
            a,
            b,
            self.draws.independent([base, other]),
            self.interval,
            contrasts.has_ratio_scale(self.model, name),
            bounds_of(self.model, name)[0] >= 0,
        )
        return entry, self._judge_sampled(size)

    def ranking(self, name: str) -> Ranking:
        everyone = range(len(self.groups))
        draws, exact = self._aligned(everyone, name), len(self._exact) == len(self.groups)
        if exact:
            probabilities, errors = best.exact_best(self._curves_of(name))
            errors += abs(1 - probabilities.sum())
            values = np.concatenate(draws)
            tops = values == values.max(axis=0)
            shares = np.clip(probabilities, (tops & (tops.sum(0) == 1)).mean(1), tops.mean(1))
            slack = np.minimum(errors, _ERROR_FAIL) + 2 * self._fit_errors.max()
            surprises = simulation.surprise(shares, probabilities, values.shape[1], slack)
            verdict = worst(set(self._judge_exact(errors, surprises)))
            errors += self._fit_errors.max()
        else:
            independent = self.draws.independent(everyone)
            probabilities, errors = best.sampled_best(draws, independent)
            highest = simulation.Simulated(np.max(draws, axis=0), independent)
            verdict = self._judge_sampled(highest.effective_size())
        found = zip(probabilities.tolist(), errors.tolist(), strict=True)
        return Ranking(
            dict(zip((group.level for group in self.groups), found, strict=True)),
            exact,
            worst({verdict, *(group.verdict for group in self.groups)}),
        )

    def difference_density(self, base: int, name: str) -> tuple[Array, Array]:
        """For a plot of two groups."""
        a, b = self._aligned([base, 1 - base], name)
        low, high = np.quantile(b - a, [0.0005, 0.9995])
        edges = np.linspace(low, high, _PLOTTED)
        if len(self._exact) < 2:
            return edges, Sampled(b - a).pdf(edges)
        first, second = (self._curves_of(name).take(np.array([i])) for i in (base, 1 - base))
        masses = np.diff(pairs.distribution(first, second, pairs.DIFFERENCE, edges))
        return (edges[1:] + edges[:-1]) / 2, masses / np.diff(edges)

    def checks(self) -> tuple[Check, ...]:
        """Of all the comparisons made so far."""
        checks = []
        if self._errors:
            error = max(self._errors)
            verdict = grade(error, warn_above=_ERROR_PASS, fail_above=_ERROR_FAIL)
            message = "The comparisons were integrated in two ways, which agree."
            if verdict != "pass":
                message = (
                    f"Two ways of integrating a comparison differ by {error:.1g}, so trust only "
                    "its first digits. A less vague prior, or fewer groups in a run, will help."
                )
            checks.append(Check("integration", verdict, error, _ERROR_PASS, message))
            largest = max(self._surprises)
            checks.append(simulation.simulation_check("the comparisons", largest, self._limit))
        if self._sizes:
            checks.append(simulation.enough_draws(min(self._sizes)))
        return tuple(checks)
