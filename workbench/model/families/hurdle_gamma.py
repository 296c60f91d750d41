"""Amounts that are either 0 or gamma."""

from workbench.model.extra_zeros import HURDLE, ExtraZeros
from workbench.model.families import gamma


class HurdleGamma(ExtraZeros):
    name = "hurdle_gamma"
    title = "hurdle gamma"
    equation = "HurdleGamma(shape α, mean {mean}, zi)"
    pymc_name = "HurdleGamma"
    base = gamma.FAMILY
    mean_title = "mean positive value"
    auxiliary = (*base.auxiliary, HURDLE)


FAMILY = HurdleGamma()
