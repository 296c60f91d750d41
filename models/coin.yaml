# The Beta-Bernoulli coin. The tosses are our own simulation, with a 0.7 chance of heads.
family: bernoulli
formula: heads ~ 1
data:
  columns:
    heads: [1, 0, 0, 1, 1, 0, 1, 0, 0, 1, 1, 1, 1, 1, 1, 1, 0, 0, 1, 0,
            1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1]
priors:
  p: Beta(2, 2)
