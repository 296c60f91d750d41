# A penalised spline: the Nile's yearly flow as a curve in time, whose wiggliness is learned.
family: gaussian
formula: volume ~ s(year, k=15)
data: data/nile.csv
order: year
