# More predictors than rows: the lasso, with its strength chosen by cross-validation.
# Simulated: 50 rows of 80 standard Normal predictors, with y = 3 x1 - 2 x2 + 2 x3 + 1.5 x4 plus
# Normal(0, 1) noise. The other 76 predictors are irrelevant.
family: gaussian
formula: y ~ .
data: data/simulated_wide.csv
priors:
  coefficients: Lasso(auto)
choose_penalty: {by: cv, folds: 10, rule: one_se}
methods: [map]
