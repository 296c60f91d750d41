# Penalised logistic regression, with its strength chosen on a stratified 80/20 split.
# The report gives the C with which scikit-learn finds the same coefficients.
# Real data (see data/README.md).
family: bernoulli
formula: >
  I(cultivar == "B") ~
  scale(malic_acid) + scale(ash) + scale(alcalinity_of_ash) + scale(magnesium)
  + scale(total_phenols) + scale(flavanoids) + scale(color_intensity) + scale(hue) + scale(proline)
data: data/wine.csv
priors:
  Intercept: Flat()
  coefficients: Ridge(auto)
choose_penalty: {by: validation}
methods: [map]
