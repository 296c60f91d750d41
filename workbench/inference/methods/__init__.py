"""One module for each method, each with `fit(problem, options, seed) -> Answer`."""
