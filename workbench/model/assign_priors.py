"""Give every parameter its prior: the one written for it, or the standard default."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from workbench.arrays import Array
from workbench.data.encoding import Encoding
from workbench.data.grouping import MEAN, EffectTarget, Grouping
from workbench.errors import WorkbenchError, suggest
from workbench.model.auxiliary_formulas import auxiliary_keys, auxiliary_term
from workbench.model.family import DEFAULT_WIDTH, Auxiliary, Family, ResponseScale
from workbench.model.formula_priors import COEFFICIENTS, FormulaPriors
from workbench.model.group_priors import GROUP_COR, GROUP_SD, group_term, prior_keys, sd_keys
from workbench.model.learned_priors import SMOOTH_SD, LearnedPriors
from workbench.model.links import IDENTITY, LOG, Link
from workbench.model.spreads import Spreads
from workbench.model.terms.group import Group
from workbench.model.variables import Parameter, Variable
from workbench.priors.prior import (
    Horseshoe,
    HorseshoePrior,
    Lkj,
    NormalInverseWishart,
    Penalty,
    Prior,
    WrittenPrior,
)
from workbench.spec.schema import Spec

MEAN_AND_COVARIANCE = "mu_cov"


@dataclass(frozen=True)
class FurtherParts:
    """What a spec adds to one linear predictor. Each grouping or encoding has its columns."""

    link: Link
    groupings: Sequence[tuple[Grouping, Array]]
    formulas: Mapping[str, tuple[Encoding, Array]]  # by auxiliary parameter
    has_offset: bool


def assign_priors(
    spec: Spec, family: Family, encoding: Encoding, spreads: Spreads, further: FurtherParts
) -> tuple[FormulaPriors, tuple[str, ...]]:
    """The priors, and warnings."""
    if family.multivariate:
        return _assign_multivariate(spec, encoding, spreads), ()
    assigner = _Assigner(spec, family, encoding, spreads, further)
    return assigner.assign(), tuple(assigner.warnings)


def _plain(name: str) -> str:
    """Spaces and backticks do not tell terms apart, nor does the order of an interaction."""
    return ":".join(sorted("".join(name.replace("`", "").split()).split(":")))


class _Assigner:
    def __init__(
        self,
        spec: Spec,
        family: Family,
        encoding: Encoding,
        spreads: Spreads,
        further: FurtherParts,
    ) -> None:
        self.spec, self.family, self.encoding = spec, family, encoding
        self.link, self.groupings, self.formulas = further.link, further.groupings, further.formulas
        self.width = len(encoding.columns)
        self.means, self.sds, self.count = spreads.mean, spreads.sd, spreads.count
        self.warnings: list[str] = []
        has_more = self.groupings or self.formulas or further.has_offset or family.categories
        is_plain = self.link is family.link and not has_more
        only_intercept = encoding.has_intercept and self.width == 1 and is_plain
        others = {f"{name}_": own for name, (own, _) in self.formulas.items()}
        self.learned = LearnedPriors(spec, {"": encoding} | others)
        self.keys = self._match_keys(only_intercept)
        self.is_lone = only_intercept and "Intercept" not in self.keys
        self.direct = self.is_lone and not family.direct_is_linked
        self.known = self._known_values()
        if spec.se:
            for target in self.keys.keys() & {"sigma", "sigma2"}:
                self._refuse(target, f"with `se: {spec.se}` there is no {target}. Remove one.")
        for target in self.keys.keys() - encoding.terms.keys():
            if (name := target.removesuffix("2")) in self.formulas:
                fix = f"Give priors for {name}_Intercept and {name}_{COEFFICIENTS} instead."
                self._refuse(target, f"{name} has a formula. {fix}")

    def assign(self) -> FormulaPriors:
        coefficients = [self._coefficient(j) for j in range(self.width)]
        given = {*self.known, *["sigma"] * bool(self.spec.se)}
        auxiliary = [self._auxiliary(e) for e in self.family.auxiliary if e.name not in given]
        at_means = self.encoding.has_intercept and self.width > 1 and coefficients[0].is_default
        self.warnings += self.learned.warnings(coefficients, self.sds)
        return FormulaPriors(
            (*coefficients, *auxiliary),
            self.known,
            self.direct,
            self.means[: self.width].copy() if at_means else None,
            groups=tuple(self._group(*each) for each in self.groupings),
            formulas={
                aux.name: auxiliary_term(aux, *own, self._proper_prior, self._scale().spread)
                for aux in self.family.auxiliary
                if (own := self.formulas.get(aux.name))
            },
            hyperparameters=self._hyperparameters(coefficients),
        )

    def _group(self, grouping: Grouping, design: Array) -> Group:
        def spread(target: EffectTarget) -> float:
            is_mean = target.parameter == MEAN or self.family.categories
            return self._linked_scale().spread if is_mean else 1.0

        keys = partial(sd_keys, grouping, is_shared=self.family.categories)
        targets = enumerate(grouping.column_targets)
        written = [self._sd(keys(j), may_be_flat=not target.prefix) for j, target in targets]
        return group_term(grouping, design, written, self._lkj(), spread)

    def _hyperparameters(self, coefficients: list[Parameter]) -> tuple[Variable, ...]:
        sds = {name: self._sd([name, SMOOTH_SD]) for name in self.learned.smooth_keys[1:]}
        is_scaled = sds or any(isinstance(p.prior, HorseshoePrior) for p in coefficients)
        spread = self._linked_scale().spread if is_scaled else 1.0
        return self.learned.variables(sds, self.sds, spread, self.count)

    def _proper_prior(self, targets: Sequence[str]) -> Prior | None:
        if penalised := self.learned.of_smooth(targets[0]):
            return penalised
        if (target := next((target for target in targets if target in self.keys), None)) is None:
            return None
        prior = self._distribution(target, None)
        if prior.noise_power:
            self._refuse(target, "only the mean's coefficients may depend on sigma. Give a number.")
        self._require_proper(target, prior)
        return prior

    def _require_proper(self, target: str, prior: Prior) -> None:
        if not prior.kind.proper:
            self._refuse(
                target,
                f"under {prior} this model may have no posterior, because its likelihood can level "
                "off. Give a proper prior, or leave it out for the default.",
            )

    def _is_group_key(self, target: str) -> bool:
        return target in self.keys and target not in (*self.encoding.terms, *self.encoding.columns)

    def _sd(self, targets: Sequence[str], *, may_be_flat: bool = False) -> Prior | None:
        if (target := next(filter(self._is_group_key, targets), None)) is None:
            return None
        prior = self._distribution(target, (0.0, np.inf))
        if prior.noise_power:
            self._refuse(
                target, "only a coefficient's scale may depend on sigma, not a group's sd."
            )
        if not may_be_flat:
            self._require_proper(target, prior)
        return prior

    def _lkj(self) -> Lkj | None:
        written = self._written(GROUP_COR) if self._is_group_key(GROUP_COR) else None
        if not isinstance(written, Lkj | None):
            self._refuse(GROUP_COR, f"{written} does not suit a correlation matrix. Use LKJ(2).")
        return written

    def _refuse(self, target: str, problem: str) -> NoReturn:
        raise WorkbenchError(f"{self.spec.place('priors', self.keys[target])}: {problem}")

    def _written(self, target: str) -> WrittenPrior:
        return self.learned.written(self.keys[target])

    def _match_keys(self, only_intercept: bool) -> dict[str, str]:
        """From each thing that was given a prior to the key as it was written."""
        own = [aux.name for aux in self.family.auxiliary]
        own += ["sigma2"] if "sigma" in own else []
        own += [k for name, (e, _) in self.formulas.items() for k in auxiliary_keys(name, e)]
        for column in set(self.encoding.columns) & {*own, COEFFICIENTS}:
            raise WorkbenchError(
                f"{self.spec.place('formula')}: the predictor {column!r} has the name of one of "
                f"the model's own parameters. Write I({column}), or rename the column."
            )
        targets = [*self.encoding.terms, *self.encoding.columns, *own]
        for grouping, _ in self.groupings:
            targets += prior_keys(grouping, is_shared=self.family.categories)
        targets.insert(0, self.family.direct_name if only_intercept else COEFFICIENTS)
        targets = list(dict.fromkeys([*targets, *self.learned.smooth_keys]))
        named = self.spec.hyperparameters
        self.learned.require_new_names(targets)
        keys: dict[str, str] = {}
        for key in (key for key in self.spec.priors if key not in named):
            target = _matching_target(key, targets)
            place = self.spec.place("priors", key)
            if target is None:
                hint = suggest(key, targets)
                if key == self.family.direct_name:
                    has_slopes = self.width > self.encoding.has_intercept
                    hint = "With predictors, give priors for Intercept and coefficients."
                    hint = hint if has_slopes else "This one has a link, so give one for Intercept."
                elif key.startswith("cor(") and GROUP_COR in targets:
                    hint = f"Correlations share one prior, as in `{GROUP_COR}: LKJ(2)`."
                elif key == GROUP_COR and self.groupings:
                    hint = "None of its group effects are correlated, so remove it."
                raise WorkbenchError(f"{place}: the model has no term or parameter {key!r}. {hint}")
            if target in keys:
                raise WorkbenchError(f"{place}: {keys[target]!r} already has a prior. Remove one.")
            keys[target] = key
        if only_intercept and {"Intercept", self.family.direct_name} <= keys.keys():
            raise WorkbenchError(
                f"{self.spec.place('priors', keys['Intercept'])}: Intercept and "
                f"{self.family.direct_name} are one parameter on two scales. Keep one of them."
            )
        return keys

    def _known_values(self) -> dict[str, float]:
        known = {}
        auxiliary = {aux.name for aux in self.family.auxiliary} | {"sigma2"}
        for target in self.keys:
            value = self._written(target)
            if not isinstance(value, int | float):
                continue
            if target not in auxiliary or target in self.encoding.columns:
                examples = {"p": "Beta(50, 50)", GROUP_COR: "LKJ(2)", GROUP_SD: "HalfNormal(1)"}
                is_sd = target.endswith((SMOOTH_SD, GROUP_SD)) or target.startswith("sd(")
                example = examples.get(GROUP_SD if is_sd else target, "Normal(0, 1)")
                self._refuse(
                    target, f"{value:g} is a number. Give a distribution, such as {example}."
                )
            if value <= 0:
                self._refuse(target, f"{target} is {value:g}, but it must be above 0.")
            if value >= self.family.auxiliary_link(target).domain[1]:
                self._refuse(target, f"{target} is {value:g}, but a chance must be below 1.")
            known[target] = float(value)
        if "sigma2" in known:
            known["sigma"] = known.pop("sigma2") ** 0.5
        return known

    def _scale(self) -> ResponseScale:
        mean, sd = float(self.means[self.width]), float(self.sds[self.width])
        scale = self.family.response_scale(mean, sd, float(self.means[-1]), self.count)
        if scale.spread > 0:
            return scale
        if "sigma" in self.known:
            return replace(scale, spread=self.known["sigma"])
        value = f" ({mean:g} in every row)" * (self.family.link is IDENTITY)
        cause = "is constant, apart from any zeros" if self.family.extra_zeros else "is constant"
        cause = "has only one row" if self.count == 1 else cause + value
        fix = "give sigma as a number under priors" if self._has_noise else "write every prior"
        raise WorkbenchError(
            f"{self.spec.place('formula')}: the response {self.encoding.responses[0]} {cause}, "
            f"so the data say nothing of its spread. Check the column, or {fix}."
        )

    def _linked_scale(self) -> ResponseScale:
        scale = self._scale()
        if self.link.resembles(self.family.link):
            return scale
        if not self.link.is_clipped:  # Normal noise around an exponential
            return ResponseScale(math.log(max(scale.centre, scale.spread / self.count**0.5)), 1.0)
        if self.family.link is LOG:
            return ResponseScale(mean := math.exp(scale.centre), mean * scale.spread)
        rate = (self.means[self.width] + 0.5 / self.count) / (self.means[-1] + 1 / self.count)
        return ResponseScale(float(self.link.apply(rate)), 0.5 if self.link.has_units else 1.0)

    def _coefficient(self, j: int) -> Parameter:
        column = self.encoding.columns[j]
        name = self.family.direct_name if self.is_lone else column
        is_intercept = self.encoding.has_intercept and j == 0
        if penalised := self.learned.of_smooth(name):
            return Parameter(name, penalised)
        candidates = [name]
        if not is_intercept:
            candidates += [term for term, places in self.encoding.terms.items() if j in places]
            candidates.append(COEFFICIENTS)
        target = next((c for c in candidates if c in self.keys), None)
        if target is None:
            return Parameter(name, self._default_coefficient(j, is_intercept), is_default=True)
        written = self._written(target)
        if isinstance(written, Penalty | Horseshoe) and is_intercept:
            self._refuse(target, f"{written} is for coefficients; give {name} a distribution.")
        if isinstance(written, Horseshoe):
            return Parameter(name, self.learned.of_horseshoe(self.keys[target], j))
        if isinstance(written, Penalty):
            if written.strength is None:
                self._refuse(target, f"{written} needs a number here, such as {written.kind}(1).")
            prior = written.as_prior()
            if not (self._has_noise or "sigma" in self.formulas):
                prior = prior.times_noise(0)
            return Parameter(name, self._with_known_noise(target, prior), penalty=written)
        prior = self._distribution(target, self.family.link.domain if self.direct else None)
        may_level_off = self.family.extra_zeros or self.family.categories or self.spec.censored
        falls_quickly = self.link.is_clipped and not self.family.auxiliary and self.family.discrete
        if may_level_off or not (self.link.resembles(self.family.link) or falls_quickly):
            self._require_proper(target, prior)
        has_tail = self.family.link is not IDENTITY and not self.family.discrete
        if self.direct and has_tail and not prior.kind.proper:
            self._refuse(
                target,
                f"under {prior} there may be no posterior, because the data never rule out a huge "
                f"{name}. Give a proper prior, or leave it out for the default.",
            )
        return Parameter(name, self._with_known_noise(target, prior))

    def _default_coefficient(self, j: int, is_intercept: bool) -> Prior:
        scale = self._linked_scale()
        if self.direct:
            return self.family.direct_default(scale)
        if is_intercept:
            return Prior("Normal", {"mu": scale.centre, "sigma": DEFAULT_WIDTH * scale.spread})
        sd = float(self.sds[j])
        if sd == 0:
            sd = abs(float(self.means[j])) or 1.0
            self.warnings.append(
                f"{self.encoding.columns[j]} is {self.means[j]:g} in every row, so its default "
                f"prior takes its sd to be {sd:g}. Remove the term, or write its prior."
            )
        return Prior("Normal", {"mu": 0.0, "sigma": DEFAULT_WIDTH * scale.spread / sd})

    def _auxiliary(self, aux: Auxiliary) -> Parameter:
        name = "sigma2" if aux.name == "sigma" and "sigma2" in self.keys else aux.name
        if name not in self.keys:
            return Parameter(name, aux.default(self._scale()), is_default=True)
        prior = self._distribution(name, aux.link.domain)
        if prior.noise_power:
            self._refuse(name, f"only a coefficient's scale may depend on sigma, not {name}'s.")
        if not prior.kind.proper and (aux.name != "sigma" or self.spec.censored):
            self._refuse(
                name,
                f"under {prior} there is no posterior, because the data never rule out a huge "
                f"{name}. Give a proper prior, or leave it out for the default.",
            )
        return Parameter(name, prior)

    def _distribution(self, target: str, domain: tuple[float, float] | None) -> Prior:
        prior = self._written(target)
        if not isinstance(prior, Prior):
            self._refuse(target, f"{prior} does not suit {target}. Give a distribution.")
        if domain and (prior.support[0] < domain[0] or prior.support[1] > domain[1]):
            allowed, example = ("positive", "HalfNormal(1) or Gamma(2, 1)")
            if domain[1] == 1:
                allowed, example = ("between 0 and 1", "Beta(2, 2)")
            self._refuse(
                target,
                f"{prior} has the wrong support: {target} must be {allowed}. Use a prior such as "
                f"{example}.",
            )
        return prior

    @property
    def _has_noise(self) -> bool:
        is_by_row = self.spec.se or "sigma" in self.formulas
        return any(aux.name == "sigma" for aux in self.family.auxiliary) and not is_by_row

    def _with_known_noise(self, target: str, prior: Prior) -> Prior:
        if prior.noise_power and self.spec.se:
            self._refuse(target, "with `se` there is no sigma. Give the scale as a number.")
        if prior.noise_power and "sigma" in self.formulas:
            self._refuse(target, "sigma has a formula, so it differs by row. Give a number.")
        if prior.noise_power and not self._has_noise:
            self._refuse(
                target, f"the {self.family.name} family has no sigma. Give the scale as a number."
            )
        if "sigma" in self.known:
            return prior.knowing({"sigma": self.known["sigma"]})
        return prior


def _matching_target(key: str, targets: list[str]) -> str | None:
    if key in targets:
        return key
    for simplify in (_plain, lambda name: _plain(name.casefold())):
        matches = [target for target in targets if simplify(target) == simplify(key)]
        if len(matches) == 1:
            return matches[0]
    return None


def _assign_multivariate(spec: Spec, encoding: Encoding, spreads: Spreads) -> FormulaPriors:
    names = encoding.responses
    if encoding.columns != ("Intercept",) or len(names) < 2:
        raise WorkbenchError(
            f"{spec.place('formula')}: {spec.formula!r} does not suit a multivariate Gaussian. "
            "List two or more responses and no predictors, as in `height + weight ~ 1`."
        )
    for key in spec.priors.keys() - {MEAN_AND_COVARIANCE}:
        raise WorkbenchError(
            f"{spec.place('priors', key)}: the model has no parameter {key!r}. Give one prior, "
            f"`{MEAN_AND_COVARIANCE}: NormalInverseWishart(mu=..., kappa=..., nu=..., psi=...)`."
        )
    prior: Any = spec.priors.get(MEAN_AND_COVARIANCE)
    is_default = prior is None
    if is_default:
        prior = _default_multivariate(spec, names, spreads.mean[1:-1], spreads.sd[1:-1])
    elif not isinstance(prior, NormalInverseWishart) or len(prior.mu) != len(names):
        raise WorkbenchError(
            f"{spec.place('priors', MEAN_AND_COVARIANCE)}: {prior} does not suit {len(names)} "
            f"responses. Give a NormalInverseWishart whose mu has {len(names)} entries."
        )
    labels = [f"mu[{name}]" for name in names]
    labels += [f"cov[{a}, {b}]" for i, a in enumerate(names) for b in names[: i + 1]]
    return FormulaPriors(tuple(Parameter(n, None, is_default) for n in labels), joint_prior=prior)


def _default_multivariate(
    spec: Spec, names: tuple[str, ...], means: Array, sds: Array
) -> NormalInverseWishart:
    """The weakest prior under which the covariance has a mean: the sample variances."""
    for j in np.flatnonzero(sds == 0):
        raise WorkbenchError(
            f"{spec.place('formula')}: the response {names[j]} is constant ({means[j]:g} in "
            "every row). Leave it out of the formula."
        )
    psi = tuple(tuple(row) for row in np.diag(sds**2).tolist())
    return NormalInverseWishart(tuple(means.tolist()), 1 / DEFAULT_WIDTH**2, len(names) + 2.0, psi)
