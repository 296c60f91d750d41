"""Sequential updating: fit the Nile's flow in two batches, and then all at once."""

from pathlib import Path

import pandas as pd

import workbench

flows = pd.read_csv(Path(__file__).parent / "data" / "nile.csv")
model = {"family": "gaussian", "formula": "volume ~ I(year - 1900)", "methods": "exact"}
priors = {
    "Intercept": "Normal(1000, 2 * sigma)",
    "coefficients": "Normal(0, 0.1 * sigma)",
    "sigma2": "InverseGamma(2, 20000)",
}

first = workbench.run(model | {"priors": priors}, data=flows[:50])
first.save("reports/nile_first_half", report=False)
second = workbench.run(model | {"prior_from": "reports/nile_first_half"}, data=flows[50:])
together = workbench.run(model | {"priors": priors}, data=flows)

print("In two batches:", second.summary(), "", "All at once:", together.summary(), sep="\n")
