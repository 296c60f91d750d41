# A score between 0 and 1.
# Our own simulation (see data/README.md), with 0.4 for the arm and a kappa of 20.
family: beta
formula: mobility ~ arm + age
data: data/simulated_trial.csv
