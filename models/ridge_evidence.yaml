# Ridge regression, with its strength chosen by the exact evidence. No rows are held out.
# Real data (see data/README.md).
family: gaussian
formula: >
  alcohol ~ scale(malic_acid) + scale(ash) + scale(alcalinity_of_ash) + scale(magnesium)
  + scale(total_phenols) + scale(flavanoids) + scale(color_intensity) + scale(hue) + scale(proline)
data: data/wine.csv
priors:
  coefficients: Ridge(auto)
choose_penalty: {by: evidence}
methods: [exact, map]
