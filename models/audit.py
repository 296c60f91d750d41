"""Audit a PyMC model whose chains look perfect and are wrong. The data are simulated.

Only the square of `amplitude` reaches the data, so the posterior has two equal peaks. Chains that
all start on one side never leave it, and R-hat cannot tell.
"""

import numpy as np
import pymc as pm

import workbench

power = np.random.default_rng(1).normal(4, 0.5, size=20)
with pm.Model() as model:
    amplitude = pm.Normal("amplitude", 0, 3, initval=2)
    pm.Normal("power", amplitude**2, pm.HalfNormal("noise", 1), observed=power)
    trace = pm.sample(chains=4, random_seed=1, progressbar=False)

result = workbench.audit(model, trace)
print(result.fits["nuts"])
print(result.best)
result.save("reports/audit")
