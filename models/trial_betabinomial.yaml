# Doses taken out of 14, where each patient has a habit of their own.
# Our own simulation (see data/README.md), with -0.4 for the arm and a kappa of 6.
family: betabinomial
formula: doses ~ arm
data: data/simulated_trial.csv
trials: 14
