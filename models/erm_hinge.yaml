# A sparse support vector machine: hinge loss with an L1 penalty. It is a point fit, and the report
# gives four risks on training and held-out rows. Try loss: log or exponential, and penalty: l2.
# Real data (see data/README.md).
family: bernoulli
formula: >
  I(cultivar == "B") ~
  scale(malic_acid) + scale(ash) + scale(alcalinity_of_ash) + scale(magnesium)
  + scale(total_phenols) + scale(flavanoids) + scale(color_intensity) + scale(hue) + scale(proline)
data: data/wine.csv
methods:
  erm: {loss: hinge, penalty: l1, strength: 0.05}
