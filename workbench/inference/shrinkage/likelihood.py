"""`mle` where priors are learned: the coefficients that they shrink are random effects."""

from dataclasses import replace

import numpy as np

from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.fits.fit import Answer
from workbench.inference.methods.mle import refuse, require_mle_of_the_rest
from workbench.inference.multilevel.optimum import IntegratedPeak, IntegratedSearch, derivative
from workbench.inference.shrinkage.integrated import ShrunkIntegral
from workbench.inference.shrinkage.problem import ShrinkageProblem
from workbench.model.hyperparameters import is_learned
from workbench.model.identifiability import levelling_off
from workbench.model.model import Model
from workbench.model.shrunk import ShrunkSplit
from workbench.priors.prior import HorseshoePrior
from workbench.spec.methods import Options

_LADDER = 4.0 ** np.arange(-3, 6)  # multiples of an sd's start


def fit_mle(problem: ShrinkageProblem, options: Options, seed: int) -> Answer:
    if reason := _why_not_random_effects(problem.model):
        raise NoAnswerError(f"There is no maximum likelihood estimate: {reason}.")
    split = ShrunkSplit(problem.model)
    require_mle_of_the_rest(split)
    search = _Search(problem, split)
    peak = search.find()
    point, integral = search.point_at(peak), search.integrated
    theta = integral.completed(search.theta_of(peak.y))
    theta[split.kept] = point.theta
    if split.leaves_columns:
        refuse(levelling_off(*split.given_shrunk(theta)))
    point = replace(point, theta=theta, standard_errors=search.standard_errors(peak))
    method = "exact" if integral.is_quadratic else "laplace"
    note = (
        f"The shrunk coefficients{' and the group effects' * bool(split.model.groups)} are "
        f"integrated out {'exactly' if integral.is_quadratic else "by Laplace's method"}, and "
        "are given at their modes. The other priors play no part."
    )
    details = {"log_likelihood": peak.value, "integration": method}
    return Answer(point, notes=(note,), details=details)


def _why_not_random_effects(model: Model) -> str | None:
    coefficients = model.names_of("coefficient")[bool(model.gaps) :]  # less any first cutpoint
    used = set[str]()
    for parameter in model.parameters[: model.common_count]:
        name, prior = parameter.name, parameter.prior
        if not (prior and is_learned(parameter)) or name in model.names_of("hyperparameter"):
            continue
        if isinstance(prior, HorseshoePrior):
            return (
                "only Normal coefficients can be integrated out, and a horseshoe's are not Normal. "
                "Use `nuts`, or `Normal(0, tau)` for a learned ridge"
            )
        if name in coefficients and prior.distribution != "Normal":
            return (
                f"only Normal coefficients can be integrated out, and {name} is {prior}. Use "
                "`map` or `nuts`, or a Normal prior"
            )
        used |= set(prior.parents.values() if name in coefficients else ())
    for name in (name for name in model.names_of("hyperparameter") if name not in used):
        return (
            f"{name} is in no coefficient's prior, and the other priors play no part. Use `map` "
            "or `nuts`, or give it as a number"
        )
    return None


class _Search(IntegratedSearch[ShrunkIntegral]):
    """From the posterior's peak."""

    def __init__(self, problem: ShrinkageProblem, split: ShrunkSplit) -> None:
        whitening, space = problem.whitening, problem.model.space
        size = len(whitening.centre)

        def theta_at(x: Array) -> Array:
            u = whitening.origin.copy()
            u[:size] = whitening.unwhiten(x)
            return space.constrain(u)[:size]

        theta, root = theta_at(np.zeros(size)), derivative(theta_at, np.zeros(size), np.eye(size))
        # Their sds given all else would be too short where a column follows the intercept's.
        axes, ordinary = root[np.ix_(split.shrunk, split.shrunk)], problem.holding(whitening.origin)
        super().__init__(ShrunkIntegral(split, ordinary, theta, axes), "likelihood")
        self.start = self._y_of(theta[split.kept])
        self.root = _upper(derivative(self._y_of, theta[split.kept], root[split.kept]))

    def find(self) -> IntegratedPeak:
        """An sd's prior may have held it far from here, or nearer to the lower of two peaks."""
        for j in self._sizes:
            tried = np.where(np.arange(len(self.start)) == j, _LADDER[:, None], 1) * self.start
            best = int(np.argmax(list(map(self.height, tried))))
            if _LADDER[best] > 1:
                self.start, self.root[j] = tried[best], self.root[j] * _LADDER[best]
        return super().find()

    def standard_errors(self, peak: IntegratedPeak) -> Array | None:
        """A shrunk coefficient's adds its sd given the rest to what their errors move its mode by.

        That is the approximation of Kass and Steffey (1989).
        """
        for j in self._sizes:  # the curvature changes quickly near an sd of 0
            self.root[j] *= np.clip(abs(peak.y[j]) / np.linalg.norm(self.root[j]), 0.05, 1)
        if (root := self.covariance_root(peak)) is None:
            return None
        split, mode_at = self.integrated.split, lambda y: self.integrated.mode(self.theta_of(y))
        model, held = split.model, split.kept[self.on_boundary(peak)]
        moves = derivative(lambda y: model.reported(mode_at(y).theta), peak.y, root)
        own = split.joined(np.zeros(len(peak.y)), mode_at(peak.y).variances)
        own[held] = np.nan
        errors = np.sqrt(np.sum(moves[: len(own)] ** 2, axis=1) + own[model.reported_places])
        return np.where(errors > 0, errors, np.nan)


def _upper(root: Array) -> Array:
    return np.linalg.qr(root[::-1].T, mode="r").T[::-1, ::-1].copy()
