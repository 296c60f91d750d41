# More predictors than rows, under the regularised horseshoe. The report sets it beside ridge and lasso.
# The simulation is described in lasso_cv.yaml: 4 of the 80 predictors matter.
family: gaussian
formula: y ~ .
data: data/simulated_wide.csv
priors:
  coefficients: Horseshoe(nonzero=5)
