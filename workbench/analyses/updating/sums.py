"""The conjugate update, in the user's own numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.analyses.updating.curves import own_prior
from workbench.exhibits import Block, Table
from workbench.fits.estimates import Posterior
from workbench.model.model import Model
from workbench.priors.prior import NormalInverseWishart
from workbench.reference import linear
from workbench.reference.beta_binomial import BetaPosterior
from workbench.reference.conjugate_linear import NormalInverseGammaPosterior, NormalPosterior
from workbench.reference.gamma_poisson import GammaPosterior
from workbench.reference.wishart import NormalInverseWishartPosterior

_MOST_COEFFICIENTS = 12


def conjugate_update(model: Model, exact: Posterior | None) -> list[Block]:
    update = _UPDATES.get(type(exact))
    return update(model, exact) if update else []


def _sums(opening: str, *rows: tuple[str, float, float]) -> list[Block]:
    """The conjugate update, from each quantity's value before and after."""
    table = tuple((name, _tidy(old), _tidy(new - old), _tidy(new)) for name, old, new in rows)
    header = ("", "Prior", "+ Data", "= Posterior")
    return [opening, Table("The update, in your numbers", header, table)]


def _tidy(value: float) -> int | float:
    return round(value) if abs(value - round(value)) < 1e-9 * abs(value) < 1e3 else float(value)


def pseudo_counts(model: Model) -> tuple[float, float]:
    arguments = own_prior(model, 0).arguments
    return arguments.get("alpha", 1.0), arguments.get("beta", 1.0)  # Uniform(0, 1) is Beta(1, 1)


def _beta_update(model: Model, after: BetaPosterior) -> list[Block]:
    a, b = pseudo_counts(model)
    return _sums(
        f"The Beta prior is conjugate, so the update is addition: Beta({a:.10g}, {b:.10g}) "
        f"becomes Beta({after.alpha:.10g}, {after.beta:.10g}).",
        ("Successes", a, after.alpha),
        ("Failures", b, after.beta),
    )


def _gamma_update(model: Model, after: GammaPosterior) -> list[Block]:
    arguments = own_prior(model, 0).arguments
    shape, rate = arguments.get("alpha", 1.0), arguments.get("beta", arguments.get("lam", 0.0))
    return _sums(
        f"The Gamma prior is conjugate, so the update is addition: Gamma({shape:.6g}, {rate:.6g}) "
        f"becomes Gamma({after.shape:.6g}, {after.rate:.6g}).",
        ("Events (shape)", shape, after.shape),
        (f"{'Exposure' if model.size_column else 'Rows'} (rate)", rate, after.rate),
    )


def _normal_update(
    model: Model, after: NormalPosterior | NormalInverseGammaPosterior
) -> list[Block]:
    noise: list[tuple[str, float, float]] = []
    if isinstance(after, NormalInverseGammaPosterior):
        before = own_prior(model, model.coefficient_count).arguments
        noise.append(("Shape of sigma2", before["alpha"], after.shape))
        noise.append(("Scale of sigma2", before["beta"], after.scale))
    rows = linear.normal_prior_rows(model)
    table = rows.table if noise else rows.at(model.known["sigma"])
    old, new = np.sum(table[:, :-1] ** 2, axis=0), np.sum(after.root**2, axis=0)
    unit = "Precision × sigma2" if noise else "Precision"
    precisions = [
        (f"{unit} of {name}", old[j], new[j]) for j, name in enumerate(model.names[: len(old)])
    ][:_MOST_COEFFICIENTS]
    opening = "The prior is conjugate, so precisions (1 / variance) add. "
    if len(old) > 1:
        opening += "Each coefficient's precision here is with the other coefficients held fixed."
        if len(old) > len(precisions):
            opening += f" The first {len(precisions)} of {len(old):,} are shown."
    else:
        share = old[0] / new[0]
        estimate = (after.mean[0] * new[0] - table[:, 0] @ table[:, 1]) / (new[0] - old[0])
        opening += (
            f"The posterior mean, {after.mean[0]:.6g}, gives a weight of {share:.3g} to the "
            f"prior's mean and {1 - share:.3g} to the data's estimate, {estimate:.6g}."
        )
    return _sums(opening, *precisions, *noise)


def _wishart_update(model: Model, after: NormalInverseWishartPosterior) -> list[Block]:
    before = model.joint_prior
    assert isinstance(before, NormalInverseWishart)
    names = enumerate(model.encoding.responses)
    return _sums(
        "The Normal-inverse-Wishart prior is conjugate: the rows add to its counts, and their "
        "scatter, with their mean's distance from the prior's, to its scale matrix. The prior's "
        f"mean keeps a weight of {before.kappa / after.kappa:.3g}.",
        ("Rows behind the mean (kappa)", before.kappa, after.kappa),
        ("Degrees of freedom (nu)", before.nu, after.nu),
        *((f"Scatter of {name} (psi)", before.psi[j][j], after.psi[j, j]) for j, name in names),
    )


_UPDATES: dict[type, Callable[[Model, Any], list[Block]]] = {
    BetaPosterior: _beta_update,
    GammaPosterior: _gamma_update,
    NormalPosterior: _normal_update,
    NormalInverseGammaPosterior: _normal_update,
    NormalInverseWishartPosterior: _wishart_update,
}
