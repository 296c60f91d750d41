# Questions put to a regression. Real data (see data/README.md).
family: gaussian
formula: loss ~ air_flow + water_temp + acid
data: data/stackloss.csv
questions:
  - air_flow > 0.5                      # the probability of a claim
  - water_temp - air_flow               # a quantity: its mean, interval and sign
  - abs(acid) < 0.25                    # is the effect too small to matter?
  - air_flow > 0 and water_temp > 0     # needs draws, so it has a Monte Carlo error
methods: [exact]
