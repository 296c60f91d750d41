"""The keys of a spec, their types and their defaults."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    GetJsonSchemaHandler,
    GetPydanticSchema,
    PlainValidator,
    PrivateAttr,
    field_validator,
    model_validator,
)

from workbench.errors import WorkbenchError
from workbench.priors.prior import (
    Horseshoe,
    Lkj,
    NormalInverseWishart,
    Penalty,
    Prior,
    WrittenPrior,
)
from workbench.spec import limits
from workbench.spec.data_spec import MISSING_DESCRIPTION, DataSpec
from workbench.spec.document import Origin
from workbench.spec.effects import EffectRequests
from workbench.spec.methods import DEFAULT_METHODS, OPTIONS, Options, parse_methods
from workbench.spec.priors import parse_prior
from workbench.spec.section import WHOLE, BadValueError, Key, Label, SpecSection, as_tuple, shown

__all__ = ["DataSpec", "PenaltyChoice", "Spec"]

VERSION = 1


def _prior(written: object) -> WrittenPrior:
    if isinstance(written, str | Prior | Penalty | Horseshoe | Lkj | NormalInverseWishart):
        try:
            return parse_prior(str(written))
        except WorkbenchError as error:
            raise BadValueError(str(error)) from None
    if isinstance(written, int | float) and not isinstance(written, bool):
        if abs(written) < 1e308 and math.isfinite(written):
            return float(written)
        raise BadValueError(f"a known value must be a finite number, not {shown(written)}.")
    raise BadValueError(
        f"expected a prior such as Normal(0, 1), or a number, but found {shown(written)}."
    )


def _default_methods(so_far: dict[str, Any]) -> dict[str, Options]:
    """A horseshoe's posterior has many peaks, and is nothing like a Normal."""
    is_sparse = any(isinstance(prior, Horseshoe) for prior in so_far.get("priors", {}).values())
    return parse_methods("nuts" if is_sparse else DEFAULT_METHODS)


def _joined(formulas: object) -> object:
    if isinstance(formulas, list | tuple) and all(isinstance(each, str) for each in formulas):
        return "; ".join(formulas)
    return formulas


def _named_in(prior: WrittenPrior) -> list[str]:
    parents = prior.parents.values() if isinstance(prior, Prior) else ()
    return [name for name in parents if name not in ("sigma", "sigma2")]


def _describe_methods(_: object, handler: GetJsonSchemaHandler) -> dict[str, Any]:
    name = {"enum": list(OPTIONS)}
    with_options = {
        "type": "object",
        "additionalProperties": False,
        "minProperties": 1,
        "properties": {
            method: {"anyOf": [options.model_json_schema(), {"type": "null"}]}
            for method, options in OPTIONS.items()
        },
    }
    listed = {"type": "array", "minItems": 1, "items": {"anyOf": [name, with_options]}}
    one = f"({'|'.join(OPTIONS)})"
    with_commas = {"type": "string", "pattern": f"^{one}([, ]+{one})+$"}
    return {"anyOf": [name, with_commas, listed, with_options]}


def _allow_empty_keys(schema: dict[str, Any]) -> None:
    for key in ("priors", "reference_levels"):
        schema["properties"][key]["type"] = ["object", "null"]


_Prior = Annotated[WrittenPrior, PlainValidator(_prior, json_schema_input_type=str | float)]
_Methods = Annotated[
    dict[str, Options],
    PlainValidator(parse_methods),
    GetPydanticSchema(get_pydantic_json_schema=_describe_methods),
]
_Formulas = Annotated[
    str, Field(min_length=1), BeforeValidator(_joined, json_schema_input_type=str | list[str])
]
_Texts = Annotated[
    tuple[str, ...],
    Field(max_length=limits.MOST_QUESTIONS),
    BeforeValidator(as_tuple, json_schema_input_type=list[str] | str | None),
]
_Strengths = Annotated[
    list[Annotated[float, Field(gt=0)]],
    Field(min_length=1, max_length=limits.MOST_PENALTY_STRENGTHS),
]
_Data = Annotated[
    DataSpec, BeforeValidator(lambda written: written, json_schema_input_type=str | DataSpec)
]


class PenaltyChoice(SpecSection):
    """How the strength of `Ridge(auto)` or `Lasso(auto)` is chosen."""

    by: Literal["cv", "validation", "evidence"] = Field(
        default="cv", description="Cross-validation, one 80/20 split, or the evidence."
    )
    folds: Annotated[int, Field(ge=2, le=limits.MOST_FOLDS), WHOLE] = Field(
        default=10, description="The number of cross-validation folds."
    )
    rule: Literal["min", "one_se"] = Field(
        default="min",
        description="The lowest risk, or the strongest penalty within one standard error of it.",
    )
    grid: _Strengths | None = Field(
        default=None, description="The strengths to try. By default, chosen to suit the data."
    )


class Censoring(SpecSection):
    """Each is a condition, or a column of 0s and 1s."""

    left: str | None = Field(default=None, description="The real value is below the one given.")
    right: str | None = Field(default=None, description="The real value is above the one given.")

    @classmethod
    def _expand_shorthand(cls, written: Any) -> Any:
        return {"right": written} if isinstance(written, str) else written


_Censoring = Annotated[
    Censoring, BeforeValidator(lambda written: written, json_schema_input_type=str | Censoring)
]
_Levels = Annotated[
    tuple[Label, ...],
    Field(max_length=limits.MOST_CATEGORIES),
    BeforeValidator(as_tuple, json_schema_input_type=list[str | float | bool] | None),
]


class SubsetOptions(SpecSection):
    """Which subsets the study `subsets` averages over."""

    keep_main_effects: bool = Field(
        default=False, description="An interaction enters only with the formula's terms inside it."
    )


class Spec(SpecSection, json_schema_extra=_allow_empty_keys):
    """A Bayesian model, its data, and the methods to fit it by."""

    version: Annotated[int, Field(ge=1, le=VERSION), WHOLE] = Field(
        default=VERSION, description="The version of the spec format."
    )
    name: Label = Field(
        default="model", description="The run's title and folder. By default, the file's name."
    )
    family: str = Field(
        min_length=1, description="The response's distribution, such as bernoulli or gaussian."
    )
    formula: _Formulas = Field(
        description="The response and predictors, as in y ~ x. A list may add others: sigma ~ x."
    )
    link: str | None = Field(
        default=None, description="logit, probit, cloglog, log or identity, as the family allows."
    )
    data: _Data | None = Field(
        default=None, description="A path, a path with reader options, or inline columns."
    )
    subset: str | None = Field(
        default=None, min_length=1, description="Use only the rows that meet this condition."
    )
    missing: Literal["drop", "error"] = Field(default="drop", description=MISSING_DESCRIPTION)
    success: Label | None = Field(
        default=None, description="The value of a two-valued response that counts as success."
    )
    reference_levels: dict[str, Label] = Field(
        default_factory=dict, description="For a categorical column, the level to compare with."
    )
    trials: Label | None = Field(default=None, description="The column, or number, of trials.")
    exposure: Label | None = Field(default=None, description="A count's column of exposures.")
    se: Label | None = Field(
        default=None, description="The column of known noise sds, as in a meta-analysis."
    )
    weights: Label | None = Field(
        default=None, description="The column that says how many times each row counts."
    )
    censored: _Censoring | None = Field(
        default=None,
        description="A condition for rows whose real value is higher, or {left: ..., right: ...}.",
    )
    levels: _Levels = Field(default=(), description="The response's categories, lowest first.")
    order: Label | None = Field(
        default=None, description="The column of numbers or dates that puts the rows in time order."
    )
    priors: dict[str, _Prior] = Field(
        default_factory=dict,
        description="For each parameter, a prior such as Normal(0, 1), or a known value.",
    )
    prior_from: str | None = Field(
        default=None,
        min_length=1,
        description="A saved run's folder, whose conjugate posterior is this spec's prior.",
    )
    methods: _Methods = Field(
        default_factory=_default_methods,
        description="Names of methods, or a mapping to their options. By default map, advi, nuts.",
    )
    engine: Literal["auto", "pymc"] = Field(
        default="auto",
        description="auto uses a compiled kernel where the model has one. pymc never does.",
    )
    choose_penalty: PenaltyChoice = Field(
        default_factory=PenaltyChoice, description="How Ridge(auto) or Lasso(auto) is chosen."
    )
    by: Label | None = Field(default=None, description="Fit each group in this column separately.")
    control: Label | None = Field(
        default=None, description="The group of `by` that the others are compared with."
    )
    effects: EffectRequests = Field(
        default=(), description="Columns, or {of, from, to, by, as}. The first leads the report."
    )
    questions: _Texts = Field(
        default=(), description="Questions to put to the posterior, such as p > 0.5."
    )
    studies: _Texts = Field(default=(), description="Names of extra analyses to run.")
    subsets: SubsetOptions | None = Field(default=None, description="Options of that study.")
    teaching: bool = Field(
        default=True, description="Whether the report has the sections that teach the methods."
    )
    seed: Annotated[int, Field(ge=0, le=limits.MOST_SEED), WHOLE] = Field(
        default=1, description="The seed of every random choice."
    )
    interval: float = Field(
        default=0.95, gt=0, lt=1, description="The probability in each equal-tailed interval."
    )

    _origin: Origin = PrivateAttr(default_factory=Origin)

    @classmethod
    def _expand_shorthand(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            return written
        # First, since a newer spec may well hold keys that are unknown here.
        if isinstance(version := written.get("version"), int | float) and version > VERSION:
            raise BadValueError(
                f"this spec is version {shown(version)}, but this workbench reads only version "
                f"{VERSION}. Upgrade bayes-workbench.",
                "version",
            )
        if isinstance(data := written.get("data"), dict) and "missing" in data:
            data = dict(data)
            missing = data.pop("missing")
            if missing not in (None, "drop", "error"):
                message = f"expected 'drop' or 'error', but found {shown(missing)}."
                raise BadValueError(message, "data", "missing")
            if missing and written.get("missing") not in (None, missing):
                message = "it disagrees with `missing` at the top level. Keep one of them."
                raise BadValueError(message, "data", "missing")
            return {**written, "data": data, "missing": missing or written.get("missing")}
        return written

    @classmethod
    def _refuse_key(cls, key: str) -> str:
        homes: dict[str, type[SpecSection]] = {"data": DataSpec}
        homes |= {f"methods.{name}": OPTIONS[name] for name in DEFAULT_METHODS}
        for home, section in homes.items():
            if key in section.model_fields and key != "frame":
                return f"unknown key {key!r}. It belongs under `{home}`."
        return super()._refuse_key(key)

    @field_validator("priors", mode="before")
    @classmethod
    def _has_few_enough_priors(cls, priors: Any) -> Any:
        if isinstance(priors, dict):
            length = sum(len(prior) for prior in priors.values() if isinstance(prior, str))
            if len(priors) > limits.MOST_PRIORS or length > limits.MOST_PRIOR_CHARACTERS:
                raise BadValueError(
                    f"a spec may hold at most {limits.MOST_PRIORS:,} priors, of "
                    f"{limits.MOST_PRIOR_CHARACTERS:,} characters in all. "
                    "Use `coefficients` to give many terms one prior."
                )
        return priors

    @model_validator(mode="after")
    def _has_consistent_keys(self) -> Self:
        if not self.name.strip():
            raise BadValueError("the name is empty. Give one, or remove the key.", "name")
        if "sigma" in self.priors and "sigma2" in self.priors:
            message = "sigma and sigma2 both have a prior, but one fixes the other. Keep one."
            raise BadValueError(message, "priors", "sigma2")
        for key, prior in self.priors.items():
            for name in (name for name in _named_in(prior) if name not in self.priors):
                message = (
                    f"{prior} names {shown(name)}, which has no prior. Write a number in its "
                    f"place, or add a key such as `{name}: HalfNormal(1)` to have it learned."
                )
                raise BadValueError(message, "priors", key)
        if self.control is not None and self.by is None:
            message = f"{shown(self.control)} names a group, so add `by: COLUMN` or remove it."
            raise BadValueError(message, "control")
        if self.effects and self.by is not None:
            message = "`by` fits a model to each group. Remove it, and write {of: x, by: COLUMN}."
            raise BadValueError(message, "effects")
        if "choose_penalty" in self.model_fields_set and not self.has_auto_penalty():
            message = "there is nothing to choose. Use Ridge(auto) or Lasso(auto), or remove it."
            raise BadValueError(message, "choose_penalty")
        if self.subsets is not None and "subsets" not in self.studies:
            message = "these are options of a study. Add `studies: [subsets]`, or remove them."
            raise BadValueError(message, "subsets")
        return self

    @property
    def hyperparameters(self) -> tuple[str, ...]:
        """The keys of `priors` that other priors name."""
        named = {name for prior in self.priors.values() for name in _named_in(prior)}
        return tuple(key for key in self.priors if key in named)

    def has_auto_penalty(self) -> bool:
        return any(
            isinstance(prior, Penalty) and prior.strength is None for prior in self.priors.values()
        )

    def place(self, *keys: Key) -> str:
        """Where a value was written, to open a message: `coin.yaml, line 5, priors.p`."""
        return self._origin.place(*keys)

    @property
    def folder(self) -> Path:
        """The folder that relative paths start from."""
        return self._origin.folder

    @property
    def file(self) -> Path | None:
        """None for a spec given as a dict."""
        return self.folder / Path(self._origin.file).name if self._origin.file else None

    @property
    def text(self) -> str:
        """The spec as it was written."""
        return self._origin.text

    @property
    def written_methods(self) -> dict[str, Options]:
        """Empty if the spec names none: a method named later then has its own default options."""
        return self.methods if "methods" in self.model_fields_set else {}

    def to_plain(self) -> dict[str, Any]:
        """The spec as JSON-able values that load back, without inline columns or a frame."""
        data = {
            key: value
            for key, value in self.data or ()
            if value is not None and key not in ("columns", "frame")
        }
        plain = dict(self) | {
            "data": data or None,
            "priors": {
                key: prior if isinstance(prior, int | float) else str(prior)
                for key, prior in self.priors.items()
            },
            "methods": {
                name: options.model_dump(exclude_none=True)
                for name, options in self.methods.items()
            },
            "choose_penalty": (
                self.choose_penalty.model_dump(exclude_none=True)
                if self.has_auto_penalty()
                else None
            ),
            "reference_levels": dict(self.reference_levels),
            "effects": [e.model_dump(by_alias=True, exclude_none=True) for e in self.effects],
            "censored": self.censored and self.censored.model_dump(exclude_none=True),
            "levels": list(self.levels),
            "questions": list(self.questions),
            "studies": list(self.studies),
            "subsets": self.subsets and self.subsets.model_dump(),
        }
        return {key: value for key, value in plain.items() if value not in (None, {}, [])}
