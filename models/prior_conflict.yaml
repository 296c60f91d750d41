# A prior that looks vague but is not. Prices are in pounds, so Normal(0, 10) rules out the true
# slope. The computation is right and the answer is wrong; the prior check says so.
# Simulated: price = 40,000 + 2,500 area - 900 age, with noise of sd 35,000.
family: gaussian
formula: price ~ area + age
data: data/simulated_house_prices.csv
priors:
  coefficients: Normal(0, 10)    # remove this for the defaults, which follow the data's scale
methods: [nuts]
