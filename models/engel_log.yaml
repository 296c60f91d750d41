# A model of log(food) that predicts food itself, with the mean above the median:
#   workbench run models/engel_log.yaml
#   workbench predict reports/engel_log models/data/new_incomes.csv
# Real data (see data/README.md).
family: gaussian
formula: log(food) ~ center(log(income))
data: data/engel.csv
priors:
  Intercept: Normal(6.4, 0.5)
  coefficients: Normal(1, 0.5)
  sigma: HalfNormal(0.5)
methods: [exact]
