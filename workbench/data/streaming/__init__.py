"""Passes over data that is too large to hold."""
