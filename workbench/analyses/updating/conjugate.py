"""What a conjugate prior's arguments were, and what the data made of them."""

from dataclasses import dataclass

import numpy as np

from workbench.analyses.parameters import marginal_priors
from workbench.fits.fit import Reference
from workbench.model.glm import Glm
from workbench.priors.prior import NormalInverseWishart
from workbench.reference import linear, statistics
from workbench.reference.beta_binomial import BetaPosterior
from workbench.reference.conjugate_linear import NormalInverseGammaPosterior, NormalPosterior
from workbench.reference.gamma_poisson import GammaPosterior
from workbench.reference.wishart import NormalInverseWishartPosterior

type BeforeAndAfter = tuple[float, float]


@dataclass(frozen=True)
class BetaUpdate:
    alpha: BeforeAndAfter
    beta: BeforeAndAfter
    successes: int
    trials: int
    mle: float | None
    mode: float | None
    prior_mean: float
    posterior_mean: float
    posterior_sd: float
    prior_weight: float  # of the prior's mean in the posterior's


@dataclass(frozen=True)
class GammaUpdate:
    shape: BeforeAndAfter
    rate: BeforeAndAfter


@dataclass(frozen=True)
class PriorWeighting:
    """A lone coefficient's posterior mean, as a weighted mean of the prior's and the data's."""

    posterior_mean: float
    prior_weight: float
    data_estimate: float


@dataclass(frozen=True)
class NormalUpdate:
    precisions: dict[str, BeforeAndAfter]  # times sigma2, where that is unknown
    noise: tuple[BeforeAndAfter, BeforeAndAfter] | None  # the shape and the scale of sigma2
    shrinkage: PriorWeighting | None


@dataclass(frozen=True)
class WishartUpdate:
    kappa: BeforeAndAfter
    nu: BeforeAndAfter
    scatter: dict[str, BeforeAndAfter]  # psi's diagonal, by response
    prior_weight: float


type ConjugateUpdate = BetaUpdate | GammaUpdate | NormalUpdate | WishartUpdate


def conjugate_update(model: Glm, reference: Reference) -> ConjugateUpdate | None:
    match after := reference.posterior:
        case BetaPosterior():
            return _beta(model, after, float(reference.mode.theta[0]) if reference.mode else None)
        case GammaPosterior():
            before = marginal_priors(model)[model.names[0]]
            assert before.kind.as_gamma is not None
            shape, rate = before.kind.as_gamma(**before.arguments)
            return GammaUpdate((shape, after.shape), (rate, after.rate))
        case NormalPosterior() | NormalInverseGammaPosterior():
            return _normal(model, after)
        case NormalInverseWishartPosterior():
            return _wishart(model, after)
    return None


def _beta(model: Glm, after: BetaPosterior, mode: float | None) -> BetaUpdate:
    name, counts = model.names[0], statistics.success_counts(model)
    before, marginal = marginal_priors(model)[name].arguments, after.marginals(model)[name]
    a, b = before.get("alpha", 1.0), before.get("beta", 1.0)  # Uniform(0, 1) is Beta(1, 1)
    return BetaUpdate(
        (a, after.alpha),
        (b, after.beta),
        successes=int(counts.events),
        trials=int(counts.size),
        mle=counts.events / counts.size if counts.size else None,
        mode=mode,
        prior_mean=a / (a + b),
        posterior_mean=marginal.mean,
        posterior_sd=marginal.sd,
        prior_weight=(a + b) / (a + b + counts.size),
    )


def _normal(model: Glm, after: NormalPosterior | NormalInverseGammaPosterior) -> NormalUpdate:
    rows, noise, shrinkage = linear.normal_prior_rows(model), None, None
    if isinstance(after, NormalInverseGammaPosterior):
        before = marginal_priors(model)["sigma2"].arguments
        noise = (before["alpha"], after.shape), (before["beta"], after.scale)
    table = rows.table if noise else rows.at(model.known["sigma"])
    old, new = np.sum(table[:, :-1] ** 2, axis=0), np.sum(after.root**2, axis=0)
    if len(old) == 1:
        estimate = (after.mean[0] * new[0] - table[:, 0] @ table[:, 1]) / (new[0] - old[0])
        shrinkage = PriorWeighting(after.mean[0], old[0] / new[0], estimate)
    precisions = {name: (old[j], new[j]) for j, name in enumerate(model.names_of("coefficient"))}
    return NormalUpdate(precisions, noise, shrinkage)


def _wishart(model: Glm, after: NormalInverseWishartPosterior) -> WishartUpdate:
    before = model.joint_prior
    assert isinstance(before, NormalInverseWishart)
    names = enumerate(model.encoding.responses)
    scatter = {name: (before.psi[j][j], after.psi[j, j]) for j, name in names}
    kappa, nu = (before.kappa, after.kappa), (before.nu, after.nu)
    return WishartUpdate(kappa, nu, scatter, before.kappa / after.kappa)
