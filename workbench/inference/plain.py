"""The plain PyMC model, one observation for each row. It defines what every method fits."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.db import RewriteDatabaseQuery

from workbench.arrays import Array
from workbench.inference import multivariate
from workbench.inference.likelihoods import module_for
from workbench.model.model import Model
from workbench.model.names import variable_names
from workbench.priors.prior import CoefficientPrior, Prior

# A handful of evaluations never repays compiling them.
INTERPRETED = Mode(linker="py", optimizer="None")
# Without these rewrites, log(1 - p) loses every digit once the log odds pass about 36.
_STABILISED = Mode(linker="py", optimizer=RewriteDatabaseQuery(include=["stabilize"]))
# Beyond this, coefficients that share a distribution form one vector: PyMC is slow to build and
# compile hundreds of scalars.
MOST_SCALARS = 12

PyMCModel = pm.Model

_LINKS = {"identity": lambda mean: mean, "logit": pm.math.logit, "log": pt.log}


class PlainModel:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._names, response = variable_names(model)
        self._places: dict[Any, int | list[int]] = {}  # where each random variable is in theta
        with pm.Model() as self.pymc:
            if model.family.multivariate:
                multivariate.add_variables(model, response)
                return
            auxiliary = self._add_auxiliary()
            coefficients = self._add_coefficients(auxiliary.get("sigma"))
            if model.direct:
                eta = _LINKS[model.family.link.name](coefficients[0])
            else:
                eta = pt.dot(model.rows.design, coefficients)
            rows = model.rows
            module_for(model.family_name).observed(
                response, eta, rows.size, auxiliary, rows.response
            )

    def log_density(self, points: Array) -> Array:
        """At each unconstrained point, with PyMC's own transforms and their Jacobian."""
        logp = self.pymc.compile_fn(self.pymc.logp(), mode=_STABILISED)
        if self._model.family.multivariate:
            pairs = [multivariate.pymc_point(self._model, u) for u in points]
            return np.array([logp(point) + log_jacobian for point, log_jacobian in pairs])
        names = {self.pymc.rvs_to_values[rv].name: place for rv, place in self._places.items()}
        return np.array([logp({name: u[place] for name, place in names.items()}) for u in points])

    def _add(self, name: str, place: int | list[int], prior: str, **arguments: Any) -> Any:
        variable = getattr(pm, prior)(name, **arguments)
        self._places[variable] = place
        return variable

    def _add_scalar(self, j: int, sigma: Any = None, shift: Any = None) -> Any:
        prior = self._prior(j)
        arguments = {
            name: pt.as_tensor(value, dtype="float64") for name, value in prior.arguments.items()
        }
        if prior.noise_power:
            arguments[str(prior.kind.scale)] *= sigma**prior.noise_power
        if shift is not None:
            arguments["mu"] -= shift
        return self._add(self._names[j], j, prior.distribution, **arguments)

    def _prior(self, j: int) -> Prior:
        prior = self._model.parameters[j].prior
        assert prior is not None
        return prior

    def _add_auxiliary(self) -> dict[str, Any]:
        model = self._model
        auxiliary: dict[str, Any] = {
            name: pt.as_tensor(value, dtype="float64") for name, value in model.known.items()
        }
        for j in range(model.coefficient_count, len(model.names)):
            auxiliary[model.names[j]] = self._add_scalar(j)
        if "sigma2" in auxiliary:
            auxiliary["sigma"] = pm.Deterministic("sigma", pt.sqrt(auxiliary.pop("sigma2")))
        return auxiliary

    def _add_coefficients(self, sigma: Any) -> Any:
        model, width = self._model, self._model.coefficient_count
        joint = model.joint_prior
        if isinstance(joint, CoefficientPrior):
            # The Cholesky factor of the covariance, by rotating the inverse of the root.
            upper = np.linalg.qr(np.linalg.inv(joint.root).T, mode="r")
            chol = upper.T * np.sign(np.diag(upper)) * sigma**joint.noise_power
            self.pymc.add_coord("coefficient", model.names[:width])
            places = list(range(width))
            return self._add(
                "coefficients", places, "MvNormal", mu=joint.mean, chol=chol, dims="coefficient"
            )
        first = int(model.encoding.has_intercept)
        parts = [] if width == first else [self._add_slopes(range(first, width), sigma)]
        if first:
            # The default prior is on the prediction at the means: Intercept + centre @ slopes.
            shift = None if model.centre is None else pt.dot(model.centre[1:], parts[0])
            parts.insert(0, self._add_scalar(0, sigma, shift)[None])
        return pt.concatenate(parts)

    def _add_slopes(self, places: range, sigma: Any) -> Any:
        if len(places) <= MOST_SCALARS:
            return pt.stack([self._add_scalar(j, sigma) for j in places])
        groups: dict[str, list[int]] = {}
        for j in places:
            groups.setdefault(self._prior(j).distribution, []).append(j)
        vectors = [
            self._add_vector(f"_{kind}" if len(groups) > 1 else "", members, sigma)
            for kind, members in groups.items()
        ]
        return pt.concatenate(vectors)[np.argsort(np.concatenate(list(groups.values())))]

    def _add_vector(self, suffix: str, places: list[int], sigma: Any) -> Any:
        priors = [self._prior(j) for j in places]
        kind = priors[0].kind
        arguments: dict[str, Any] = {
            name: np.array([prior.arguments[name] for prior in priors], dtype=float)
            for name in kind.arguments
        }
        powers = np.array([prior.noise_power for prior in priors])
        if powers.any():
            arguments[str(kind.scale)] = sigma**powers * arguments[str(kind.scale)]
        dimension = f"coefficient{suffix}"
        self.pymc.add_coord(dimension, [self._model.names[j] for j in places])
        name = f"coefficients{suffix}"
        return self._add(name, places, priors[0].distribution, dims=dimension, **arguments)
