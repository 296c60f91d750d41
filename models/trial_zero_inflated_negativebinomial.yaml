# Widely varying counts, whose extra zeros have a formula of their own.
# Our own simulation (see data/README.md), with an alpha of 3, and 1 for the arm in zi.
family: zero_inflated_negativebinomial
formula:
  - sick_days ~ age
  - zi ~ arm
data: data/simulated_trial.csv
