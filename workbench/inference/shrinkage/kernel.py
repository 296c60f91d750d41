"""A model's kernel with flat priors on its shrunk coefficients, and their Normal priors added."""

import math
from dataclasses import replace

import numpy as np

from workbench.arrays import Array
from workbench.inference.density import Density
from workbench.inference.kernels import kernel_density, priors
from workbench.inference.shrinkage.noncentring import MOST_DENSE
from workbench.inference.shrinkage.scales import PriorScales
from workbench.model.hyperparameters import is_learned, with_priors
from workbench.model.model import Model
from workbench.priors.kernel_forms import Form
from workbench.priors.prior import Prior


def shrinkage_kernel(model: Model, scales: PriorScales) -> Density | None:
    """None unless only coefficients have learned priors, and those are all Normal."""
    learned = {p.name: p.prior for p in model.parameters if p.prior and is_learned(p)}
    if len(learned) > len(scales.shrunk) or any(
        p.distribution != "Normal" for p in learned.values()
    ):
        return None
    flat = with_priors(
        replace(model, hyperparameters=()), dict.fromkeys(learned, Prior("Flat", {}))
    )
    own = (model.parameters[j].prior for j in scales.learned)
    forms = [form for prior in own if prior and (form := prior.kernel_form)]
    if len(forms) < len(scales.learned) or (base := kernel_density(flat)) is None:
        return None
    return ShrinkageDensity(model, scales, base, forms)


class ShrinkageDensity(Density):
    """Only the posterior in unconstrained coordinates: modes are those of the ordinary model."""

    engine = "kernel"

    def __init__(self, model: Model, scales: PriorScales, base: Density, forms: list[Form]) -> None:
        super().__init__(model)
        self._scales, self.base = scales, base
        # The base's cost includes a dense whitening, which many shrunk coefficients do without.
        self.cost = base.cost - len(scales.shrunk) ** 2 * (len(scales.shrunk) > MOST_DENSE)
        self.table = np.zeros((len(forms), priors.COLUMNS))
        self.table[:, : len(Form._fields)] = forms
        supports = [model.parameters[j].support for j in scales.learned]
        self.table[:, [priors.LOWER, priors.UPPER]] = supports
        self._prepare()

    def _prepare(self) -> None:
        assert (self.target.jacobian, self.target.with_prior) == (True, True)
        self.base = self.base.with_slopes(self.target.kinks[self._scales.ordinary])
        self.table = self.table.copy()
        self.table[:, priors.KINK] = self.target.kinks[self._scales.learned]

    def __call__(self, u: Array) -> tuple[float, Array]:
        scales, gradient, unused = self._scales, np.empty(len(u)), np.zeros((2, 1))
        value, gradient[scales.ordinary] = self.base(u[scales.ordinary])
        work = priors.link(u[scales.learned], self.table, unused[0])
        own, gradient[scales.learned] = priors.add_priors(work, self.table, 0.0, 0, unused[1], True)
        locations, precisions, pull = scales.at(u)
        offsets = u[scales.shrunk] - locations
        slopes = offsets * precisions
        gradient[scales.shrunk] -= slopes
        gradient[scales.parents] += pull(slopes, (1 / precisions - offsets**2) / 2)
        normal = (np.log(precisions / (2 * math.pi)).sum() - offsets @ slopes) / 2
        return value + own + normal, gradient
