"""Fit every group: together where there is a closed form, else one at a time."""

import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from workbench import progress
from workbench.analyses import default_priors, model_fit
from workbench.analyses.groups.conjugate import fit_together
from workbench.analyses.groups.group import FEW, FittedGroup
from workbench.analyses.groups.split import Split
from workbench.analyses.questions import most_trusted
from workbench.arrays import random_stream
from workbench.cluster import map_tasks
from workbench.errors import WorkbenchError
from workbench.fits.estimates import Draws, Lattice, Posterior
from workbench.fits.fit import Fit
from workbench.model.identifiability import require_posterior
from workbench.model.model import Model
from workbench.quiet import quiet
from workbench.spec.methods import Options, parse_methods
from workbench.spec.schema import Spec
from workbench.verdicts import Check
from workbench.verify.analysis import Analysis, analyse

_LONG_WAIT = 60.0  # seconds
_TIMED_GROUPS, _TIMED_SECONDS = 3, 10.0  # either is enough to forecast from
_KEPT_DRAWS = 4000
_MOST_GUARDED = 12  # of many groups
_CONFIRMATIONS = ("density", "gradient", "same_model")


@dataclass(frozen=True)
class _Plan:
    """What a worker needs besides a group's rows."""

    spec: Spec
    few: bool
    trimmed: bool
    guarded: set[str]  # the levels for which the default priors' effect is measured
    confirm: bool = True
    faults: tuple[Check, ...] = ()  # that confirming the density found, which every group shares


def trims_methods(spec: Spec, groups: int) -> bool:
    """Whether the default methods give way to one fit for each group."""
    return groups > FEW and "methods" not in spec.model_fields_set


def group_seed(seed: int, level: str) -> int:
    """It follows the group's name, so that neither order nor other groups change its draws."""
    return int(random_stream(seed, f"group {level!a}").integers(2**63))


def fit_each(spec: Spec, split: Split, scheduler: str | None) -> list[FittedGroup]:
    """One for each level, in order."""
    groups = {level: FittedGroup.refused(level, error) for level, error in split.refused.items()}
    total = len(split.levels)
    few, trimmed = total <= FEW, trims_methods(spec, total)
    guarded = range(len(split.usable))[:: 1 if few else len(split.usable) // _MOST_GUARDED + 1]
    if not few and (trimmed or list(spec.methods) == ["exact"]):
        groups |= fit_together(split, spec.interval)
        for i in guarded:
            if (group := groups.get(split.usable[i])) and group.best:
                found = default_priors.compute(analyse(spec, split.model_of(i), methods={}))
                groups[group.level] = replace(group, default_priors=found)
    waiting = [i for i, level in enumerate(split.usable) if level not in groups]
    tasks = ((split.usable[i], split.model_of(i)) for i in waiting)
    # The spec travels with every task, so it leaves any inline data behind.
    plan = _Plan(
        spec.model_copy(update={"data": None}), few, trimmed, {split.usable[i] for i in guarded}
    )
    with progress.task("Fitting the groups", total) as advance:
        for level, model in tasks:
            groups[level] = first = _fit_group(plan, (level, model))
            advance(len(groups))
            if first.best is not None:
                plan = _after(plan, first)
                break
        start, rest = time.perf_counter(), total - len(groups)
        fitted = map_tasks(partial(_fit_group, plan), tasks, scheduler if rest else None)
        warned = False
        for done, group in enumerate(fitted):
            groups[group.level] = group
            advance(len(groups))
            if done == 0:  # a cluster's first task also pays for starting up
                start = time.perf_counter()
                continue
            elapsed, left = time.perf_counter() - start, rest - done - 1
            if not warned and (done >= _TIMED_GROUPS or elapsed > _TIMED_SECONDS):
                warned = _warn_of_wait(left, left * elapsed / done)
    return [groups[level] for level in split.levels]


def _after(plan: _Plan, first: FittedGroup) -> _Plan:
    """Once one group has been held against the plain PyMC model, the rest need not be."""
    checks = [c for fit in first.fits.values() for c in fit.checks if c.name in _CONFIRMATIONS]
    faults = tuple(dict.fromkeys(check for check in checks if check.verdict != "pass"))
    return replace(plan, confirm=plan.confirm and not checks, faults=faults)


def _warn_of_wait(groups: int, seconds: float) -> bool:
    """A run's warnings are shown when it ends, which is too late for this one."""
    if seconds > _LONG_WAIT:
        print(
            f"Warning: the other {groups:,} groups will take about {seconds / 60:,.0f} min. A "
            "conjugate prior, fewer methods or a Dask cluster (--scheduler) would be quicker.",
            file=sys.stderr,
        )
    return seconds > _LONG_WAIT


def _fit_group(plan: _Plan, task: tuple[str, Model]) -> FittedGroup:
    level, model = task
    with quiet():
        try:
            require_posterior(model, plan.spec.place)
            analysis = _analyse(plan, model, group_seed(plan.spec.seed, level))
        except WorkbenchError as error:
            return FittedGroup.refused(level, str(error))
        except Exception as error:  # one odd group must not cost the others their results
            message = (
                f"The fit broke down ({type(error).__name__}: {error}). Check the group for "
                "extreme values, and for priors far from its data."
            )
            return FittedGroup.refused(level, message)
        fits = {
            name: fit if name == "exact" else replace(fit, checks=fit.checks + plan.faults)
            for name, fit in analysis.fits.items()
        }
        best = most_trusted(fits)
        exact = best.estimate if best and best.method == "exact" else None
        predictive = model_fit.compute(analysis) if plan.few and model.row_count > 1 else None
        return FittedGroup(
            level,
            replace(analysis.reference, posterior=None, log_density=None, as_priors=None),
            {name: replace(fit, estimate=None, traces={}) for name, fit in fits.items()},
            best if best is None or plan.few else _lightened(best),
            exact.marginals(model) if isinstance(exact, Posterior) else {},
            predictive.checks if predictive else (),
            default_priors.compute(analysis) if level in plan.guarded else None,
        )


def _analyse(plan: _Plan, model: Model, seed: int) -> Analysis:
    def by(methods: Mapping[str, Options] | None) -> Analysis:
        return analyse(plan.spec, model, methods=methods, seed=seed, confirm=plan.confirm)

    if not plan.trimmed:
        return by(None)
    analysis = by(parse_methods(["exact"]))
    return analysis if analysis.fits["exact"].verdict == "pass" else by(parse_methods(["nuts"]))


def _lightened(fit: Fit) -> Fit:
    """With only what comparisons and questions use."""
    estimate = fit.estimate
    if isinstance(estimate, Draws):
        estimate = Draws(estimate.theta)
    elif isinstance(estimate, Lattice):
        pool = estimate.pool[:_KEPT_DRAWS].copy()
        estimate = Lattice(estimate.tables, pool, np.full(len(pool), 1 / len(pool)), pool)
    return replace(fit, estimate=estimate, traces={})
