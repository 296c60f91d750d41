"""What computed each fit, so that a report credits only the libraries that ran."""

import math
from collections import defaultdict

from workbench.fits.fit import Fit
from workbench.fits.skewed import SkewedApproximation
from workbench.formatting import listed
from workbench.report.labels import method_names
from workbench.store.record import Run

_TITLES = {
    "bayes-workbench": "bayes-workbench",
    "pymc": "PyMC",
    "nutpie": "nutpie",
    "arviz": "ArviZ",
    "numba": "Numba",
    "numpy": "NumPy",
    "scipy": "SciPy",
}
_FIXED_DRAWS = "L-BFGS on an ELBO with fixed draws"
# By whether PyMC's routines ran, and method.
# Any other method but `nuts` is our own routine on the engine's log density.
_ROUTINES: dict[tuple[bool, str], str] = {
    (True, "map"): "PyMC's find_MAP, finished by Newton steps",
    (True, "advi"): "PyMC's ADVI",
    (True, "fullrank_advi"): "PyMC's FullRankADVI",
    (False, "map"): "proximal Newton steps",
    (False, "advi"): _FIXED_DRAWS,
    (False, "fullrank_advi"): _FIXED_DRAWS,
}
_OURS = "bayes-workbench's own routine"


def engine_of(fit: Fit) -> str:
    """The routine that made a fit, and the log density that it ran on."""
    if fit.engine == "numpy":
        return f"{_OURS}, in NumPy and SciPy"
    return f"{_routine(fit)}, on {_log_density(fit)}"


def computation(run: Run) -> list[str]:
    """A sentence for each compiled log density that gave an answer."""
    methods: dict[str, list[str]] = defaultdict(list)
    for fit in run.fits.values():
        if fit.engine != "numpy" and not fit.error:
            methods[_log_density(fit)].append(f"{method_names(fit.method).short} ({_routine(fit)})")
    return [f"We ran {listed(names)} on {density}." for density, names in methods.items()]


def versions_used(run: Run) -> dict[str, str]:
    """Of Python, and of the libraries that the workbench itself called for an answer."""
    answered = (fit for fit in run.fits.values() if not fit.error)
    used = {"python", "bayes-workbench", "numpy", "scipy"}.union(*map(_libraries, answered))
    if "sensitivity" in run.studies and run.studies["sensitivity"].results:
        used.add("arviz")  # for power scaling
    return {name: version for name, version in run.versions.items() if name in used}


def libraries_used(run: Run) -> str:
    versions = versions_used(run)
    names = [f"{title} {versions[name]}" for name, title in _TITLES.items() if name in versions]
    return listed(names) or "bayes-workbench"


def _libraries(fit: Fit) -> set[str]:
    has_r_hat = any("r_hat" in summary for summary in fit.parameters.values())
    pareto_k = fit.details.get("pareto_k")
    ran = {
        "pymc": fit.engine == "pymc" or _sampler(fit) == "pymc" or _was_compared_with_pymc(fit),
        "nutpie": _sampler(fit) == "nutpie",
        "arviz": has_r_hat or (pareto_k is not None and not math.isnan(pareto_k)),
        "numba": fit.engine == "kernel",
    }
    return {name for name in ran if ran[name]}


def _sampler(fit: Fit) -> str | None:
    return (fit.options | fit.details).get("sampler") if fit.method == "nuts" else None


def _was_compared_with_pymc(fit: Fit) -> bool:
    # A `gradient` check stands in for `density` when only the gradient was wrong.
    return any(check.name in ("density", "gradient") for check in fit.checks)


def is_by_pymc_routines(fit: Fit) -> bool:
    return fit.engine == "pymc" and "routines" not in fit.details


def _routine(fit: Fit) -> str:
    by_pymc = is_by_pymc_routines(fit)
    if sampler := _sampler(fit):
        if by_pymc and sampler == "nutpie":
            return "nutpie, through PyMC"
        return "PyMC's sampler" if sampler == "pymc" else sampler
    if by_pymc and isinstance(fit.estimate, SkewedApproximation):
        return f"PyMC's ADVI, finished by {_FIXED_DRAWS}"
    if "integration" in fit.details:
        return _OURS
    return _ROUTINES.get((by_pymc, fit.method), _OURS)


def _log_density(fit: Fit) -> str:
    if fit.engine == "pymc":
        return "the PyMC model"
    compared = " and compared with the PyMC model's" * _was_compared_with_pymc(fit)
    return f"a log density compiled with Numba{compared}"
