"""Negative binomial counts, mixed with rows that could only have been 0."""

from workbench.model.extra_zeros import INFLATION, ExtraZeros
from workbench.model.families import negativebinomial


class ZeroInflatedNegativeBinomial(ExtraZeros):
    name = "zero_inflated_negativebinomial"
    title = "zero-inflated negative binomial"
    equation = "ZeroInflatedNegativeBinomial({size} {mean}, α, zi)"
    pymc_name = "ZeroInflatedNegativeBinomial"
    base = negativebinomial.FAMILY
    mean_title = "underlying rate"
    auxiliary = (*base.auxiliary, INFLATION)


FAMILY = ZeroInflatedNegativeBinomial()
