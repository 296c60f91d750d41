"""Figures and HTML from a finished result. Nothing here computes a statistic."""
