"""Categories with no order. Each but the first has a predictor of its log odds against the first.

`eta` is the second's, and the later ones are auxiliary parameters that have its formula.
"""

from functools import cache
from typing import Any, ClassVar

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.category_family import CategoryFamily
from workbench.model.family import Auxiliary, ResponseScale
from workbench.model.links import IDENTITY, Link
from workbench.priors.prior import Prior


class Categorical(CategoryFamily):
    name = "categorical"
    title = "categorical"
    equation = "Categorical({mean})"
    statistics: ClassVar[tuple[str, ...]] = ("curvature",)

    def adapted(self, link: Link, categories: tuple[str, ...]) -> "Categorical":
        return _with_categories(len(categories))

    def response_scale(self, mean: float, sd: float, mean_size: float, n: float) -> ResponseScale:
        return ResponseScale(0.0, 2.0)  # each coefficient is a difference between two categories

    def working_response(self, y: Array, size: Array) -> tuple[Array, Array]:
        return np.where(y == 1, 1.0, -1.0), np.where(y < 2, 0.2, 1e-3)

    def margins(self, design: Array, y: Array) -> tuple[Array, Array]:
        own = np.eye(int(y.max()) + 1)[:, 1:]
        signs = own[y.astype(int), None] - own  # each row's category against every other
        rows = (signs[..., None] * design[:, None, None])[signs.any(axis=-1)]
        return rows.reshape(len(rows), -1), np.tile(np.arange(design.shape[1]), own.shape[1])

    def _log_odds(self, eta: Array, auxiliary: dict[str, Any]) -> list[Array]:
        later = (auxiliary[aux.name] for aux in self.auxiliary)
        return list(np.broadcast_arrays(0.0, eta, *later))

    def log_chances(self, eta: Array, **auxiliary: Any) -> Array:
        return np.moveaxis(special.log_softmax(self._log_odds(eta, auxiliary), axis=0), 0, -1)

    @np.errstate(over="ignore")
    def chance(self, number: int, eta: Array, **auxiliary: Any) -> Array:
        others = self._log_odds(eta, auxiliary)
        own = others.pop(number)
        return 1 / sum((np.exp(other - own) for other in others), np.ones(1))

    def pymc_log_density(self, pt: Any, y: Array, eta: Any, size: Array, **auxiliary: Any) -> Any:
        own, total = 1.0 * (y == 1) * eta, pt.softplus(eta)
        for k, aux in enumerate(self.auxiliary, 2):
            own += 1.0 * (y == k) * auxiliary[aux.name]
            total += pt.softplus(auxiliary[aux.name] - total)
        return own - total

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        each = (pt.zeros_like(eta), eta, *(auxiliary[aux.name] for aux in self.auxiliary))
        return {"logit_p": pt.stack(each, axis=1)}


@cache
def _with_categories(count: int) -> Categorical:
    flat = Prior("Flat", {})  # never used, as each has a formula
    later = (
        Auxiliary(f"category{k + 1}", "log odds", lambda _: flat, link=IDENTITY, typical=0.0)
        for k in range(2, count)
    )
    family = Categorical(count)
    vars(family)["auxiliary"] = tuple(later)
    return family


FAMILY = Categorical()
