"""Which coefficients share the strength being chosen, and what holds the others."""

from dataclasses import dataclass, replace

import numpy as np

from workbench.arrays import Array
from workbench.data.dataset import Dataset
from workbench.errors import WorkbenchError
from workbench.model.build import resolve
from workbench.model.glm import Glm, as_glm
from workbench.model.variables import Parameter
from workbench.priors.prior import Penalty
from workbench.spec.schema import Spec

_FAMILIES = ("gaussian", "bernoulli", "binomial")


@dataclass(frozen=True)
class Setting:
    """The objective is RSS (or deviance) + λ × penalty(w[chosen]) + Σ weights × (w - anchors)²."""

    kind: str
    is_gaussian: bool
    has_intercept: bool
    chosen: Array  # a mask of the coefficients
    weights: Array
    anchors: Array
    # A logistic model's default priors follow the predictors' sds, so each fold sets them anew.
    defaults: Array

    def on_share(self, strengths: Array, share: float) -> Array:
        """The strengths that stand for these, when fitting only a share of the rows.

        The best ridge strength, noise variance over coefficient variance, does not depend on the
        number of rows. The lasso's grows with it, and is held fixed for each row, as in glmnet.
        """
        return strengths * share if self.kind == "Lasso" else strengths


def _auto_keys(spec: Spec) -> list[str]:
    priors = spec.priors.items()
    return [key for key, prior in priors if isinstance(prior, Penalty) and prior.strength is None]


def with_penalty(spec: Spec, penalty: Penalty) -> Spec:
    priors = spec.priors | dict.fromkeys(_auto_keys(spec), penalty)
    return spec.model_copy(update={"priors": priors})


def resolve_at_unit_strength(spec: Spec, dataset: Dataset) -> tuple[Glm, Array, str]:
    """The model with λ = 1, a mask of the coefficients under that λ, and Ridge or Lasso."""
    keys = _auto_keys(spec)
    kind, *others = dict.fromkeys(str(spec.priors[key]).removesuffix("(auto)") for key in keys)
    if others:
        raise WorkbenchError(
            f"{spec.place('priors', keys[-1])}: Ridge(auto) and Lasso(auto) are both used, and "
            "only one strength can be chosen. Use the same one throughout, or give Ridge a number."
        )
    place = spec.place("priors", keys[0])
    if spec.family not in _FAMILIES:
        raise WorkbenchError(
            f"{place}: {kind}(auto) is for the families {', '.join(_FAMILIES)}, not {spec.family}. "
            f"Give a number, such as {kind}(1), and try several with `workbench compare`."
        )
    unit = Penalty(kind, 1.0)
    if isinstance(model := as_glm(resolve(with_penalty(spec, unit), dataset)), str):
        raise WorkbenchError(
            f"{place}: {kind}(auto) is for a plain regression, but {model}. Give a number, such "
            f"as {kind}(1)."
        )
    chosen = np.array([p.penalty is unit for p in model.parameters[: model.coefficient_count]])
    if not chosen.any():
        raise WorkbenchError(
            f"{place}: {kind}(auto) applies to no coefficient, as each has a prior of its own. "
            "Remove it, or remove some of those."
        )
    return model, chosen, kind


def setting_of(spec: Spec, model: Glm, chosen: Array, kind: str) -> Setting:
    """Priors whose weight depends on an unknown sigma, and Gaussian defaults, are left out."""
    is_gaussian = model.family_name == "gaussian"
    weights, anchors = np.zeros((2, len(chosen)))
    defaults = np.zeros(len(chosen), bool)
    for j in np.flatnonzero(~chosen):
        parameter = model.parameters[j]
        prior = parameter.prior
        assert prior is not None
        if prior.distribution == "Flat":
            continue
        if prior.distribution != "Normal":
            raise WorkbenchError(
                f"{spec.place('priors')}: {parameter.name} has the prior "
                f"{parameter.penalty or prior}, which cannot be held fixed while {kind}(auto) is "
                f"chosen. Give it a Normal, Flat or Ridge prior, or give {kind} a number."
            )
        anchors[j] = prior.arguments["mu"]
        if parameter.is_default:
            defaults[j] = not is_gaussian
        elif not is_gaussian or "sigma" in model.known or prior.noise_power == 1:
            weights[j] = _weight(parameter, model.known.get("sigma", 1.0))
    return Setting(
        kind, is_gaussian, model.encoding.has_intercept, chosen, weights, anchors, defaults
    )


def with_every_prior(setting: Setting, model: Glm, sigma: float) -> Setting:
    """A Gaussian setting with the Normal priors that it left out, weighted as at this sigma."""
    weights = setting.weights.copy()
    for j in np.flatnonzero(~setting.chosen & (weights == 0)):
        parameter = model.parameters[j]
        # The default intercept is centred on the mean response, so it never moves the mode.
        is_idle = j == 0 and model.centre is not None
        if parameter.prior and parameter.prior.distribution == "Normal" and not is_idle:
            weights[j] = _weight(parameter, sigma)
    return replace(setting, weights=weights)


def _weight(parameter: Parameter, sigma: float) -> float:
    assert parameter.prior is not None
    return float((sigma / parameter.prior.given_noise(sigma)["sigma"]) ** 2)
