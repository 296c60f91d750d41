"""The table of methods."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from workbench.errors import WorkbenchError
from workbench.fits.fit import Answer
from workbench.formatting import counted
from workbench.model.hyperparameters import is_hierarchical
from workbench.model.model import Model
from workbench.spec.limits import MOST_DRAW_VALUES
from workbench.verify import judges
from workbench.verify.judges import Judge

if TYPE_CHECKING:
    from workbench.inference.problem import Problem

_MOST_GRID_PARAMETERS = 3
_MOST_GRID_NODES = 5_000_000
_LEAST_GRID_POINTS = 41  # on each axis, to resolve a posterior
_SECONDS_A_NODE = 1e-5


def _refuse_many_draws(model: Model, options: Any) -> str | None:
    steps, chains = options.draws + getattr(options, "tune", 0), getattr(options, "chains", 1)
    count = model.common_count if model.is_thinned else len(model.names)
    values = chains * steps * count
    if values <= MOST_DRAW_VALUES:
        return None
    return (
        f"{counted(chains, 'chain')} of {steps:,} draws of {count} parameters make "
        f"{values:,} values, and the limit is {MOST_DRAW_VALUES:,}. Lower `draws`."
    )


def _refuse_large_grid(model: Model, options: Any) -> str | None:
    count = len(model.names)
    if count > _MOST_GRID_PARAMETERS:
        from decimal import Decimal

        nodes = Decimal(_LEAST_GRID_POINTS) ** count
        return (
            f"a grid takes at most {_MOST_GRID_PARAMETERS} parameters, and this model has {count}. "
            f"Its cost is exponential: {_LEAST_GRID_POINTS} points on each axis would make "
            f"{nodes:.1e} points, at least {nodes * Decimal(_SECONDS_A_NODE):.1e} seconds of "
            "work. Use `nuts` or `laplace`."
        )
    if options.points and options.points**count > _MOST_GRID_NODES:
        return (
            f"{options.points:,} points on each of {count} axes make {options.points**count:,}, "
            f"and the limit is {_MOST_GRID_NODES:,}. Lower `points`."
        )
    return None


def _refuse_gibbs(model: Model, options: Any) -> str | None:
    from workbench.verify.gibbs import why_not

    return why_not(model) or _refuse_many_draws(model, options)


def _refuse_importance(model: Model, options: Any) -> str | None:
    from workbench.reference.multilevel.importance import why_not
    from workbench.reference.peaks import why_no_search

    if reason := why_not(model) if is_hierarchical(model) else why_no_search(model):
        return f"importance sampling does not apply, because {reason}."
    return _refuse_many_draws(model, options)


def _refuse_erm(model: Model, options: Any) -> str | None:
    stops_a_regression = options.early_stopping and options.loss == "log"
    suits = model.family.binary or (model.family_name == "gaussian" and stops_a_regression)
    if suits and not model.direct:
        return None
    return (
        "erm fits binary classifiers. Use it with `family: bernoulli` and some predictors. A "
        "gaussian regression takes it only with `early_stopping: true` and the default loss."
    )


@dataclass(frozen=True)
class Method:
    """`function` takes the Problem if `needs_density`, else the model; then options and a seed."""

    function: str  # imported on first use, as most of the libraries behind them are slow to load
    judge: Judge
    needs_density: bool = True
    refuse: Callable[[Model, Any], str | None] = lambda model, options: None
    with_groups: str | None = None  # in place of `function`, within `inference.multilevel`
    with_hyperparameters: str | None = None  # in place of either, within `inference`

    def run(
        self,
        model: Model,
        problem: Callable[[], "Problem"],
        options: Any,
        seed: int,
        **keywords: Any,
    ) -> Answer:
        subject = problem() if self.needs_density else model
        function = self.function
        if model.groups and self.with_groups:
            function = f"workbench.inference.multilevel.{self.with_groups}"
        if model.hyperparameters and self.with_hyperparameters:
            function = f"workbench.inference.{self.with_hyperparameters}"
        answer: Answer = resolve_name(function)(subject, options, seed, **keywords)
        engine = answer.engine or (problem().engine if self.needs_density else "numpy")
        if engine == "pymc" and not problem().uses_pymc_routines:
            answer = replace(answer, details=answer.details | {"routines": "workbench"})
        return replace(answer, engine=engine)


def problem_for(model: Model, engine: str) -> Callable[[], "Problem"]:
    """Gives the one Problem that a model's methods share, made when it is first needed."""

    @cache
    def problem() -> "Problem":
        if model.hyperparameters:
            from workbench.inference.shrinkage.problem import ShrinkageProblem

            return ShrinkageProblem(model, engine)
        if model.groups:
            from workbench.inference.multilevel.problem import MultilevelProblem

            return MultilevelProblem(model, engine)
        from workbench.inference.problem import Problem

        return Problem(model, engine)

    return problem


# The order in which methods run, and of preference among fits with the same verdict.
METHODS = {
    "gibbs": Method(
        "workbench.verify.gibbs:fit", judges.sampler, needs_density=False, refuse=_refuse_gibbs
    ),
    "importance": Method(
        "workbench.verify.importance:fit",
        judges.sampler,
        needs_density=False,
        refuse=_refuse_importance,
    ),
    "nuts": Method(
        "workbench.inference.methods.nuts:fit", judges.sampler, refuse=_refuse_many_draws
    ),
    "grid": Method(
        "workbench.inference.methods.grid:fit", judges.approximation, refuse=_refuse_large_grid
    ),
    "fullrank_advi": Method(
        "workbench.inference.methods.advi:fit_full_rank",
        judges.approximation,
        with_groups="advi:fit_full_rank",
        with_hyperparameters="multilevel.advi:fit_full_rank",
    ),
    "laplace": Method(
        "workbench.inference.methods.laplace:fit",
        judges.approximation,
        with_groups="modes:fit_laplace",
        with_hyperparameters="shrinkage.modes:fit_laplace",
    ),
    "advi": Method(
        "workbench.inference.methods.advi:fit",
        judges.approximation,
        with_groups="advi:fit",
        with_hyperparameters="multilevel.advi:fit",
    ),
    "map": Method(
        "workbench.inference.methods.map:fit",
        judges.posterior_mode,
        with_groups="modes:fit_map",
        with_hyperparameters="shrinkage.modes:fit_map",
    ),
    "mle": Method(
        "workbench.inference.methods.mle:fit",
        judges.maximum_likelihood,
        with_groups="modes:fit_mle",
        with_hyperparameters="shrinkage.likelihood:fit_mle",
    ),
    "erm": Method(
        "workbench.verify.erm:fit", judges.by_itself, needs_density=False, refuse=_refuse_erm
    ),
}


def require_suitable(model: Model, methods: dict[str, Any], place: Callable[..., str]) -> None:
    """Refuse, before any work, a method that cannot apply to this model."""
    for name, options in methods.items():
        if name in METHODS and (reason := METHODS[name].refuse(model, options)):
            raise WorkbenchError(f"{place('methods', name)}: {reason}")
