# Laplace priors: the mode has exact zeros, and the posterior has none. There is no closed form,
# so an independent Gibbs sampler is the reference.
# Real data (see data/README.md).
family: gaussian
formula: >
  alcohol ~ scale(malic_acid) + scale(ash) + scale(magnesium) + scale(flavanoids)
  + scale(color_intensity) + scale(hue) + scale(proline)
data: data/wine.csv
priors:
  Intercept: Flat()
  coefficients: Laplace(0, 0.05)
  sigma: HalfNormal(1)
methods: [map, fullrank_advi, nuts]
