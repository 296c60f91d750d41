"""From a spec's hyperparameters, smooths and horseshoe to priors, and the variables behind them."""

import math
from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NoReturn

from workbench.arrays import Array
from workbench.data.encoding import Encoding
from workbench.errors import WorkbenchError
from workbench.model import horseshoe
from workbench.model.family import DEFAULT_WIDTH
from workbench.model.variables import Parameter, Variable
from workbench.priors.prior import Horseshoe, Prior, WrittenPrior
from workbench.spec.schema import Spec

SMOOTH_SD = "smooth_sd"


def _multiplied_columns(encoding: Encoding) -> set[int]:
    """Those of the products of two or more numeric factors."""
    found, start = set[int](), int(encoding.has_intercept)
    for block in encoding.blocks:
        width = math.prod(factor.width for factor in block)
        if sum(factor.levels is None for factor in block) > 1:
            found.update(range(start, start + width))
        start += width
    return found


class LearnedPriors:
    """`encodings` are by the prefix of their coefficients' names, which is empty for the mean."""

    def __init__(self, spec: Spec, encodings: Mapping[str, Encoding]) -> None:
        self.spec = spec
        self._sd_of = {
            prefix + encoding.columns[j]: f"sd({prefix}{smooth})"
            for prefix, encoding in encodings.items()
            for smooth, columns in encoding.smooths.items()
            for j in columns
        }
        self._of_mean = {f"sd({smooth})": own for smooth, own in encodings[""].smooths.items()}
        self._multiplied = _multiplied_columns(encodings[""])
        self._horseshoe: str | None = None  # its key
        self._shrunk: list[int] = []
        self._columns = encodings[""].columns

    @property
    def smooth_keys(self) -> list[str]:
        return list(dict.fromkeys([*[SMOOTH_SD] * bool(self._sd_of), *self._sd_of.values()]))

    def _refuse(self, key: str, problem: str) -> NoReturn:
        raise WorkbenchError(f"{self.spec.place('priors', key)}: {problem}")

    def require_new_names(self, taken: Collection[str]) -> None:
        for name in (name for name in self.spec.hyperparameters if name in taken):
            self._refuse(
                name,
                f"{name} is already part of the model, so it cannot also be an argument of a "
                "prior. Give the hyperparameter another name.",
            )

    def written(self, key: str) -> WrittenPrior:
        """With any hyperparameter that was given as a number put in."""
        prior = self.spec.priors[key]
        if not isinstance(prior, Prior):
            return prior
        known = {}
        for argument, name in prior.parents.items():
            if name not in self.spec.hyperparameters:
                continue
            parent = self.spec.priors[name]
            if isinstance(parent, float):
                known[name], is_positive = parent, parent > 0
            elif isinstance(parent, Prior) and parent.kind.proper and not parent.noise_power:
                is_positive = parent.support[0] >= 0
            else:
                self._refuse(name, f"{parent} does not suit {name}. Give one like HalfNormal(1).")
            if argument in prior.kind.positive and not is_positive:
                self._refuse(
                    name,
                    f"{name} is the {argument} of {prior}, so it must be above 0, and {parent} "
                    "need not be. Use a prior such as HalfNormal(1).",
                )
        return prior.knowing(known)

    def of_smooth(self, name: str) -> Prior | None:
        """For a coefficient that a smooth penalises."""
        sd = self._sd_of.get(name)
        return Prior("Normal", {"mu": 0.0, "sigma": 1.0}, {"sigma": sd}) if sd else None

    def of_horseshoe(self, key: str, column: int) -> Prior:
        first = self._horseshoe = self._horseshoe or key
        if self.spec.priors[key] != self.spec.priors[first]:
            self._refuse(key, f"a model has one horseshoe. Write it as under {first!r}.")
        self._shrunk.append(column)
        return horseshoe.coefficient_prior(len(self._shrunk) - 1)

    def variables(
        self, smooth_sds: Mapping[str, Prior | None], sds: Array, spread: float, rows: float
    ) -> tuple[Variable, ...]:
        """`smooth_sds` are as written, `sds` the mean's columns', and `spread` the response's."""
        parameters = []
        for name, written in smooth_sds.items():
            # A wiggly curve needs an sd of many spreads, which a lighter tail would overrule.
            width = DEFAULT_WIDTH * (spread if name in self._of_mean else 1.0)
            if (own := self._of_mean.get(name)) and own[0] in self._multiplied:
                width /= math.hypot(*sds[own]) or 1.0  # the curve is in units of y over `by`
            default = Prior("HalfCauchy", {"beta": width})
            parameters.append(Parameter(name, written or default, is_default=written is None))
        named = {n: p for n in self.spec.hyperparameters if isinstance(p := self.written(n), Prior)}
        try:
            TopologicalSorter({n: list(p.parents.values()) for n, p in named.items()}).prepare()
        except CycleError as error:
            name = error.args[1][0]
            self._refuse(name, f"the prior of {name} leads back to {name}. Put in a number.")
        parameters += [Parameter(name, prior) for name, prior in named.items()]
        found = tuple(Variable.scalar(parameter, "hyperparameter") for parameter in parameters)
        if self._horseshoe is None:
            return found
        written_horseshoe = self.spec.priors[self._horseshoe]
        assert isinstance(written_horseshoe, Horseshoe)
        names, place = [self._columns[j] for j in self._shrunk], self.spec.place("priors")
        return found + horseshoe.horseshoe_variables(
            written_horseshoe, names, sds[self._shrunk], spread, rows, place
        )

    def warnings(self, coefficients: list[Parameter], sds: Array) -> list[str]:
        sharing: dict[str, list[int]] = {}
        for j, parameter in enumerate(coefficients):
            if (prior := parameter.prior) and parameter.name not in self._sd_of:
                scale = prior.parents.get(prior.kind.scale or "") or prior.parents.get("global")
                if scale and not prior.noise_power:
                    sharing.setdefault(scale, []).append(j)
        each = (([self._columns[j] for j in shared], sds[shared]) for shared in sharing.values())
        return [warning for columns in each for warning in horseshoe.uneven_columns(*columns)]
