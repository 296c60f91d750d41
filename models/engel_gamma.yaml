# Food spending as a positive amount whose spread grows with its mean. It has no kernel, so PyMC
# compiles and fits it. Real data (see data/README.md).
family: gamma
formula: food ~ center(log(income))
data: data/engel.csv
methods: [map, nuts]
