# Minutes of waiting, with a constant hazard.
# Our own simulation (see data/README.md), with 0.02 for age.
family: exponential
formula: wait ~ age
data: data/simulated_trial.csv
