"""Gaussian models in which all but a few scales integrates out: groups, smooths and hyperpriors."""
