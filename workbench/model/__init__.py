"""The resolved model as plain frozen data: terms, likelihood, link and priors."""
