# Student t noise, so that a few odd days do not drag the fit. Real data (see data/README.md).
family: studentt
formula: loss ~ air_flow + water_temp + acid
data: data/stackloss.csv
methods: [map, nuts]
