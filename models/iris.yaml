# A regression with a categorical term and an interaction. The coefficients are strongly
# correlated, so mean-field ADVI is too narrow, and its verdict says so.
# Real data (see data/README.md).
family: gaussian
formula: sepal_length ~ petal_length * species
data: data/iris.csv
priors:
  Intercept: Normal(5, 5)
  coefficients: Normal(0, 2)
  sigma: HalfNormal(1)
methods: [map, advi, fullrank_advi, nuts]
