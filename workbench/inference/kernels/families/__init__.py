"""One module for each family that has a kernel, with `density(glm) -> Density`."""
