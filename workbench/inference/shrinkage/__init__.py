"""Inference where the priors of coefficients are learned: smooths, hyperparameters, horseshoes."""
