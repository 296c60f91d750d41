"""One peer's whole process: python -m benchmarks.peer PEER FAMILY FILE FORMULA DRAWS.

It fits the formula on every core, and prints the smallest bulk ESS, group effects aside. The peers
`bambi_pymc` and `bambi_nutpie` are Bambi with its own priors and either of its samplers. `pymc` is
a model written by hand, with the workbench's priors and non-centred, uncorrelated group effects.
"""

import os
import sys
from typing import Any

import arviz
import pandas as pd

peer, family, path, formula, draws = sys.argv[1:]
data = pd.read_csv(path)
response, _, terms = map(str.strip, formula.partition("~"))
if family in ("binomial", "beta_binomial"):
    formula = f"p({response}, trials) ~ {terms}"
if family == "cumulative":
    data[response] = pd.Categorical(data[response], ordered=True)
sampling = {"draws": int(draws), "chains": 4, "cores": os.cpu_count(), "random_seed": 1}
sampling |= {"progressbar": False} | ({"tune": int(draws)} if int(draws) < 100 else {})


def with_bambi() -> Any:
    import bambi

    sampler = peer.removeprefix("bambi_")
    link = "log" if family == "gamma" else None  # as ours, where Bambi's default is the inverse
    return bambi.Model(formula, data, family, link=link).fit(inference_method=sampler, **sampling)


def with_pymc() -> Any:
    import pymc as pm
    from formulae import design_matrices

    design = design_matrices(formula, data)
    x, y = design.common.design_matrix[:, 1:], design.response.design_matrix
    y = y.reshape(len(x), -1)[:, -1]
    centre, spread = (y.mean(), y.std()) if family == "gaussian" else (0.0, 1.0)
    with pm.Model():
        at_means = pm.Normal("at_means", centre, 2.5 * spread)
        slopes = pm.Normal("slopes", 0, 2.5 * spread / x.std(axis=0))
        eta = at_means + pm.math.dot(x - x.mean(axis=0), slopes)
        pm.Deterministic("Intercept", at_means - pm.math.dot(x.mean(axis=0), slopes))
        for name in design.group.terms if design.group else ():
            column, factor = name.split("|")
            codes, levels = pd.factorize(data[factor])
            values = 1.0 if column == "1" else data[column].to_numpy()
            sd = pm.Exponential(f"{name}_sigma", (pd.Series(values).std(ddof=0) or 1) / spread)
            eta += sd * pm.Normal(name, shape=len(levels))[codes] * values
        if family == "gaussian":
            pm.Normal("y", eta, pm.Exponential("sigma", 1 / spread), observed=y)
        elif family == "poisson":
            pm.Poisson("y", pm.math.exp(eta), observed=y)
        else:
            pm.Bernoulli("y", logit_p=eta, observed=y)
        return pm.sample(nuts_sampler="nutpie", **sampling)


posterior = (with_pymc() if peer == "pymc" else with_bambi())["posterior"].to_dataset()
common = [name for name in posterior if "|" not in name or name.endswith("_sigma")]
sizes = arviz.ess(posterior[common], method="bulk")
print(min(float(size.min()) for size in sizes.data_vars.values()))
