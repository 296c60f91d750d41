# A rival to engel_log.yaml. Compare them on one scale, and average their predictions:
#   workbench compare models/engel_linear.yaml models/engel_log.yaml --predict models/data/new_incomes.csv
# The priors are written out, because a Bayes factor depends on them. Real data (see data/README.md).
family: gaussian
formula: food ~ center(income)
data: data/engel.csv
priors:
  Intercept: Normal(600, 300)
  coefficients: Normal(0.5, 0.5)
  sigma: HalfNormal(200)
methods: [exact]
