"""Amounts that are either 0 or log-normal."""

from workbench.model.extra_zeros import HURDLE, ExtraZeros
from workbench.model.families import lognormal


class HurdleLogNormal(ExtraZeros):
    name = "hurdle_lognormal"
    title = "hurdle log-normal"
    equation = "HurdleLogNormal(median {mean}, σ, zi)"
    pymc_name = "HurdleLogNormal"
    base = lognormal.FAMILY
    mean_title = "median positive value"
    auxiliary = (*base.auxiliary, HURDLE)


FAMILY = HurdleLogNormal()
