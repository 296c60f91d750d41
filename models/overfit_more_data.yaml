# The polynomial of overfit.yaml, cured by 500 simulated rows in place of 40. The learning curves
# show the MLE catching up with the MAP and the posterior predictive as rows are added.
family: gaussian
formula: y ~ poly(x, 20, raw=True)
data: data/simulated_curve_large.csv
priors:
  coefficients: Ridge(0.01)
methods: [mle, map]
studies: [learning_curves]
