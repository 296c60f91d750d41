"""`map` and `laplace` where priors are learned. The joint mode would be at a scale of 0."""

from dataclasses import replace

from workbench.errors import NoAnswerError
from workbench.fits.estimates import Point
from workbench.fits.fit import Answer
from workbench.fits.normal import NormalApproximation
from workbench.inference.methods import map as plain
from workbench.inference.multilevel import modes as multilevel
from workbench.inference.multilevel.problem import MultilevelProblem
from workbench.inference.multilevel.simulation import simulate
from workbench.inference.preconditioner import diagonal_root
from workbench.inference.shrinkage.problem import ShrinkageProblem
from workbench.spec.methods import LaplaceOptions, Options

_HELD = (
    "The hyperparameters are held near the peak of their own posterior, taken on the log scale "
    "where they are positive. The rest is the mode given them (empirical Bayes)."
)


def fit_map(problem: ShrinkageProblem, options: Options, seed: int) -> Answer:
    _require_one_peak(problem)
    origin = problem.whitening.origin
    given = problem.holding(origin)
    if isinstance(given, MultilevelProblem):
        answer = multilevel.fit_map(given, options, seed)
    else:
        answer = plain.fit(given, options, seed)
    assert isinstance(answer.estimate, Point)
    theta = problem.model.space.constrain(origin)
    theta[problem.ordinary] = answer.estimate.theta
    point = replace(answer.estimate, theta=theta)
    return replace(answer, estimate=point, notes=(_HELD, *answer.notes))


def fit_laplace(problem: ShrinkageProblem, options: LaplaceOptions, seed: int) -> Answer:
    _require_one_peak(problem)
    if options.space == "natural":
        raise NoAnswerError(
            "A Normal on a learned scale itself would make some draws of the coefficients "
            "impossible. Leave out `space: natural`."
        )
    whitening = problem.whitening
    root = diagonal_root(whitening.root) if options.hessian == "diagonal" else whitening.root
    draws = simulate(problem.model, whitening, NormalApproximation(whitening.centre, root), seed)
    note = "The shrunk coefficients are Normal given the other parameters, and those are Normal."
    return Answer(draws, notes=(note,), details={"log_evidence": None})


def _require_one_peak(problem: ShrinkageProblem) -> None:
    if problem.has_local_scales:
        raise NoAnswerError(
            "Under a horseshoe the density is infinite wherever a coefficient is 0, so its modes "
            "say nothing, and each coefficient has a scale of its own that the rows cannot pin "
            "down. Use `nuts`, or `Lasso(auto)` for one sparse estimate."
        )
