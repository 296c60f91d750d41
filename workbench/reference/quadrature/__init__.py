"""Numerical integration of any posterior with up to three parameters."""
