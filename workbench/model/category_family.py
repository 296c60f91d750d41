"""What the families share whose response is one of several categories, numbered from 0."""

from abc import abstractmethod
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.model.family import Family, ResponseScale
from workbench.model.links import LOGIT


class CategoryFamily(Family):
    pymc_name = "Categorical"
    link = LOGIT
    direct_name = "p"
    mean_title = "probability"
    discrete = True
    categories = True

    def __init__(self, count: int = 0) -> None:
        self.count = count  # of the categories, once it is `adapted`

    @abstractmethod
    def log_chances(self, eta: Array, **auxiliary: Any) -> Array:
        """With a last axis of categories."""

    @abstractmethod
    def chance(self, number: int, eta: Array, **auxiliary: Any) -> Array:
        """Of one category, without the cost of the others'."""

    @abstractmethod
    def margins(self, design: Array, y: Array) -> tuple[Array, Array]:
        """Rows m such that a step d worsens no row's fit if every m @ d >= 0.

        With them comes the design's column behind each entry of d.
        """

    def response_scale(self, mean: float, sd: float, mean_size: float, n: float) -> ResponseScale:
        return ResponseScale(0.0, 1.0)

    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return self.log_chances(eta, **auxiliary)[..., np.arange(len(y)), y.astype(int)]

    def cdf(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        chances = np.exp(self.log_chances(eta, **auxiliary))
        return np.sum(chances * (np.arange(chances.shape[-1]) <= y[..., None]), axis=-1)

    def moments(self, eta: Array, size: Array, **auxiliary: Any) -> tuple[Array, Array]:
        """Of the category's number."""
        chances = np.exp(self.log_chances(eta, **auxiliary))
        mean = chances @ (numbers := np.arange(chances.shape[-1]))
        return mean, np.sum(chances * (numbers - mean[..., None]) ** 2, axis=-1)

    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        below = np.cumsum(np.exp(self.log_chances(eta, **auxiliary)), axis=-1)[..., :-1]
        return np.sum(rng.random((*below.shape[:-1], 1)) > below, axis=-1).astype(float)
