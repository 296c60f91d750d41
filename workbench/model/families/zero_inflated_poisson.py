"""Poisson counts, mixed with rows that could only have been 0."""

from typing import ClassVar

from workbench.model.extra_zeros import INFLATION, ExtraZeros
from workbench.model.families import poisson


class ZeroInflatedPoisson(ExtraZeros):
    name = "zero_inflated_poisson"
    title = "zero-inflated Poisson"
    equation = "ZeroInflatedPoisson({size} {mean}, zi)"
    pymc_name = "ZeroInflatedPoisson"
    base = poisson.FAMILY
    mean_title = "underlying rate"
    auxiliary = (*base.auxiliary, INFLATION)
    remedies: ClassVar = {
        "dispersion": "Use `family: zero_inflated_negativebinomial`, which allows more variation."
    }


FAMILY = ZeroInflatedPoisson()
