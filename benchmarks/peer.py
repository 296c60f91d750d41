"""One peer's whole process: python -m benchmarks.peer PEER FAMILY FILE DRAWS.

It regresses the column y on the others under the workbench's default priors, with the peer's own
default sampler settings, and prints the smallest bulk ESS. The peers `bambi` and `pymc` get every
core; `bambi_default_cores` gets those that Bambi takes unasked, which is one on a machine with two.
"""

import os
import sys
from typing import Any

import arviz
import pandas as pd

peer, family, path, draws = sys.argv[1:]
data = pd.read_csv(path)
x, y = data.drop(columns="y"), data["y"]
centre, spread = (y.mean(), y.std()) if family == "gaussian" else (0.0, 1.0)
sampling = {"draws": int(draws), "chains": 4, "random_seed": 1}
sampling |= {} if peer == "bambi_default_cores" else {"cores": os.cpu_count()}
sampling |= {"progressbar": False} | ({"tune": int(draws)} if int(draws) < 100 else {})


def with_bambi() -> Any:
    import bambi

    # Bambi centres the predictors, so this intercept prior is at their means, as ours is.
    priors = {"Intercept": bambi.Prior("Normal", mu=centre, sigma=2.5 * spread)}
    priors |= {n: bambi.Prior("Normal", mu=0, sigma=2.5 * spread / x[n].std()) for n in x}
    if family == "gaussian":
        priors["sigma"] = bambi.Prior("Exponential", lam=1 / spread)
    return bambi.Model(f"y ~ {' + '.join(x)}", data, family, priors).fit(**sampling)


def with_pymc() -> Any:
    import pymc as pm

    with pm.Model():
        at_means = pm.Normal("at_means", centre, 2.5 * spread)
        slopes = pm.Normal("slopes", 0, 2.5 * spread / x.std().to_numpy())
        eta = at_means + pm.math.dot((x - x.mean()).to_numpy(), slopes)
        pm.Deterministic("Intercept", at_means - pm.math.dot(x.mean().to_numpy(), slopes))
        if family == "gaussian":
            pm.Normal("y", eta, pm.Exponential("sigma", 1 / spread), observed=y.to_numpy())
        else:
            pm.Bernoulli("y", logit_p=eta, observed=y.to_numpy())
        return pm.sample(nuts_sampler="nutpie", **sampling)


sizes = arviz.ess(with_pymc() if peer == "pymc" else with_bambi(), method="bulk")
print(min(float(size.min()) for size in sizes.data_vars.values()))
