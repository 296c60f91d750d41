# A rating on an ordered scale.
# Our own simulation (see data/README.md), with 1 for the arm, and cutpoints of -1, 0.3 and 1.8 at
# age 60.
family: cumulative
formula: relief ~ arm + age
data: data/simulated_trial.csv
levels: [none, slight, good, complete]
