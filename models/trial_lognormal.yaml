# A concentration that the laboratory reports as 1 whenever it is lower.
# Our own simulation (see data/README.md), with -0.4 for the arm and a sigma of 0.6.
family: lognormal
formula: marker ~ arm
data: data/simulated_trial.csv
censored: {left: marker <= 1}
