# A ridge whose strength is learned: tau is the sd of the slopes, and has a prior of its own.
# Real data (see data/README.md).
family: gaussian
formula: >
  alcohol ~ scale(malic_acid) + scale(ash) + scale(magnesium) + scale(flavanoids)
  + scale(color_intensity) + scale(hue) + scale(proline)
data: data/wine.csv
priors:
  coefficients: Normal(0, tau)
  tau: HalfNormal(1)
