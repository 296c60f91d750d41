# A meta-analysis: eight schools each estimated the gain in test scores from coaching, with a known
# standard error. Pooling draws their estimates together. Real data (see data/README.md).
family: gaussian
formula: gain ~ 1 + (1 | school)
data: data/eight_schools.csv
se: error
questions:
  - Intercept > 0
  - school[Choate] > school[Phillips Andover]
