# A Gaussian mean, measured with a known noise sd. Our own simulation, with a true mean of 250.6.
family: gaussian
formula: grams ~ 1
data: {columns: {grams: [250.4, 250.8, 250.7, 248.1, 250.8, 253.3, 247.5, 252.3]}}
priors:
  mu: Normal(250, 1)
  sigma: 2
