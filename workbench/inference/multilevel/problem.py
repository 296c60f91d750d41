"""What the methods share for a model with group terms."""

import math
from functools import cached_property

import numpy as np

from workbench.arrays import Array, random_stream
from workbench.inference.density import Density
from workbench.inference.multilevel.conditional import Conditional
from workbench.inference.multilevel.standardisation import Linearisation, Standardisation
from workbench.inference.newton import maximise
from workbench.inference.preconditioner import LogDensity
from workbench.inference.problem import Problem
from workbench.inference.starts import find_starts, inside
from workbench.model.links import IDENTITY
from workbench.model.model import Model
from workbench.model.space import BoxSpace

_MOST_ROUNDS, _SETTLED = 20, 0.3  # the last in sds
_WIDEST = 2.0  # for an sd on the log scale, where a vague prior leaves the peak nearly flat


class CommonDensity(Density):
    """A function of the common parameters alone: the mean over a few sets of latent values."""

    engine = "numpy"

    def __init__(self, model: Model, whole: LogDensity, latents: Array, cost: int) -> None:
        super().__init__(model.without_latents())
        self.whole, self.latents, self.cost = whole, latents, cost
        self.kinked_priors = {}  # `whole` has them as it was given

    def __call__(self, u: Array) -> tuple[float, Array]:
        values, gradients = zip(*(self.whole(np.append(u, z)) for z in self.latents), strict=True)
        return float(np.mean(values)), np.mean([each[: len(u)] for each in gradients], axis=0)


class MultilevelProblem(Problem):
    steps_a_draw = 8

    @property
    def uses_pymc_routines(self) -> bool:
        return False

    @cached_property
    def conditional(self) -> Conditional:
        return Conditional(self.model)

    @cached_property
    def common_space(self) -> BoxSpace:
        return BoxSpace(tuple(p.support for p in self.model.parameters[: self.model.common_count]))

    @property
    def other_peaks(self) -> float:
        return 0.0

    @cached_property
    def whitening(self) -> Standardisation:
        linearisation, root = self.peak
        return linearisation.standardisation(root)

    @cached_property
    def peak(self) -> tuple[Linearisation, Array]:
        """Near the peak with the effects integrated out, and the root of the covariance there.

        The joint mode would not do, as it has no mass. Each round climbs the mean of the
        standardised density over a pair of latent values, which bounds that integral from below.
        """
        model, density = self.model, self.density.rounded()
        count = len(model.names) - model.common_count
        common = CommonDensity(model, density, np.zeros((1, count)), density.cost)
        u, root = self._start(common)
        signs = random_stream(0, "latents").choice([-1.0, 1.0], count)
        common.latents = np.array([signs, -signs])
        for _ in range(_MOST_ROUNDS):
            linearisation = Linearisation(self.conditional, self.common_space, u)
            common.whole = linearisation.standardisation().of_effects(density)
            optimum = maximise(common, u, root)
            step = np.linalg.norm(np.linalg.solve(optimum.root, optimum.u - u))
            u, root = optimum.u, tidied(optimum.root, self.common_space.transformed)
            if step < _SETTLED:
                break
        return Linearisation(self.conditional, self.common_space, u), root

    def _start(self, without_effects: CommonDensity) -> tuple[Array, Array]:
        """The fit that ignores the groups, and sds large enough to account for its residuals."""
        model, space, start = self.model, self.common_space, find_starts(without_effects)[0]
        spread = 1.0
        if model.mean.link.is_clipped:
            total = self.conditional.fixed_total(model.named(space.constrain(start.u)))
            spread = model.mean.link.unit(total[0]) / 10
        if model.mean.link is IDENTITY:
            values = model.named(space.constrain(start.u))
            total = self.conditional.fixed_total(values)
            slopes, weights = self.conditional.derivatives(values, total)
            noise = np.mean(self.conditional.unit(values, total)[0])
            spread = max(float(np.std(slopes[0]) / np.abs(weights[0, 0]).mean()), float(noise))
        for term in model.groups:
            sizes = np.sqrt(np.mean(model.rows.encoded[term.name][:, 1:] ** 2, axis=0))
            for sd, size, target in zip(term.sds, sizes, model.targets_of(term), strict=True):
                j, value = model.spans[sd.name].start, (1.0 if target else spread) / (size or 1)
                start.u[j] = inside(value, value / 2, *space.bounds[j])
            for variable in term.variables[:-1]:
                j = model.spans[variable.name].start
                start.root[j, j] = 1 / math.sqrt(len(term.levels))
        return start.u, start.root


def tidied(root: Array, transformed: Array) -> Array:
    """Upper triangular, so that the first axes move only the coefficients."""
    upper = np.linalg.qr(root[::-1].T, mode="r").T[::-1, ::-1]
    return upper * _WIDEST / np.abs(upper[transformed]).max(axis=0, initial=_WIDEST)
