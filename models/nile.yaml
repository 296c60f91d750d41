# A Gaussian with unknown mean and variance, under its conjugate prior.
# Real data (see data/README.md).
family: gaussian
formula: volume ~ 1
data: data/nile.csv
priors:
  mu: Normal(1000, 2 * sigma)
  sigma2: InverseGamma(3, 40000)
