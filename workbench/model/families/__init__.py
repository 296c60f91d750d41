"""One module for each family, named as in a spec and holding `FAMILY`."""

import pkgutil
from functools import cache
from importlib import import_module

from workbench.errors import WorkbenchError, suggest
from workbench.model.family import Family

NAMES = tuple(sorted(module.name for module in pkgutil.iter_modules(__path__)))

_OTHER_NAMES = {
    "normal": "gaussian",
    "linear": "gaussian",
    "logistic": "bernoulli",
    "student": "studentt",
    "t": "studentt",
    "negbinomial": "negativebinomial",
    "quasipoisson": "negativebinomial",
    "quasibinomial": "betabinomial",
    "ordinal": "cumulative",
    "ordered": "cumulative",
    "multinomial": "categorical",
    "softmax": "categorical",
    "log_normal": "lognormal",
    "log-normal": "lognormal",
    "beta_binomial": "betabinomial",
    "cox": "weibull",
    "zip": "zero_inflated_poisson",
    "hurdle_negativebinomial": "zero_inflated_negativebinomial",
    "zinb": "zero_inflated_negativebinomial",
}


@cache
def family_named(name: str) -> Family:
    return import_module(f"{__name__}.{name}").FAMILY


def find_family(name: str, place: str) -> Family:
    if name not in NAMES:
        hint = suggest(_OTHER_NAMES.get(name.casefold(), name), NAMES)
        raise WorkbenchError(f"{place}: there is no family {name!r}. {hint}")
    return family_named(name)
