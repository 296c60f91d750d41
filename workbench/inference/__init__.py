"""Fit a model from its log density: PyMC's own, or a compiled kernel that is held against it."""
