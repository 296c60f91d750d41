"""`mle`, `map` and `laplace`, with the group effects integrated out. The joint mode has no mass."""

from dataclasses import replace

import numpy as np

from workbench.errors import NoAnswerError
from workbench.fits.estimates import Point
from workbench.fits.fit import Answer
from workbench.fits.normal import NormalApproximation
from workbench.inference.methods.laplace import NO_PEAK
from workbench.inference.methods.mle import require_mle
from workbench.inference.multilevel.optimum import IntegratedPeak, PeakFinder
from workbench.inference.multilevel.problem import MultilevelProblem
from workbench.inference.multilevel.simulation import simulate
from workbench.inference.multilevel.standardisation import Linearisation
from workbench.inference.preconditioner import diagonal_root, log_volume
from workbench.spec.methods import LaplaceOptions, Options

_INTEGRATION = {
    "exact": "exactly",
    "gauss_hermite": "by adaptive Gauss-Hermite quadrature, on {nodes} nodes for each level",
    "laplace": "by Laplace's method, which can understate an sd where each level says little",
}
_NEAR_EDGE = (
    "Some level's effects can take a row to the edge of the link's range. The integral is rough "
    "there, so it gives no standard errors. Use `nuts`."
)


def fit_mle(problem: MultilevelProblem, options: Options, seed: int) -> Answer:
    require_mle(problem.model)
    finder = PeakFinder(problem, "likelihood")
    peak = finder.find()
    point, is_smooth = (
        _point(finder, peak),
        not problem.conditional.nears_edge(finder.theta_of(peak.y)),
    )
    point = replace(point, standard_errors=finder.standard_errors(peak) if is_smooth else None)
    notes = () if is_smooth else (_NEAR_EDGE,)
    return _described(Answer(point, notes=notes, details={"log_likelihood": peak.value}), finder)


def fit_map(problem: MultilevelProblem, options: Options, seed: int) -> Answer:
    finder = PeakFinder(problem, "declared")
    return _described(Answer(_point(finder, finder.find())), finder)


def fit_laplace(problem: MultilevelProblem, options: LaplaceOptions, seed: int) -> Answer:
    if options.space == "natural":
        raise NoAnswerError(
            "A Normal on a group's sd itself would make some draws of its effects impossible. "
            "Leave out `space: natural`."
        )
    finder = PeakFinder(problem, "unconstrained")
    peak = finder.find()
    if (root := finder.covariance_root(peak)) is None:
        raise NoAnswerError(NO_PEAK)
    root = diagonal_root(root) if options.hessian == "diagonal" else root
    linearisation = Linearisation(problem.conditional, problem.common_space, peak.y)
    whitening = linearisation.standardisation(problem.peak[1]).unstretched()
    draws = simulate(problem.model, whitening, NormalApproximation(peak.y, root), seed)
    evidence = peak.value + log_volume(root) if problem.model.is_proper else None
    return _described(Answer(draws, details={"log_evidence": evidence}), finder)


def _point(finder: PeakFinder, peak: IntegratedPeak) -> Point:
    point, whole = finder.point_at(peak), finder.integrated.completed(finder.theta_of(peak.y))
    return replace(point, theta=np.append(point.theta, whole[len(point.theta) :]))


def _described(answer: Answer, finder: PeakFinder) -> Answer:
    method, rule = finder.integrated.method, finder.integrated.rule
    how = _INTEGRATION[method].format(nodes=rule.order**rule.dimension)
    note = f"The group effects are integrated out {how}."
    return replace(
        answer, notes=(note, *answer.notes), details=answer.details | {"integration": method}
    )
