# A choice among categories with no order.
# Our own simulation (see data/README.md), in which older patients walk less.
family: categorical
formula: travel ~ age
data: data/simulated_trial.csv
