"""The fitting methods a spec may name, and each one's options."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from workbench.errors import WorkbenchError
from workbench.spec import limits
from workbench.spec.document import plain_values
from workbench.spec.section import WHOLE, BadValueError, SpecSection, first_fault, shown, unknown

DEFAULT_METHODS = {"map": {}, "advi": {"coordinates": "decorrelated"}, "nuts": {}}

_Draws = Annotated[int, Field(ge=10, le=limits.MOST_DRAWS), WHOLE]
_Chains = Annotated[int, Field(ge=1, le=limits.MOST_CHAINS), WHOLE]


class Options(SpecSection):
    """A method with no options."""


class GridOptions(Options):
    """The posterior evaluated on a grid."""

    points: Annotated[int, Field(ge=3, le=limits.MOST_GRID_POINTS), WHOLE] | None = Field(
        default=None, description="Points on each axis. By default, chosen to suit the model."
    )


class LaplaceOptions(Options):
    """A Gaussian centred on the posterior's mode."""

    space: Literal["unconstrained", "natural"] = Field(
        default="unconstrained",
        description="Fit the Gaussian to transformed parameters, or to them as written.",
    )
    hessian: Literal["full", "diagonal"] = Field(
        default="full", description="Use all of the curvature, or only its diagonal."
    )


class AdviOptions(Options):
    """Variational inference with a Gaussian."""

    steps: Annotated[int, Field(ge=1, le=limits.MOST_OPTIMISER_STEPS), WHOLE] = Field(
        default=1000, description="The most iterations that the optimiser may take."
    )


class MeanFieldOptions(AdviOptions):
    """Variational inference with independent Gaussians."""

    coordinates: Literal["model", "decorrelated"] = Field(
        default="model",
        description="Independent in the model's own parameters, or along the posterior's own axes.",
    )


class NutsOptions(Options):
    """The No-U-Turn sampler."""

    draws: _Draws = Field(default=1000, description="Draws kept from each chain.")
    tune: Annotated[int, Field(ge=1, le=limits.MOST_DRAWS), WHOLE] = Field(
        default=200, description="Tuning steps in each chain, which are discarded."
    )
    chains: _Chains = Field(default=4, description="Independent chains.")
    target_accept: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        default=None,
        description="Target acceptance rate. By default 0.8, raised if any trajectory diverges.",
    )
    max_treedepth: Annotated[int, Field(ge=1, le=limits.MOST_TREE_DEPTH), WHOLE] = Field(
        default=10, description="The most times that one trajectory may double in length."
    )
    sampler: Literal["nutpie", "pymc"] = Field(
        default="nutpie", description="Which implementation to run."
    )


class GibbsOptions(Options):
    """The Gibbs sampler, for Laplace priors, group terms and learned priors."""

    draws: _Draws = Field(default=5000, description="Draws kept from each chain.")
    chains: _Chains = Field(default=4, description="Independent chains.")


class ImportanceOptions(Options):
    """The importance sampler, which gives any model an independent answer."""

    draws: Annotated[int, Field(ge=100, le=limits.MOST_DRAWS), WHOLE] = Field(
        default=8000, description="Draws kept in all. It aims for half as many effective ones."
    )


class ErmOptions(Options):
    """Empirical risk minimisation for a binary classifier."""

    loss: Literal["log", "hinge", "exponential"] = Field(
        default="log", description="The loss to minimise."
    )
    penalty: Literal["l1", "l2"] = Field(
        default="l2", description="The penalty on the coefficients."
    )
    strength: float = Field(default=0.01, ge=0, description="The weight of the penalty.")
    early_stopping: bool = Field(
        default=False, description="Stop where the risk on validation rows is lowest."
    )


OPTIONS: dict[str, type[Options]] = {
    "exact": Options,
    "mle": Options,
    "map": Options,
    "grid": GridOptions,
    "laplace": LaplaceOptions,
    "advi": MeanFieldOptions,
    "fullrank_advi": AdviOptions,
    "nuts": NutsOptions,
    "gibbs": GibbsOptions,
    "importance": ImportanceOptions,
    "erm": ErmOptions,
}


def parse_options(method: str, options: Mapping[str, Any]) -> Options:
    """One method's options, as given in Python."""
    if not isinstance(method, str) or method not in OPTIONS:
        raise WorkbenchError(f"method: {unknown('method', str(method), OPTIONS)}")

    def place(*keys: object) -> str:
        return ".".join(map(str, (method, *keys)))

    return OPTIONS[method].parse(plain_values(options, place), place)


def named_methods(written: object) -> dict[str, Any]:
    """Each method's options as written, from a mapping, a list, or names separated by commas."""
    if isinstance(written, str):
        written = written.replace(",", " ").split()
    named: dict[str, Any] = {}
    for item in written if isinstance(written, list | tuple) else [written]:
        if not isinstance(item, str | dict):
            raise BadValueError(
                f"expected names of methods, such as [map, nuts], but found {shown(item)}."
            )
        for name, options in ({item: None} if isinstance(item, str) else item).items():
            if name not in OPTIONS:
                raise BadValueError(unknown("method", name, OPTIONS), name)
            if name in named:
                raise BadValueError(f"{name!r} is named twice. Remove one.", name)
            named[name] = {} if options is None else options
    if not named:
        raise BadValueError(f"no method is named. Choose from: {', '.join(OPTIONS)}.")
    return named


def parse_methods(written: object) -> dict[str, Options]:
    """The value of a spec's `methods` key."""
    methods = {}
    for name, options in named_methods(written).items():
        try:
            methods[name] = OPTIONS[name].model_validate(options)
        except ValidationError as error:
            keys, message = first_fault(error)
            raise BadValueError(message, name, *keys) from None
    return methods
