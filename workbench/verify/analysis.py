"""Find the reference, run each method, and judge every answer."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench import progress
from workbench.checks import density as density_checks
from workbench.checks.effect_errors import column_effects
from workbench.checks.standard import Standard
from workbench.data.dataset import Dataset
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Posterior
from workbench.fits.fit import Fit, Reference
from workbench.fits.summary import summarise, summarise_groups
from workbench.forking import in_a_fork
from workbench.model.model import Model
from workbench.quiet import quiet
from workbench.reference.find import find_reference
from workbench.spec.methods import Options
from workbench.spec.schema import Spec
from workbench.verdicts import BEST_TO_WORST, Check
from workbench.verify import exact
from workbench.verify.judges import Grounds
from workbench.verify.methods import METHODS, problem_for, require_suitable
from workbench.verify.sampled_reference import find_sampled_reference

if TYPE_CHECKING:
    from workbench.inference.confirmation import Probe

_FOR_THE_CHECKS = ("arviz_stats.base", "workbench.inference.pymc_engine.plain")
_APPROXIMATIONS = ("laplace", "advi", "fullrank_advi")
_POINT_METHODS = ("map", "mle", "erm")


@dataclass(frozen=True)
class Analysis:
    spec: Spec
    model: Model
    reference: Reference
    fits: dict[str, Fit]  # `exact` first where there is one, then in the order asked for
    dataset: Dataset | None = None  # the raw rows, for studies that encode them afresh
    scheduler: str | None = None  # a Dask cluster for refits

    @property
    def seed(self) -> int:
        return self.spec.seed

    @property
    def interval(self) -> float:
        return self.spec.interval

    @property
    def best(self) -> Fit | None:
        return best_fit(self.fits)


def best_fit(fits: Mapping[str, Fit]) -> Fit | None:
    """A posterior before a point, unless it failed; then by verdict, then by method."""
    order = ["exact", "nuts", *METHODS]

    def rank(fit: Fit) -> tuple[bool, bool, bool, int, int]:
        is_point = not isinstance(fit.estimate, Posterior)
        soundness = BEST_TO_WORST.index(fit.verdict)
        # An approximation has no checks of its own that would have drawn a sampler's warning.
        is_blind = fit.verdict == "unchecked" and fit.method in _APPROXIMATIONS
        return fit.verdict == "fail", is_point, is_blind, soundness, order.index(fit.method)

    usable = (fit for fit in fits.values() if fit.estimate is not None and fit.method != "erm")
    return min(usable, key=rank, default=None)


def analyse(
    spec: Spec,
    model: Model,
    *,
    methods: Mapping[str, Options] | None = None,
    seed: int | None = None,
    confirm: bool = True,
    meanwhile: Sequence[str] | None = None,
) -> Analysis:
    """Fit by the spec's methods and seed, unless others are given.

    `confirm=False` skips the comparison with the plain PyMC model. It is for refits of a structure
    that has just been confirmed on other rows.

    With `meanwhile`, the engine runs in a forked process. This one finds the reference, and imports
    what the checks need and those modules. Only the command does so, as its process is its own.
    """
    asked = dict(spec.methods if methods is None else methods)
    require_suitable(model, asked, spec.place)
    with quiet():
        run = _Runner(
            model, spec.interval, spec.seed if seed is None else seed, spec.engine, confirm
        )
        fits = run.all(asked, meanwhile)
    return Analysis(spec, model, run.grounds.reference, fits)


class _Runner:
    def __init__(
        self, model: Model, interval: float, seed: int, engine: str, confirm: bool
    ) -> None:
        self.model, self.interval, self.seed, self.confirm = model, interval, seed, confirm
        self.problem = problem_for(model, engine)
        self.identity: tuple[Check, ...] = ()
        self.probe: Probe | None = None
        self._verdicts: list[tuple[Fit, Grounds, Fit]] = []

    def _find_exact(self) -> Grounds:
        model, start, standard = self.model, time.perf_counter(), None
        with progress.task("Finding the exact answer"):
            reference = find_reference(model)
        if reference.posterior is not None:
            marginals = reference.posterior.marginals(model)
            self.exact_effects = summarise_groups(model, reference.posterior, self.interval)
            effects = column_effects(model, reference.posterior, self.exact_effects)
            standard = Standard(
                "the exact answer", marginals, error=reference.error, effects=effects
            )
        self.reference_seconds = time.perf_counter() - start
        return Grounds(model, reference, standard, self.interval)

    def all(self, asked: dict[str, Options], meanwhile: Sequence[str] | None) -> dict[str, Fit]:
        wanted = [name for name in METHODS if name in asked]
        by_engine = {name: asked[name] for name in wanted if METHODS[name].needs_density}
        work = partial(self._by_engine, by_engine)
        is_forked = meanwhile is not None and by_engine and self.model.has_all_rows
        if is_forked:
            _import_for_both_processes()
        with in_a_fork(work) if is_forked else nullcontext(cache(work)) as finished:
            self.grounds = self._find_exact()
            own = {n: self._answer(n, asked[n]) for n in wanted if n not in by_engine}

            def answered() -> dict[str, Fit]:
                for module in (*_FOR_THE_CHECKS, *(meanwhile or ())) if is_forked else ():
                    import_module(module)
                found, self.probe = finished()
                return {name: (own | found)[name] for name in wanted}

            has_exact, why_inexact = bool(self.grounds.standard), self.grounds.reference.description
            if has_exact or all(name in _POINT_METHODS for name in wanted):
                answers = answered()
            else:
                answers, self.grounds = find_sampled_reference(
                    own, answered, asked, self.grounds, self._answer, self._against
                )
        fits = {name: self._judged(answer) for name, answer in answers.items()}
        if has_exact:
            fits["exact"] = self._exact_fit()
        elif "exact" in asked:
            error = f"There is no exact answer. {why_inexact} Use `nuts`."
            fits["exact"] = Fit("exact", None, error=error)
        added = (name for name in answers if name not in asked)
        return {name: fits[name] for name in ("exact", *added, *asked) if name in fits}

    def _by_engine(self, asked: dict[str, Options]) -> tuple[dict[str, Fit], "Probe | None"]:
        answers = {name: self._answer(name, options) for name, options in asked.items()}
        if self.confirm and any(
            not fit.error and fit.engine != "numpy" for fit in answers.values()
        ):
            # If it breaks down it is taken again, and reported, as each fit is judged.
            with suppress(NoAnswerError, ArithmeticError, np.linalg.LinAlgError):
                return answers, self._take_probe()
        return answers, None

    def _take_probe(self) -> "Probe":
        from workbench.inference.confirmation import probe

        return probe(self.problem())

    def _exact_fit(self) -> Fit:
        start, reference = time.perf_counter(), self.grounds.reference
        assert reference.posterior is not None
        identity = self.identity or exact.identity_with_rows(self.model, reference)
        return Fit(
            "exact",
            reference.posterior,
            summarise(self.model, reference.posterior, self.grounds.interval),
            engine="numpy",
            checks=identity + exact.numerical_checks(reference),
            group_effects=self.exact_effects,
            seconds=self.reference_seconds + time.perf_counter() - start,
        )

    def _answer(self, name: str, options: Options, **keywords: Any) -> Fit:
        """With only the method's own checks."""
        empty = Fit(name, None, options=options.model_dump(exclude_none=True))

        def run() -> Fit:
            answer = METHODS[name].run(self.model, self.problem, options, self.seed, **keywords)
            parameters = summarise(self.model, answer.estimate, self.interval)
            effects = summarise_groups(self.model, answer.estimate, self.interval)
            return replace(empty, parameters=parameters, group_effects=effects, **vars(answer))

        return _attempt(f"Fitting by {name}", empty, run)

    def _against(self, answer: Fit, grounds: Grounds) -> Fit:
        """One answer is judged early, to see if it contradicts the reference. That is kept."""
        for earlier, its_grounds, fit in self._verdicts:
            if earlier is answer and its_grounds is grounds:
                return fit
        self._verdicts.append((answer, grounds, METHODS[answer.method].judge(answer, grounds)))
        return self._verdicts[-1][2]

    def _judged(self, answer: Fit) -> Fit:
        grounds = self.grounds
        if grounds.standard and grounds.standard.method == answer.method:
            grounds = replace(grounds, standard=None)

        def judge() -> Fit:
            fit = self._against(answer, grounds)
            is_compiled = self.confirm and fit.engine != "numpy"
            return replace(fit, checks=fit.checks + self._confirmation) if is_compiled else fit

        return answer if answer.error else _attempt(f"Checking {answer.method}", answer, judge)

    @cached_property
    def _confirmation(self) -> tuple[Check, ...]:
        from workbench.inference.confirmation import confirm

        probe = self.probe or self._take_probe()
        found = confirm(self.model, probe)
        self.identity = exact.identity_with_pymc(self.grounds.reference, found)
        checks = density_checks.fitted_density(
            found.density_error, found.gradient_error, found.rounding
        )
        if probe.engine == "pymc" and not self.identity:
            # With no kernel and no exact answer, nothing else has yet been held against PyMC.
            return (*checks, exact.agreement_with_pymc(self.model, found))
        return checks + self.identity


def _import_for_both_processes() -> None:
    """ArviZ looks for NumPyro, which the command never uses, and is slow to record its absence."""
    absent = {name: ModuleType(name) for name in ("jax", "numpyro") if name not in sys.modules}
    sys.modules.update(absent)
    try:
        import_module("arviz_base")
    finally:
        for name in absent:
            del sys.modules[name]
    import_module("scipy.optimize")


def _attempt(task: str, so_far: Fit, step: Callable[[], Fit]) -> Fit:
    """One timed step in the making of a fit. If it breaks down, the fit has no answer."""
    start = time.perf_counter()
    try:
        with progress.task(task):
            fit = step()
    except NoAnswerError as error:
        fit = Fit(so_far.method, None, options=so_far.options, error=str(error))
    except (ArithmeticError, np.linalg.LinAlgError) as error:
        message = f"The arithmetic broke down ({error}). Check for extreme values and priors."
        fit = Fit(so_far.method, None, options=so_far.options, error=message)
    return replace(fit, seconds=so_far.seconds + time.perf_counter() - start)
