# Visits over the weeks of follow-up. Some patients would never come.
# Our own simulation (see data/README.md), with 0.02 for age and a zi of 0.3.
family: zero_inflated_poisson
formula: visits ~ age + offset(log(weeks))
data: data/simulated_trial.csv
