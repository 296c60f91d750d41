# An amount that is often 0, and otherwise has a long tail.
# Our own simulation (see data/README.md), with -0.3 for the arm, a sigma of 0.8 and a zi of 0.4.
family: hurdle_lognormal
formula: bill ~ arm
data: data/simulated_trial.csv
