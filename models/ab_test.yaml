# An A/B test with a row for each variant and day. Our own simulation: the true rates are 5% and 6%.
family: binomial
formula: sales ~ 1
trials: visits
by: variant                      # of two groups, the first is the control unless `control` says
data:
  columns:
    variant: [A, A, A, A, A, A, A, B, B, B, B, B, B, B]
    visits: [501, 428, 437, 443, 438, 500, 506, 478, 423, 429, 453, 463, 482, 467]
    sales: [20, 24, 16, 21, 22, 24, 26, 32, 34, 23, 29, 30, 26, 14]
priors:
  p: Beta(1, 1)
questions:
  - p > 0.05                     # answered for each group
methods: [exact]
