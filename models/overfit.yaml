# Overfitting: 21 coefficients chase 40 noisy points. The cures are in overfit_prior.yaml,
# overfit_early_stopping.yaml and overfit_more_data.yaml, and overfitting.py measures them all.
# Simulated: y = sin(pi x) plus Normal(0, 0.3) noise, at evenly spaced x from -1 to 1.
family: gaussian
formula: y ~ poly(x, 20, raw=True)
data: data/simulated_curve.csv
priors: {Intercept: Flat(), coefficients: Flat()}
methods: [mle]
