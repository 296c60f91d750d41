"""Fitting models with group terms: the effects are standardised, or else integrated out."""
