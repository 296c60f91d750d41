"""What the methods share for a model with hyperparameters."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from workbench.arrays import Array, random_stream
from workbench.inference.density import Density
from workbench.inference.multilevel.problem import CommonDensity, MultilevelProblem, tidied
from workbench.inference.multilevel.standardisation import Standardisation
from workbench.inference.newton import maximise
from workbench.inference.preconditioner import LogDensity
from workbench.inference.problem import Problem, density_of
from workbench.inference.shrinkage.kernel import shrinkage_kernel
from workbench.inference.shrinkage.noncentring import MOST_DENSE, Noncentring
from workbench.inference.shrinkage.scales import PriorScales
from workbench.inference.shrinkage.whitening import ShrinkageWhitening
from workbench.inference.starts import find_starts
from workbench.model.hyperparameters import given_hyperparameters, typical_values, with_priors
from workbench.model.model import Model
from workbench.model.terms import Predictor
from workbench.priors.prior import Prior

_MOST_ROUNDS, _SETTLED = 5, 1.0  # the last in sds


class ShrinkageProblem(Problem):
    def __init__(self, model: Model, engine: str = "auto") -> None:
        super().__init__(model, engine)
        self.scales = PriorScales(model)
        self.learned, self.ordinary = self.scales.learned, self.scales.ordinary
        self.has_local_scales = self.learned[-1] >= model.common_count
        self.steps_a_draw = 32 if self.has_local_scales else 8
        self.least_target = 0.95 if self.has_local_scales else 0.0

    @cached_property
    def density(self) -> Density:
        kernel = self._asked == "auto" and shrinkage_kernel(self.model, self.scales)
        return kernel or density_of(self.model, "pymc")

    @cached_property
    def is_wide(self) -> bool:
        """A Gaussian or logistic regression whose one learned prior is a horseshoe on few rows."""
        model, count = self.model, len(self.scales.shrunk)
        return (
            self.has_local_scales
            and len(self.learned) - 2 == count > max(model.row_count, MOST_DENSE)
            and model.family_name in ("gaussian", "bernoulli", "binomial")
            and not (model.groups or isinstance(model.auxiliary.get("sigma"), Predictor))
            and self.engine == "kernel"
        )

    @property
    def uses_pymc_routines(self) -> bool:
        return False

    @property
    def other_peaks(self) -> float:
        return 0.0

    def holding(self, u: Array, *, as_normal: bool = False) -> Problem:
        """The ordinary problem that is left with the hyperparameters held where `u` has them."""
        model = given_hyperparameters(self.model, self.model.named(self.model.space.constrain(u)))
        if as_normal:
            locations, precisions, _ = self.scales.at(u)
            normals = {
                model.names[j]: Prior("Normal", {"mu": float(mu), "sigma": float(precision**-0.5)})
                for j, mu, precision in zip(self.scales.shrunk, locations, precisions, strict=True)
            }
            model = with_priors(model, normals)
        return (MultilevelProblem if model.groups else Problem)(model, self._asked)

    @cached_property
    def whitening(self) -> ShrinkageWhitening:
        """Around the peak with the shrunk coefficients integrated out: the joint one has no mass.

        Each round fits the ordinary model, and then climbs in the coordinates that this gives.
        """
        model, typical = self.model, typical_values(self.model)
        theta = np.ones(len(model.names))
        for name, value in typical.items():
            theta[model.spans[name]] = value
        u = np.zeros(len(theta))
        with np.errstate(all="ignore"):
            u[self.learned] = model.space.unconstrain(theta)[self.learned]
        for _ in range(2 if self.has_local_scales else _MOST_ROUNDS):
            found = self._climbed(self._linearised(u))
            common = self.learned[self.learned < model.common_count]
            moves = (found.origin - u)[common] / np.linalg.norm(found.basis[common], axis=1)
            u = found.origin.copy()
            if np.abs(moves).max() < _SETTLED:
                break
        return found

    def _linearised(self, held: Array) -> ShrinkageWhitening:
        model, shrunk = self.model, self.scales.shrunk
        centre, root, effects = self._ordinary_peak(held)
        u, count, width = held.copy(), len(centre), len(model.names_of("coefficient"))
        u[:count], rates = centre, np.zeros(count)
        if (noise := self.density.noise) is not None and not model.groups:
            slope = model.space.push_forward(u, np.eye(len(u), 1, -noise))[noise, 0]
            rates[noise] = (model.has_variance_prior - 2) * slope / model.space.constrain(u)[noise]
        sds = np.linalg.norm(root, axis=1)
        inverse = np.linalg.inv(root / sds[:, None]) / sds
        noncentring = Noncentring.around(
            self.scales, held, u.copy(), inverse[:, :width], rates, model.row_count
        )
        if self.is_wide and not model.family.normal:
            # So many columns come near to separating the rows, which then say far less than here.
            noncentring = replace(noncentring, information=noncentring.information / 10)
        turned, free = np.setdiff1d(np.arange(model.common_count), shrunk), noncentring.free
        basis = np.diag(np.pad(sds, (0, model.common_count - count), constant_values=0.3))
        basis[np.ix_(free, free)] = np.linalg.inv(np.linalg.qr(inverse[:, free], mode="r"))
        u[shrunk] = 0.0
        return ShrinkageWhitening(noncentring, u, turned, basis[:, turned], self.ordinary, effects)

    def _ordinary_peak(self, u: Array) -> tuple[Array, Array, Standardisation | None]:
        problem = self.holding(u, as_normal=True)
        if isinstance(problem, MultilevelProblem):
            whitening = problem.whitening
            return whitening.centre, whitening.root, whitening.unstretched()
        if len(self.scales.shrunk) > MOST_DENSE:
            start = find_starts(problem.density)[0]
            return start.u, start.root, None
        return problem.preconditioner.centre, problem.preconditioner.root, None

    def _climbed(self, rough: ShrinkageWhitening) -> ShrinkageWhitening:
        """The mean over a pair of values of what is integrated out bounds the integral below."""
        model, of_v = self.model, rough.of_v(self.density.rounded())
        signs = random_stream(0, "latents").choice([-1.0, 1.0], rough.size)
        signs[rough.turned] = signs[self.learned] = 0.0
        # A horseshoe can fit few rows exactly. The other coefficients narrow with sigma, and
        # without their volume the climb would take it to 0.
        rates, volume = rough.noncentring.rates, np.zeros(rough.size)
        volume[: len(rates)] = -rates / 2 * len(rough.noncentring.free) * self.has_local_scales

        def paired(v: Array) -> tuple[float, Array]:
            (a, in_a), (b, in_b) = of_v(v + signs), of_v(v - signs)
            return (a + b) / 2 + float(volume @ v), (in_a + in_b) / 2 + volume

        origin, count = rough.origin.copy(), model.common_count
        if self.has_local_scales:
            origin = self._with_local_scales_climbed(paired, rough)
        common = CommonDensity(model, paired, origin[None, count:], self.density.cost)
        optimum = maximise(common, origin[:count], rough.basis)
        origin[:count], basis = optimum.u, np.zeros(rough.basis.shape)
        transformed = model.space.transformed[rough.turned]
        basis[rough.turned] = tidied(optimum.root[rough.turned], transformed)
        return replace(rough, origin=origin, basis=basis)

    def _with_local_scales_climbed(self, paired: LogDensity, rough: ShrinkageWhitening) -> Array:
        """By L-BFGS, as there are too many for Newton's method."""
        count, width = len(rough.basis), len(rough.turned)
        local = self.learned[self.learned >= count]

        def at(x: Array) -> Array:
            v = rough.origin.copy()
            v[:count] += rough.basis @ x[:width]
            v[local] += x[width:]
            return v

        def loss(x: Array) -> tuple[float, Array]:
            value, gradient = paired(at(x))
            gradient = np.append(gradient[:count] @ rough.basis, gradient[local])
            return (-value, -gradient) if np.isfinite(gradient).all() else (np.inf, x)

        return at(minimize(loss, np.zeros(width + len(local)), jac=True, method="L-BFGS-B").x)
