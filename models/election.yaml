# Logistic regression: the vote in 1996 against where voters put themselves from left (1) to
# right (7). Real data (see data/README.md).
family: bernoulli
formula: vote ~ I(left_right - 4)
data: data/election_1996.csv
success: Dole
priors:
  Intercept: Normal(0, 2.5)
  coefficients: Normal(0, 1)
methods: [mle, map, laplace, grid, nuts]
