# Every standard way to fit one model, side by side. With nine heads in ten the posterior is
# skewed against its upper bound, so the textbook Laplace approximation is poor.
# The tosses are made up.
family: bernoulli
formula: heads ~ 1
data: {columns: {heads: [1, 1, 1, 0, 1, 1, 1, 1, 1, 1]}}
priors:
  p: Beta(2, 2)
methods:
  mle: {}
  map: {}
  grid: {}
  laplace: {space: natural}
  advi: {}
  nuts: {}
