"""Empirical risk minimisation: a point fit that uses no prior and claims no posterior."""

from workbench.verify.erm.method import fit

__all__ = ["fit"]
