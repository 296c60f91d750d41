# An amount that is often 0.
# Our own simulation (see data/README.md), with 0.02 for age, an alpha of 3 and a zi of 0.3.
family: hurdle_gamma
formula: fares ~ age
data: data/simulated_trial.csv
