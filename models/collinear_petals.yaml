# Two correlated predictors, which mean-field ADVI cannot follow. Real data (see data/README.md).
#   workbench calibrate models/collinear_petals.yaml --method nuts    passes
#   workbench calibrate models/collinear_petals.yaml --method advi    fails
family: gaussian
formula: sepal_length ~ center(petal_length) + center(petal_width)
data: data/iris.csv
priors:
  Intercept: Normal(6, 1)
  coefficients: Normal(0, 1)
  sigma: LogNormal(-1, 0.5)
