"""The resolved model: a family whose arguments are predictors, variables or known numbers.

`theta` always means every parameter on its natural scale, packed along the last axis in the order
of `Model.names`. Only `Model.named` and the GLM view know where a variable lies in it.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any, Self

import numpy as np
from scipy import linalg

from workbench.arrays import Array
from workbench.data.dataset import DataSummary
from workbench.data.encoding import Encoding
from workbench.data.grouping import MEAN
from workbench.data.training import Input
from workbench.formatting import format_number
from workbench.model.cutpoints import CUTPOINTS, GAPS, cutpoint_names, cutpoint_prior
from workbench.model.families import family_named
from workbench.model.family import Family, ResponseDistribution
from workbench.model.group_priors import described_group_priors
from workbench.model.rows import Covariates, Rows, RowStream
from workbench.model.space import BoxSpace, CholeskySpace, Space
from workbench.model.terms import Predictor, Term
from workbench.model.terms.group import Group
from workbench.model.terms.linear import Constant
from workbench.model.variables import ROLES, NamedDraws, Parameter, Role, Variable
from workbench.priors.prior import NormalInverseWishart

type Argument = Predictor | Variable | float


@dataclass(frozen=True)
class Model:
    family_name: str
    encoding: Encoding  # of the response's formula
    mean: Predictor
    auxiliary: dict[str, Argument]  # the family's other arguments. `sigma` may hold `sigma2`.
    rows: Rows  # all the rows, or a seeded sample of them where `row_count` is larger
    row_count: int
    data: DataSummary
    hyperparameters: tuple[Variable, ...] = ()  # those that belong to no term
    size_column: str | None = None
    warnings: tuple[str, ...] = ()
    stream: RowStream | None = field(default=None, compare=False, metadata={"saved": False})

    @property
    def family(self) -> Family:
        family = family_named(self.family_name)
        return family.adapted(self.mean.link, self.data.categories) if family.categories else family

    @property
    def gaps(self) -> Variable | None:
        """Those between an ordinal model's cutpoints."""
        return found if isinstance(found := self.auxiliary.get(GAPS), Variable) else None

    @cached_property
    def observation_count(self) -> float:
        """With each row counted by its weight."""
        return self.row_count * (
            1 if self.rows.weights is None else float(self.rows.weights.mean())
        )

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(term for predictor in self.predictors.values() for term in predictor.terms)

    @cached_property
    def inputs(self) -> dict[str, Input]:
        """The user's columns that a prediction needs."""
        found: dict[str, Input] = {}
        for name, seen in (pair for term in self.terms for pair in term.inputs.items()):
            if name not in found or (found[name].groups and not seen.groups):
                found[name] = seen
        return found

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        return tuple(term for term in self.terms if isinstance(term, Group))

    @cached_property
    def predictors(self) -> dict[str, Predictor]:
        """By parameter, with the mean's first."""
        others = {k: v for k, v in self.auxiliary.items() if isinstance(v, Predictor)}
        return {MEAN: self.mean, **others}

    @cached_property
    def coupled(self) -> tuple[str, ...]:
        """The predictors in which a hierarchy's solvers expand the likelihood.

        That is the mean's alone, unless categories, or another's group effects or learned priors,
        call for them all.
        """
        others = (v for term in self.terms[1:] for v in term.variables if v.role == "coefficient")
        is_learned = any(variable.parents for variable in others)
        if self.family.categories or is_learned or any(t.grouping.targets for t in self.groups):
            return tuple(name for name, each in self.predictors.items() if each.terms[0].variables)
        return (MEAN,)

    @cached_property
    def coupled_count(self) -> int:
        """How many coefficients those have. They are the first in theta."""
        return sum(len(self.predictors[p].terms[0].variables[0].parameters) for p in self.coupled)

    def coupled_design(self) -> Array:
        """Of those coefficients, as (coupled, rows, coefficients)."""
        designs = [self.rows.encoded[self.predictors[p].terms[0].name] for p in self.coupled]
        whole = linalg.block_diag(*designs) if len(designs) > 1 else designs[0]
        return whole.reshape(len(designs), len(self.rows), -1)

    def targets_of(self, term: Group) -> list[int]:
        """For each of its columns, the place among `coupled` of the predictor that it adds to."""
        return [self.coupled.index(target.parameter) for target in term.grouping.column_targets]

    @property
    def is_thinned(self) -> bool:
        """Whether latent values may be kept for only some draws, as the others do not need them."""
        return bool(self.groups) and all(v.role != "latent" for v in self.hyperparameters)

    @property
    def direct(self) -> bool:
        """Whether the one coefficient is the mean or rate itself (`p`, `mu`), not its link."""
        return isinstance(self.mean.terms[0], Constant) and not self.family.multivariate

    @cached_property
    def fixed_size(self) -> float | None:
        """The trials of every row, if the spec gave a number in place of their column."""
        name = self.size_column or ""
        return float(name) if name.isdecimal() and np.all(self.rows.size == float(name)) else None

    @cached_property
    def known(self) -> dict[str, float]:
        """The auxiliary parameters that were given as numbers."""
        return {k: v for k, v in self.auxiliary.items() if isinstance(v, int | float)}

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """In the order of theta."""
        found = [variable for term in self.terms for variable in term.variables]
        found += [value for value in self.auxiliary.values() if isinstance(value, Variable)]
        return tuple(sorted((*found, *self.hyperparameters), key=lambda v: ROLES.index(v.role)))

    @cached_property
    def parents_first(self) -> tuple[Variable, ...]:
        """The variables, each after those that its prior depends on."""
        named = {variable.name: variable for variable in self.variables}
        if isinstance(noise := self.auxiliary.get("sigma"), Variable):
            aliases = {"sigma": noise.name, "sigma2": noise.name}
        else:
            aliases = {}
        # Scalars go first, so that the order does not turn on which priors are nested.
        graph = {
            v.name: [name for p in sorted(v.parents) if (name := aliases.get(p, p)) in named]
            for v in sorted(self.variables, key=lambda v: bool(v.dims))
        }
        return tuple(named[name] for name in TopologicalSorter(graph).static_order())

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each variable lies in theta."""
        ends = np.cumsum([len(variable.parameters) for variable in self.variables]).tolist()
        pairs = zip(self.variables, ends, strict=True)
        return {v.name: slice(end - len(v.parameters), end) for v, end in pairs}

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(p for variable in self.variables for p in variable.parameters)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    def names_of(self, *roles: Role) -> tuple[str, ...]:
        return tuple(p.name for v in self.variables if v.role in roles for p in v.parameters)

    @property
    def has_variance_prior(self) -> bool:
        return "sigma2" in self.spans

    @cached_property
    def reported_names(self) -> tuple[str, ...]:
        """Every parameter but the latent ones, then sigma if it is derived from sigma2."""
        renamed = {old: new for term in self.terms for old, new in term.reported_names.items()}
        if self.gaps:
            own = (self.names[0], *(parameter.name for parameter in self.gaps.parameters))
            renamed |= zip(own, cutpoint_names(len(own)), strict=True)
        names = (renamed.get(self.names[j], self.names[j]) for j in self.reported_places)
        return (*names, *["sigma"] * self.has_variance_prior)

    @cached_property
    def reported_places(self) -> list[int]:
        """Where each lies in theta. Only an ordinal model's intercept moves, to its cutpoints."""
        places = list(range(len(self.names_of(*ROLES[:-1]))))
        if self.gaps:
            places.insert(self.spans[GAPS].start - 1, places.pop(0))
        return places

    @property
    def common_count(self) -> int:
        """How many parameters come before the latent ones."""
        return len(self.reported_names) - self.has_variance_prior

    def reported(self, theta: Array) -> Array:
        """The values of `reported_names`, along the last axis."""
        found = theta[..., : self.common_count]
        if derived := [term for term in self.terms if term.reported_names]:
            values, found = self.named(found), found.copy()
            for name, value in (pair for t in derived for pair in t.reported(values).items()):
                found[..., self.spans[name].start] = value
        if self.gaps:
            found, span = found[..., self.reported_places], self.spans[GAPS]
            found[..., span.start - 1] *= -1
            cutpoints = found[..., span.start - 1 : span.stop]
            cutpoints[...] = np.cumsum(cutpoints, axis=-1)
        if not self.has_variance_prior:
            return found
        return np.concatenate([found, np.sqrt(theta[..., self.spans["sigma2"]])], axis=-1)

    def named(self, theta: Array) -> NamedDraws:
        """Each variable's values, with the known ones and a derived sigma.

        `theta` may stop short of the latent variables, which are then left out.
        """
        values = {name: np.asarray(value) for name, value in self.known.items()}
        is_whole = theta.shape[-1] > self.common_count
        given = (v for v in self.variables if is_whole or v.role != "latent")
        values |= {v.name: v.shaped(theta[..., self.spans[v.name]]) for v in given}
        if self.has_variance_prior:
            with np.errstate(invalid="ignore"):
                values["sigma"] = np.sqrt(values["sigma2"])
        return values

    def total(
        self, parameter: str, values: NamedDraws, rows: Covariates, *, with_groups: bool = True
    ) -> Array:
        """The sum of a predictor's terms, on its link's scale."""
        own = (t for t in self.predictors[parameter].terms if not isinstance(t, Group))
        parts = [term.evaluate(values, rows.encoded[term.name]) for term in own]
        for term in self.groups if with_groups else ():
            if term.grouping.columns_of(parameter).stop:
                parts.append(term.evaluate(values, rows.encoded[term.name], parameter))
        return sum(parts[1:], parts[0])

    def totals(self, values: NamedDraws, rows: Covariates, *, with_groups: bool = True) -> Array:
        """Of the `coupled` predictors, as (..., coupled, rows)."""
        each = [self.total(name, values, rows, with_groups=with_groups) for name in self.coupled]
        return np.stack(np.broadcast_arrays(*each), axis=-2) if each[1:] else each[0][..., None, :]

    def predict(
        self, values: NamedDraws, rows: Covariates, total: Array | None = None
    ) -> ResponseDistribution:
        """The response's distribution at each draw and row. `total` replaces the mean's terms."""
        return self._predict(values, rows, {} if total is None else {MEAN: total})

    def predict_at(
        self, values: NamedDraws, rows: Covariates, totals: Array
    ) -> ResponseDistribution:
        """With these in place of `totals`."""
        given = {name: totals[..., k, :] for k, name in enumerate(self.coupled)}
        return self._predict(values, rows, given)

    def _predict(
        self, values: NamedDraws, rows: Covariates, given: Mapping[str, Array]
    ) -> ResponseDistribution:
        totals = {
            p: given[p] if p in given else self.total(p, values, rows) for p in self.predictors
        }
        eta = self.mean.link.to(self.family.link, totals[MEAN])
        auxiliary: dict[str, Any] = dict(self.known)
        for name, argument in self.auxiliary.items():
            if isinstance(argument, Predictor):
                auxiliary[name] = argument.link.invert(totals[name])
            elif isinstance(argument, Variable):
                auxiliary[name] = values[name] if argument.dims else values[name][..., None]
        return ResponseDistribution(self.family, eta, rows.size, auxiliary)

    def log_likelihood(self, theta: Array, rows: Rows) -> Array:
        """Shape (..., rows). For references and analyses; inference has its own."""
        return self.log_likelihood_at(self.named(theta), rows)

    def total_log_likelihood(self, theta: Array, rows: Rows) -> Array:
        if rows.weights is not None or rows.censoring is not None:
            return self.log_likelihood(theta, rows).sum(axis=-1)
        law = self.predict(self.named(theta), rows)
        return self.family.total_log_likelihood(rows.response, law.eta, law.size, **law.auxiliary)

    def log_likelihood_at(
        self, values: NamedDraws, rows: Rows, total: Array | None = None
    ) -> Array:
        """Each row's part of the log joint density, with arguments as for `predict`."""
        return _counted(self.predict(values, rows, total), rows)

    def log_likelihood_of(self, values: NamedDraws, rows: Rows, totals: Array) -> Array:
        """The same, with arguments as for `predict_at`."""
        return _counted(self.predict_at(values, rows, totals), rows)

    def described_priors(self) -> dict[str, str]:
        """Every prior in words, the defaults included, and the values that are known."""
        described: dict[str, str] = {}
        for variable in self.variables:
            if variable.role == "group_scale":
                described |= next(
                    described_group_priors(t)
                    for t in self.groups
                    if variable.name in t.reported_names
                )
            elif variable is self.gaps:
                prior, direction = cutpoint_prior(self.variables[0])
                where = " less the predictor at the columns' means" * bool(direction[1:].any())
                del described[self.names[0]]
                described[CUTPOINTS] = f"{prior} for each{where}, sorted"
            elif isinstance(variable.joint_prior, NormalInverseWishart):
                described["mu_cov"] = str(variable.joint_prior)
            elif variable.joint_prior and variable.parameters[0].is_default:
                for name, prior in variable.marginal_priors.items():
                    described[name] = f"{prior} correlated with the other coefficients"
            elif variable.role != "latent":
                for p in variable.parameters:
                    described[p.name] = str(p.prior or "an earlier run's posterior")
                if variable.centre is not None:
                    described[variable.parameters[0].name] += " at the predictors' means"
        return described | {name: format_number(value) for name, value in self.known.items()}

    @cached_property
    def is_proper(self) -> bool:
        """Whether the prior integrates to one, so that the evidence exists."""
        own = (p for v in self.variables if v is not self.gaps for p in v.parameters)
        return all(p.prior is None or p.prior.kind.proper for p in own)

    @property
    def has_all_rows(self) -> bool:
        return len(self.rows) == self.row_count

    @cached_property
    def space(self) -> Space:
        if self.family.multivariate:
            return CholeskySpace(len(self.encoding.responses))
        return BoxSpace(tuple(parameter.support for parameter in self.parameters))

    def reduce[T](self, summarise: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        """Fold a mergeable summary over every row, wherever the rows are kept."""
        if self.stream is not None:
            return self.stream.reduce(summarise, merge)
        if not self.has_all_rows:
            raise ValueError(
                "A saved model that keeps only a sample of its rows cannot be refitted."
            )
        return self.rows.reduce(summarise, merge)

    def with_rows(self, rows: Rows) -> Self:
        """The same terms and priors on other, already encoded rows."""
        return replace(self, rows=rows, row_count=len(rows), stream=None)

    def without_latents(self) -> Self:
        """For the names, priors and space of the common parameters. It cannot predict."""

        def common(term: Term) -> Term:
            return replace(term, variables=tuple(v for v in term.variables if v.role != "latent"))

        mean = replace(self.mean, terms=tuple(map(common, self.mean.terms)))
        kept = tuple(variable for variable in self.hyperparameters if variable.role != "latent")
        return replace(self, mean=mean, hyperparameters=kept)

    def without_groups(self) -> Self:
        terms = tuple(term for term in self.mean.terms if not isinstance(term, Group))
        return replace(self, mean=replace(self.mean, terms=terms))

    def with_variables(self, variables: Iterable[Variable]) -> Self:
        """With these in place of the variables of the same names, as for other priors."""
        new: Mapping[str, Variable] = {variable.name: variable for variable in variables}

        def swapped(old: tuple[Variable, ...]) -> tuple[Variable, ...]:
            return tuple(new.get(variable.name, variable) for variable in old)

        def changed(argument: Any) -> Any:
            if isinstance(argument, Predictor):
                terms = (replace(t, variables=swapped(t.variables)) for t in argument.terms)
                return replace(argument, terms=tuple(terms))
            return swapped((argument,))[0] if isinstance(argument, Variable) else argument

        return replace(
            self,
            mean=changed(self.mean),
            auxiliary={name: changed(argument) for name, argument in self.auxiliary.items()},
            hyperparameters=swapped(self.hyperparameters),
        )


def _counted(law: ResponseDistribution, rows: Rows) -> Array:
    each = law.log_probability(rows.response, rows.censoring)
    return each if rows.weights is None else each * rows.weights
