# Successes out of a known number of trials. Our own simulation, with a true rate of 0.05.
family: binomial
formula: sales ~ 1
trials: visits
data:
  columns:
    visits: [238, 220, 229, 249, 234, 208, 231]
    sales: [7, 10, 10, 9, 15, 9, 19]
priors:
  p: Beta(1, 1)
