"""One success or failure in each row: the binomial with a single trial."""

from typing import Any, ClassVar

import numpy as np

from workbench.arrays import Array
from workbench.model.families.binomial import Binomial

_IN_A_PRODUCT = 16


class Bernoulli(Binomial):
    name = "bernoulli"
    title = "Bernoulli"
    equation = "Bernoulli({mean})"
    pymc_name = "Bernoulli"
    size_key = None
    needs_size = False
    binary = True
    statistics = ("total", "longest_run", "switches", "curvature")
    remedies: ClassVar = {}

    def invalid_rows(self, y: Array, size: Array) -> list[tuple[Array, str]]:
        rule = "{y} must be 0 or 1; for counts of successes use `family: binomial` with `trials`"
        return [((y != 0) & (y != 1), rule)]

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        return {"logit_p": eta}

    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        # As special.log_expit, in half of its time. Past 40, the loss is `against` to every digit.
        against = (1 - 2 * y) * eta
        loss = np.asarray(np.minimum(against, 40.0))
        np.log1p(np.exp(loss, out=loss), out=loss)
        return np.negative(np.maximum(loss, against, out=loss), out=loss)

    def total_log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        """One logarithm serves the product of many rows' 1 / chance, where that cannot overflow."""
        against = (1 - 2 * y) * eta
        if len(y) % _IN_A_PRODUCT or not 0 < against.max(initial=0) < 700 / _IN_A_PRODUCT:
            return super().total_log_likelihood(y, eta, size)
        np.exp(against, out=against)
        against += 1
        products = against.reshape(*against.shape[:-1], _IN_A_PRODUCT, -1).prod(axis=-2)
        return -np.log(products).sum(axis=-1)

    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        return (rng.random(np.shape(eta)) < self.mean(eta, np.ones(1))).astype(float)


FAMILY = Bernoulli()
