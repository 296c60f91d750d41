"""Empirical risk minimisation: a point fit that uses no prior and claims no posterior."""

from workbench.engine.erm.method import fit

__all__ = ["fit"]
