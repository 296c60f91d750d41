# Days until a relapse. A patient who was still well at the last visit gives only a lower bound.
#   workbench predict reports/trial_weibull models/data/simulated_trial.csv --time 365
# Our own simulation (see data/README.md), with a shape of 1.5, and 0.5 for the arm.
family: weibull
formula: days ~ arm + age
data: data/simulated_trial.csv
censored: status == "well"
effects: [{of: arm, as: ratio}]
