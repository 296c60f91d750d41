# The polynomial of overfit.yaml, on the same simulated rows, cured by stopping gradient descent
# early. There is no penalty, and erm uses no prior.
family: gaussian
formula: y ~ poly(x, 20, raw=True)
data: data/simulated_curve.csv
methods:
  erm: {early_stopping: true, strength: 0}
