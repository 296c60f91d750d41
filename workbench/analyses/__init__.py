"""Analyses beyond the fits themselves, and whatever refits."""
