"""Find the reference, run each method, and judge every answer."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workbench import progress
from workbench.checks import density as density_checks
from workbench.checks.standard import Standard
from workbench.data.dataset import Dataset
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Draws, Posterior
from workbench.fits.fit import Fit, Reference
from workbench.fits.summary import summarise
from workbench.model.model import Model
from workbench.quiet import quiet
from workbench.reference.find import find_reference
from workbench.spec.methods import GibbsOptions, Options
from workbench.spec.schema import Spec
from workbench.verdicts import BEST_TO_WORST, Check
from workbench.verify import exact
from workbench.verify.judges import Grounds
from workbench.verify.methods import METHODS, problem_for, require_suitable

_POINT_METHODS = ("map", "mle", "erm")
_SAMPLER_TITLES = {"gibbs": "the Gibbs reference", "nuts": "the NUTS fit"}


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

    def rank(fit: Fit) -> tuple[bool, bool, int, int]:
        is_point = not isinstance(fit.estimate, Posterior)
        soundness = BEST_TO_WORST.index(fit.verdict)
        return fit.verdict == "fail", is_point, soundness, order.index(fit.method)

    usable = (fit for fit in fits.values() if fit.estimate is not None and fit.method != "erm")
    return min(usable, key=rank, default=None)


def analyse(
    spec: Spec,
    model: Model,
    *,
    methods: Mapping[str, Options] | None = None,
    seed: int | None = None,
    confirm: bool = True,
) -> Analysis:
    """Fit by the spec's methods and seed, unless others are given.

    `confirm=False` skips the comparison with the plain PyMC model. It is for refits of a structure
    that has just been confirmed on other rows.
    """
    asked = dict(spec.methods if methods is None else methods)
    require_suitable(model, asked, spec.place)
    with quiet():
        run = _Runner(
            model, spec.interval, spec.seed if seed is None else seed, spec.engine, confirm
        )
        fits = run.all(asked)
    return Analysis(spec, model, run.reference, fits)


class _Runner:
    def __init__(
        self, model: Model, interval: float, seed: int, engine: str, confirm: bool
    ) -> None:
        self.model, self.interval, self.seed, self.confirm = model, interval, seed, confirm
        self.standard: Standard | None = None
        self.problem = problem_for(model, engine)
        self.identity: tuple[Check, ...] = ()
        start = time.perf_counter()
        with progress.task("Finding the exact answer"):
            self.reference = find_reference(model)
        self.reference_seconds = time.perf_counter() - start
        if self.reference.posterior is not None:
            marginals = self.reference.posterior.marginals(model)
            self.standard = Standard("the exact answer", marginals, error=self.reference.error)

    def all(self, asked: dict[str, Options]) -> dict[str, Fit]:
        has_exact = self.standard is not None
        if not has_exact and self._needs_gibbs(asked):
            asked = {"gibbs": GibbsOptions()} | asked
        fits = {name: self._fit(name, asked[name]) for name in METHODS if name in asked}
        if has_exact:
            fits["exact"] = self._exact_fit()
        elif "exact" in asked:
            error = f"There is no exact answer. {self.reference.description} Use `nuts`."
            fits["exact"] = Fit("exact", None, error=error)
        return {name: fits[name] for name in ("exact", *asked) if name in fits}

    def _needs_gibbs(self, asked: Mapping[str, Options]) -> bool:
        needs_standard = any(name not in (*_POINT_METHODS, "exact") for name in asked)
        return needs_standard and METHODS["gibbs"].refuse(self.model, GibbsOptions()) is None

    def _exact_fit(self) -> Fit:
        start, reference = time.perf_counter(), self.reference
        assert reference.posterior is not None
        identity = self.identity or exact.identity_with_rows(self.model, reference)
        return Fit(
            "exact",
            reference.posterior,
            summarise(self.model, reference.posterior, self.interval),
            engine="numpy",
            checks=identity + exact.numerical_checks(reference),
            seconds=self.reference_seconds + time.perf_counter() - start,
        )

    def _fit(self, name: str, options: Options) -> Fit:
        method, start = METHODS[name], time.perf_counter()
        settings = options.model_dump(exclude_none=True)
        try:
            with progress.task(f"Fitting by {name}"):
                answer = method.run(self.model, self.problem, options, self.seed)
                fit = Fit(
                    name,
                    parameters=summarise(self.model, answer.estimate, self.interval),
                    options=settings,
                    **vars(answer),
                )
                grounds = Grounds(self.model, self.reference, self.standard, self.interval)
                fit = method.judge(fit, grounds)
                if self.confirm and fit.engine != "numpy":
                    fit = replace(fit, checks=fit.checks + self._confirmation)
        except NoAnswerError as error:
            fit = Fit(name, None, options=settings, error=str(error))
        except (ArithmeticError, np.linalg.LinAlgError) as error:
            message = f"The arithmetic broke down ({error}). Check for extreme values and priors."
            fit = Fit(name, None, options=settings, error=message)
        if self.standard is None and isinstance(fit.estimate, Draws) and fit.verdict == "pass":
            self._adopt(fit)
        return replace(fit, seconds=time.perf_counter() - start)

    def _adopt(self, fit: Fit) -> None:
        """A sampler that passed its diagnostics becomes the standard for the fits after it."""
        assert isinstance(fit.estimate, Draws)
        sizes = {name: min(p["ess_bulk"], p["ess_tail"]) for name, p in fit.parameters.items()}
        self.standard = Standard(
            _SAMPLER_TITLES[fit.method], fit.estimate.marginals(self.model), sizes
        )
        if fit.method == "gibbs":
            self.reference = Reference("gibbs", fit.notes[0], fit.estimate)

    @cached_property
    def _confirmation(self) -> tuple[Check, ...]:
        from workbench.inference.confirmation import confirm

        found = confirm(self.problem())
        self.identity = exact.identity_with_pymc(self.reference, found)
        checks = density_checks.fitted_density(
            found.density_error, found.gradient_error, found.rounding
        )
        if self.problem().engine == "pymc" and not self.identity:
            # With no kernel and no exact answer, nothing else has yet been held against PyMC.
            return (*checks, exact.agreement_with_pymc(self.model, found))
        return checks + self.identity
