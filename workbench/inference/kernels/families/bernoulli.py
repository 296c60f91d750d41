"""The Bernoulli likelihood: the binomial's kernel with one trial in each row."""

from workbench.inference.kernels.families.binomial import by_row, density

__all__ = ["by_row", "density"]
