"""Gaussian models with group terms or known errors, in which everything Normal integrates out."""
