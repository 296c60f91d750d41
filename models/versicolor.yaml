# A multivariate Gaussian under its conjugate prior. Real data (see data/README.md).
family: multivariate_gaussian
formula: sepal_length + petal_length + petal_width ~ 1
data: data/versicolor.csv
priors:
  mu_cov: >
    NormalInverseWishart(mu=[6, 4, 1], kappa=0.1, nu=5, psi=[[0.3, 0, 0], [0, 0.3, 0], [0, 0, 0.05]])
methods: [mle, map, fullrank_advi, nuts]
