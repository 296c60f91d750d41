# Engel's law: food spending grows more slowly than income, so the slope is below 1. The check on
# engel.yaml finds that richer households vary more, and the second formula takes that.
# Real data (see data/README.md). The priors are the defaults, which the report prints.
family: gaussian
formula:
  - log(food) ~ center(log(income))
  - sigma ~ center(log(income))
data: data/engel.csv
