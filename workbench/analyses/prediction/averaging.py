"""The predictive distribution of a weighted average of models."""

from collections.abc import Sequence

import numpy as np

from workbench.analyses.prediction.forecast import quantile_function
from workbench.arrays import Array
from workbench.model.links import IDENTITY
from workbench.reference.predictive import Predictive


def average(
    forecasts: Sequence[Predictive], weights: Array, discrete: bool
) -> tuple[Predictive, Array]:
    """The mixture, and the share of its variance that is the models' disagreement.

    That disagreement counts as epistemic, since more data would settle it.
    """

    def mixed(values: Sequence[Array]) -> Array:
        return weights @ np.array(values)

    def cdf(y: Array, rows: Array) -> Array:
        return mixed([forecast.cdf(y, rows) for forecast in forecasts])

    mean, centre = mixed([f.mean for f in forecasts]), mixed([f.centre for f in forecasts])
    between = mixed([(f.mean - mean) ** 2 for f in forecasts])
    epistemic = mixed([f.epistemic for f in forecasts]) + between
    aleatoric = mixed([f.aleatoric for f in forecasts])
    spread = np.sqrt(mixed([f.spread**2 + (f.centre - centre) ** 2 for f in forecasts]))
    link = forecasts[0].link if len({f.link for f in forecasts}) == 1 else IDENTITY
    quantile = quantile_function(cdf, centre, spread, None if discrete else link)
    mixture = Predictive(mean, epistemic, aleatoric, centre, spread, cdf, quantile, link=link)
    total = epistemic + aleatoric
    return mixture, np.where(np.isfinite(total), between / total, np.nan)
