"""The PyMC side: the plain model, a tuned density confirmed against it, and the methods."""
