# Counts that vary far more than a Poisson allows. Change the family to poisson to see its
# dispersion check fail. Real data (see data/README.md).
family: negativebinomial
formula: days ~ production
data: data/strikes.csv
methods: [mle, laplace, nuts]
