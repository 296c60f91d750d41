"""The Bernoulli likelihood: the binomial's kernel with one trial in each row."""

from workbench.inference.kernels.families.binomial import density

__all__ = ["density"]
