# The polynomial of overfit.yaml, on the same simulated rows, cured by a prior.
family: gaussian
formula: y ~ poly(x, 20, raw=True)
data: data/simulated_curve.csv
priors:
  coefficients: Ridge(auto)
methods: [map]
