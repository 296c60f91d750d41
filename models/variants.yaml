# An A/B test of 30 variants, with partial pooling. The highest raw rates are the luck of variants
# with few visitors, and pooling draws those in the furthest.
# Simulated: 100 to 10,000 visitors each, and true log odds that are Normal about those of 4% with
# sd 0.2. The model does not see the column true_rate.
family: binomial
formula: signups ~ 1 + (1 | variant)
trials: visitors
data: data/simulated_variants.csv
