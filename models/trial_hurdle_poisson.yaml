# Whether a patient is admitted, and if so for how many nights.
# Our own simulation (see data/README.md), with 0.03 for age and a zi of 0.6.
family: hurdle_poisson
formula: nights ~ age
data: data/simulated_trial.csv
