# Twelve made-up trials and a firm prior: how much of the answer is the prior's?
family: bernoulli
formula: cured ~ 1
data: {columns: {cured: [1, 1, 0, 1, 1, 1, 0, 1, 1, 1, 0, 1]}}
priors:
  p: Beta(8, 12)
methods: [exact]
studies: [sensitivity]
