# A Poisson rate, with each machine watched for a different time.
# Our own simulation, with 1.8 faults a year.
family: poisson
formula: faults ~ 1
exposure: years
data:
  columns:
    years: [2.6, 2.6, 2.7, 2.9, 1.0, 2.0, 1.3, 1.9, 0.8, 3.9]
    faults: [5, 7, 6, 4, 1, 1, 2, 5, 1, 4]
priors:
  mu: Gamma(2, 1)
