"""A base family with zeros of its own, whose chance is `zi`: zero-inflation and hurdles."""

from typing import Any, ClassVar

import numpy as np

from workbench.arrays import Array
from workbench.model.family import Auxiliary, Family, ResponseScale
from workbench.model.links import LOGIT
from workbench.priors.prior import Prior


def _zi(meaning: str) -> Auxiliary:
    uniform = Prior("Beta", {"alpha": 1.0, "beta": 1.0})
    return Auxiliary("zi", meaning, lambda scale: uniform, link=LOGIT, typical=0.5)


INFLATION = _zi("the chance of a structural zero, besides those that the counts give")
HURDLE = _zi("the chance of a zero")


class ExtraZeros(Family):
    """A row is 0 with the chance `zi`, and otherwise a draw from the `base`."""

    base: ClassVar[Family]
    extra_zeros = True

    def __init_subclass__(cls) -> None:
        for name in ("link", "size_key", "discrete", "direct_is_linked"):
            setattr(cls, name, getattr(cls.base, name))
        # `zi` takes up any number of zeros, so that number is no test.
        cls.statistics = tuple(
            name for name in cls.base.statistics if name not in ("zeros", "minimum")
        )

    def invalid_rows(self, y: Array, size: Array) -> list[tuple[Array, str]]:
        if self.discrete:
            return self.base.invalid_rows(y, size)
        return [(y < 0, "{y} must be 0 or more; correct the row, or use `family: gaussian`")]

    def scaling_values(self, y: Array) -> Array:
        if self.discrete:
            return y
        return self.base.scaling_values(np.resize(y[y > 0] if y.any() else 1.0, len(y)))

    def response_scale(self, mean: float, sd: float, mean_size: float, n: float) -> ResponseScale:
        return self.base.response_scale(mean, sd, mean_size, n)

    def direct_default(self, scale: ResponseScale) -> Prior:
        # The mean of all the rows may be far below that of the base, so the tail is a long one.
        return Prior("LogNormal", {"mu": scale.centre, "sigma": 2.5 * scale.spread})

    def unbounded_sides(self, y: Array, size: Array) -> tuple[Array, Array] | None:
        return self.base.unbounded_sides(y, size)

    def without_offset(self, y: Array, size: Array, offset: Array) -> tuple[Array, Array] | None:
        return self.base.without_offset(y, size, offset)

    def working_response(self, y: Array, size: Array) -> tuple[Array, Array]:
        found = self.base.working_response(self._for_base(y), size)
        assert found is not None
        return found[0], found[1] * np.where(y > 0, 1, 1e-6)

    def _for_base(self, y: Array) -> Array:
        """A continuous base has no density at 0."""
        return y if self.discrete else np.where(y > 0, y, np.mean(y) or 1.0)

    def _log_share(self, eta: Array, size: Array, **auxiliary: Any) -> Array:
        """The log of the factor by which a positive value's density differs from the base's."""
        return np.log1p(-auxiliary["zi"])

    def _log_zero(self, base: Array, zi: Array) -> Array:
        """The log chance of a zero, from the base's."""
        return np.logaddexp(np.log(zi), np.log1p(-zi) + base) if self.discrete else np.log(zi)

    def scale(self, eta: Array, size: Array, **auxiliary: Any) -> Array:
        return self.base.scale(eta, size, **auxiliary)

    def pymc_arguments(self, pt: Any, eta: Any, size: Any, **auxiliary: Any) -> dict[str, Any]:
        return {"psi": 1 - auxiliary["zi"]} | self.base.pymc_arguments(pt, eta, size, **auxiliary)

    @np.errstate(divide="ignore")
    def log_likelihood(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        base = self.base.log_likelihood(self._for_base(y), eta, size, **auxiliary)
        positive = base + self._log_share(eta, size, **auxiliary)
        return np.where(y == 0, self._log_zero(base, auxiliary["zi"]), positive)

    @np.errstate(divide="ignore")
    def cdf(self, y: Array, eta: Array, size: Array, **auxiliary: Any) -> Array:
        above = 1 - self.base.cdf(y, eta, size, **auxiliary)
        return np.where(y < 0, 0.0, 1 - above * np.exp(self._log_share(eta, size, **auxiliary)))

    @np.errstate(divide="ignore")
    def moments(self, eta: Array, size: Array, **auxiliary: Any) -> tuple[Array, Array]:
        mean, variance = self.base.moments(eta, size, **auxiliary)
        share = np.exp(self._log_share(eta, size, **auxiliary))
        return share * mean, share * (variance + (1 - share) * mean**2)

    def _beyond_zero(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        return self.base.simulate(rng, eta, size, **auxiliary)

    def simulate(
        self, rng: np.random.Generator, eta: Array, size: Array, **auxiliary: Any
    ) -> Array:
        drawn = self._beyond_zero(rng, eta, size, **auxiliary)
        return np.where(rng.random(drawn.shape) < auxiliary["zi"], 0.0, drawn)
