"""The posterior mode: PyMC's `find_MAP` in whitened coordinates, finished by an exact solver."""

import numpy as np

from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.fits.fit import Answer
from workbench.inference.frame import Frame
from workbench.inference.optimum import Optimum, find_optimum
from workbench.inference.problem import Problem
from workbench.spec.methods import Options


def fit(problem: Problem, options: Options, seed: int) -> Answer:
    optimum = find_mode(problem)
    model, theta = problem.model, optimum.point.theta
    zeros = [
        p.name
        for p, value in zip(model.parameters, theta, strict=True)
        if p.prior and p.prior.distribution == "Laplace" and value == p.prior.arguments["mu"] == 0
    ]
    notes = []
    if zeros:
        notes.append(
            f"{len(zeros)} of the coefficients are exactly 0 at the mode. The posterior itself "
            "gives no coefficient any probability of being exactly 0."
        )
    return Answer(optimum.point, notes=tuple(notes))


def find_mode(problem: Problem) -> Optimum:
    """The highest of the modes that the frames lead to."""
    optima, failure = [], None
    for frame in problem.frames:
        try:
            optima.append(find_optimum(problem, frame, _find_map(problem, frame), with_prior=True))
        except NoAnswerError as error:
            failure = error
    if not optima and failure:
        raise failure
    return max(optima, key=lambda optimum: optimum.value)


def _find_map(problem: Problem, frame: Frame) -> Array:
    import pymc as pm

    from workbench.inference.plain import INTERPRETED
    from workbench.inference.wrapped import as_pymc

    linear = Frame(frame.centre, frame.root, np.zeros(frame.size))
    log_density = linear.whitened(problem.density.without_jacobian().rounded())
    found = pm.find_MAP(
        model=as_pymc(log_density, frame.size),
        method="L-BFGS-B",
        jitter=False,
        return_inferencedata=False,
        progressbar=False,
        random_seed=0,
        compile_kwargs={"mode": INTERPRETED},
        maxiter=50,
    )
    u = linear.unwhiten(np.asarray(found["z"]))
    return u if np.isfinite(problem.density(u)[0]) else frame.centre
