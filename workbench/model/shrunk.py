"""A model split as a mixed model is: coefficients that are random effects, and all the rest."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from workbench.arrays import Array
from workbench.data.grouping import MEAN
from workbench.model.hyperparameters import is_learned
from workbench.model.model import Model
from workbench.model.terms import Term
from workbench.model.terms.offset import Offset
from workbench.model.variables import Variable
from workbench.priors.prior import Prior


class ShrunkSplit:
    """For a model whose learned priors are all Normal, and all on coefficients.

    Attributes:
        shrunk: The places in theta of the coefficients that have those priors.
        kept: Those of the other common parameters, which are the theta of `fixed`.
        scales: The hyperparameters that are an sd. Any other is a mean.
    """

    def __init__(self, model: Model) -> None:
        self.model, learned = model, list(map(is_learned, model.parameters[: model.common_count]))
        is_shrunk = learned & (np.arange(len(learned)) < len(model.names_of("coefficient")))
        self.shrunk, self.kept = np.flatnonzero(is_shrunk), np.flatnonzero(~is_shrunk)
        self._alike: dict[str, tuple[Prior, list[int]]] = {}
        for i, j in enumerate(self.shrunk):
            prior = model.parameters[j].prior
            assert prior is not None
            self._alike.setdefault(repr(prior), (prior, []))[1].append(i)
        sds = {prior.parents.get("sigma") for prior, _ in self._alike.values()}
        self.scales = [name for name in model.names_of("hyperparameter") if name in sds]

    @cached_property
    def fixed(self) -> Model:
        """Without the shrunk coefficients and their columns."""
        model, encoded = self.model, dict(self.model.rows.encoded)
        variables = list[Variable]()
        for predictor in model.predictors.values():
            term = predictor.terms[0]
            for variable in term.variables:
                own = np.flatnonzero([not is_learned(p) for p in variable.parameters])
                if len(own) < len(variable.parameters):
                    encoded[term.name] = encoded[term.name][:, own]
                    variables.append(_part(variable, own))
        return model.with_variables(variables).with_rows(replace(model.rows, encoded=encoded))

    @property
    def leaves_columns(self) -> bool:
        """Whether every linear term of `fixed` still has one, as most analyses assume."""
        return all(variable.parameters for variable in self.fixed.variables)

    def given_shrunk(self, theta: Array) -> tuple[Model, Array]:
        """`fixed`, with the shrunk part of each predictor as an offset, and its own whole theta."""
        model, fixed, part = self.model, self.fixed, np.delete(theta, self.shrunk)
        terms, encoded = {}, dict(fixed.rows.encoded)
        for key, predictor in fixed.predictors.items():
            whole = model.total(key, model.named(theta), model.rows)
            encoded[name := f"shrunk {key}"] = whole - fixed.total(
                key, fixed.named(part), fixed.rows
            )
            terms[key] = (*predictor.terms, Offset(name, (), "", {}))
        return with_terms(fixed, terms).with_rows(replace(fixed.rows, encoded=encoded)), part

    def normals(self, kept: Array) -> tuple[Array, Array]:
        """Each shrunk coefficient's prior mean and sd."""
        values, found = self.fixed.named(kept), np.empty((2, len(self.shrunk)))
        for prior, which in self._alike.values():
            arguments = prior.given(values)
            found[0, which], found[1, which] = arguments["mu"], arguments["sigma"]
        return found[0], found[1]

    def joined(self, kept: Array, shrunk: Array) -> Array:
        """All the common parameters."""
        theta = np.empty(self.model.common_count)
        theta[self.kept], theta[self.shrunk] = kept, shrunk
        return theta


def with_terms(model: Model, terms: Mapping[str, tuple[Term, ...]]) -> Model:
    """With these in place of each predictor's."""
    new = {key: replace(predictor, terms=terms[key]) for key, predictor in model.predictors.items()}
    others = {key: new.get(key, argument) for key, argument in model.auxiliary.items()}
    return replace(model, mean=new[MEAN], auxiliary=others)


def _part(variable: Variable, own: Array) -> Variable:
    return replace(
        variable,
        parameters=tuple(variable.parameters[j] for j in own),
        dims={name: tuple(labels[j] for j in own) for name, labels in variable.dims.items()},
        centre=None if variable.centre is None else variable.centre[own],
    )
