"""How often the sampler's verdict flags a correct NUTS run, and how often it catches a fault."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import stats

from workbench.analyses.calibration import simulate_replicate
from workbench.arrays import Array, random_stream
from workbench.checks.standard import Standard
from workbench.fits.estimates import Draws
from workbench.fits.marginals import width
from workbench.model.build import build_model
from workbench.quiet import quiet
from workbench.spec.load import load_spec
from workbench.verify import judges
from workbench.verify.analysis import Analysis, analyse

_NOISE = {"sigma": "Exponential(1)"}
_SLOPES = {"Intercept": "Normal(0, 2.5)", "coefficients": "Normal(0, 2.5)"}
# Each has a family, formula, priors like the defaults, and a small and a large number of rows.
_MODELS = {
    "coin": ("bernoulli", "y ~ 1", {"p": "Beta(1, 1)"}, (5, 200)),
    "Gaussian": ("gaussian", "y ~ 1", {"mu": "Normal(0, 2.5)"} | _NOISE, (5, 200)),
    "regression": ("gaussian", "y ~ a + b", _SLOPES | _NOISE, (10, 200)),
    "logistic": ("bernoulli", "y ~ a", _SLOPES, (20, 200)),
}
_FAULTS = {
    "mean shifted by {} sd": ((0.05, 0.1, 0.2), lambda x, size, sd: x + size * sd),
    "one chain shifted by {} sd": (
        (0.1, 0.2, 0.4),
        lambda x, size, sd: x + size * sd * np.eye(len(x), 1),
    ),
    "spread multiplied by {}": (
        (0.8, 0.9, 0.95, 1.05, 1.1, 1.2),
        lambda x, size, sd: x.mean() + size * (x - x.mean()),
    ),
}


def correct_runs(runs: int) -> Iterator[tuple[str, int, Analysis]]:
    """Default NUTS fits, each to its own data set simulated from the prior."""
    for title, (family, formula, priors, sizes) in _MODELS.items():
        spec = load_spec(
            {"family": family, "formula": formula, "priors": priors, "methods": "nuts"}
        )
        for rows in sizes:
            label = f"{title}, {rows} rows"
            rng = random_stream(1, label)
            a, b = rng.standard_normal((2, rows))
            model = build_model(spec, {"a": a, "b": a + b, "y": np.arange(rows) % 2})
            for run in range(runs):
                _, simulated = simulate_replicate(model, rng)
                seed = int(rng.integers(2**31))
                yield label, run, analyse(spec, simulated, seed=seed, confirm=False)


def caught_faults(analysis: Analysis) -> dict[str, bool]:
    """Plant each fault in the first parameter's draws, and judge the fit again."""
    model, reference, fit = analysis.model, analysis.reference, analysis.fits["nuts"]
    assert reference.posterior is not None
    assert isinstance(fit.estimate, Draws)
    marginals, draws = reference.posterior.marginals(model), fit.estimate
    standard = Standard("the exact answer", marginals, error=reference.error)
    grounds = judges.Grounds(model, reference, standard, analysis.interval)

    def is_caught(values: Array) -> bool:
        theta = np.concatenate([values[..., None], draws.theta[..., 1:]], axis=-1)
        faulty = replace(fit, estimate=replace(draws, theta=theta), checks=())
        with quiet():
            return judges.sampler(faulty, grounds).verdict != "pass"

    sd = width(marginals[model.names[0]])
    return {
        label.format(size): is_caught(plant(draws.theta[..., 0], size, sd))
        for label, (sizes, plant) in _FAULTS.items()
        for size in sizes
    }


def share(count: int, total: int) -> str:
    low, high = stats.binomtest(count, total).proportion_ci()
    return f"{count} of {total}: {count / total:.1%} (95% interval {low:.1%} to {high:.1%})"


def measure(runs: int = 110) -> list[tuple[str, str]]:
    """`runs` fits of each of eight models. Faults are planted in a tenth of them."""
    flagged: Counter[str] = Counter()
    causes: Counter[str] = Counter()
    caught: Counter[str] = Counter()
    planted = 0
    for label, run, analysis in correct_runs(runs):
        fit = analysis.fits["nuts"]
        flagged[label] += fit.verdict != "pass"
        causes.update(check.name for check in fit.checks if check.verdict != "pass")
        if run < math.ceil(runs / 10) and fit.verdict == "pass":
            planted += 1
            caught.update({name: int(found) for name, found in caught_faults(analysis).items()})
    return [
        ("Correct NUTS runs flagged", share(flagged.total(), runs * len(flagged))),
        *((f"Flagged: {label}", share(count, runs)) for label, count in flagged.items()),
        *((f"Flagged by {name}", str(count)) for name, count in causes.items()),
        *((f"Caught: {name}", share(count, planted)) for name, count in caught.items()),
    ]
