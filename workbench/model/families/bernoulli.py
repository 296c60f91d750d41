"""One success or failure in each row: the binomial with a single trial."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from workbench.arrays import Array
from workbench.model.families.binomial import Binomial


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

    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        return (rng.random(np.shape(eta)) < special.expit(eta)).astype(float)


FAMILY = Bernoulli()
