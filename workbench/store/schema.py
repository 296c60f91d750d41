"""Saved format 2. The keys and kinds written here are the format; the classes are not.

A class or attribute may be renamed freely, by mapping the old key to it. A new key needs a default
for the runs that lack it. Any other change needs a new format, and a migration to it.
"""

from dataclasses import replace
from typing import Any

from workbench import exhibits
from workbench.analyses.comparison.surrogate import Surrogate
from workbench.data.bases import Basis
from workbench.data.dataset import DataSummary
from workbench.data.encoding import Encoding, Factor
from workbench.data.grouping import EffectTarget, Grouping
from workbench.data.training import Input
from workbench.fits.estimates import Draws, Lattice, Point, SimulatedDraws
from workbench.fits.fit import Fit, Reference
from workbench.fits.marginals import Tabulated
from workbench.fits.normal import NormalApproximation
from workbench.fits.skewed import SinhArcsinh, SkewedApproximation
from workbench.model.group_priors import latent_of
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.model.terms import Predictor
from workbench.model.terms.group import Group
from workbench.model.terms.linear import Constant, Linear
from workbench.model.terms.offset import Offset
from workbench.model.variables import Parameter, Variable
from workbench.priors.prior import (
    CoefficientPrior,
    HorseshoePrior,
    NormalInverseWishart,
    Penalty,
    Prior,
)
from workbench.reference.beta_binomial import BetaPosterior
from workbench.reference.conditional import NormalGivenNoise
from workbench.reference.conjugate_linear import NormalInverseGammaPosterior, NormalPosterior
from workbench.reference.gamma_poisson import GammaPosterior
from workbench.reference.multilevel.gaussian.given_scales import GivenScales
from workbench.reference.multilevel.gaussian.posterior import MultilevelPosterior
from workbench.reference.multilevel.gaussian.products import Products
from workbench.reference.noise_mixture import NoiseMixturePosterior
from workbench.reference.panels import Panels
from workbench.reference.wishart import NormalInverseWishartPosterior
from workbench.store.codec import (
    ARRAY,
    PLAIN,
    Arrays,
    Codec,
    dict_of,
    one_of,
    optional,
    record,
    tuple_of,
)
from workbench.store.record import Run, StudyRun
from workbench.verdicts import Check

_TUPLE = tuple_of(PLAIN)


def _plain(*keys: str) -> dict[str, Any]:
    return dict.fromkeys(keys, PLAIN)


# The model

_INPUTS = dict_of(
    record(Input, **_plain("low", "high", "mean", "date_format", "groups"), levels=optional(_TUPLE))
)
_ENCODING = record(
    Encoding,
    **_plain("formula", "has_intercept"),
    columns=_TUPLE,
    terms=dict_of(_TUPLE),
    responses=_TUPLE,
    response_sources=_TUPLE,
    notes=_TUPLE,
    inputs=_INPUTS,
    blocks=tuple_of(tuple_of(record(Factor, source=PLAIN, levels=optional(_TUPLE)))),
    bases=dict_of(
        record(
            Basis,
            **_plain("rows", "origin"),
            centres=_TUPLE,
            spreads=_TUPLE,
            knots=_TUPLE,
            heights=_TUPLE,
        )
    ),
)
_PRIOR = one_of(
    scalar=record(Prior, **_plain("distribution", "arguments", "parents")),
    horseshoe=record(HorseshoePrior, **_plain("distribution", "arguments", "parents", "index")),
    joint_normal=record(CoefficientPrior, mean=ARRAY, root=ARRAY, noise_power=PLAIN),
    normal_inverse_wishart=record(
        NormalInverseWishart, **_plain("kappa", "nu"), mu=_TUPLE, psi=tuple_of(_TUPLE)
    ),
)
_VARIABLE = record(
    Variable,
    **_plain("name", "role", "is_covariance"),
    parameters=tuple_of(
        record(
            Parameter,
            **_plain("name", "is_default"),
            prior=_PRIOR,
            penalty=optional(record(Penalty, **_plain("kind", "strength"))),
        )
    ),
    dims=dict_of(_TUPLE),
    joint_prior=_PRIOR,
    centre=optional(ARRAY),
)
_EVERY_TERM = {"name": PLAIN, "variables": tuple_of(_VARIABLE)}
_GROUP = record(
    Group,
    **_EVERY_TERM,
    grouping=record(
        Grouping,
        factors=dict_of(_TUPLE),
        cells=ARRAY,
        encodings=tuple_of(_ENCODING),
        blocks=_TUPLE,
        targets=tuple_of(record(EffectTarget, parameter=PLAIN, prefix=PLAIN)),
    ),
    centres=optional(ARRAY),
)


def _write_group(term: Group, arrays: Arrays) -> Any:
    """Without its latent variable, which may have 200,000 entries and follows from the levels."""
    return _GROUP.write(replace(term, variables=term.variables[:-1]), arrays)


def _read_group(saved: Any, arrays: Arrays) -> Group:
    term = _GROUP.read(saved, arrays)
    return replace(term, variables=(*term.variables, latent_of(term.grouping)))


_TERM = one_of(
    linear=record(Linear, **_EVERY_TERM, encoding=_ENCODING),
    constant=record(Constant, **_EVERY_TERM, encoding=_ENCODING),
    offset=record(Offset, **_EVERY_TERM, source=PLAIN, inputs=("seen", _INPUTS)),
    group=replace(_GROUP, write=_write_group, read=_read_group),
)
_PREDICTOR = record(Predictor, link=("link_name", PLAIN), terms=tuple_of(_TERM))
_MODEL = record(
    Model,
    family=("family_name", PLAIN),
    **_plain("row_count", "size_column"),
    encoding=_ENCODING,
    mean=_PREDICTOR,
    auxiliary=dict_of(one_of(predictor=_PREDICTOR, variable=_VARIABLE)),
    hyperparameters=tuple_of(_VARIABLE),
    rows=record(
        Rows,
        encoded=dict_of(ARRAY),
        size=ARRAY,
        response=ARRAY,
        ids=ARRAY,
        log_jacobian=optional(ARRAY),
        columns=dict_of(ARRAY),
        weights=optional(ARRAY),
        censoring=optional(ARRAY),
    ),
    data=record(
        DataSummary,
        **_plain("origin", "used", "dropped", "excluded", "checksum", "detected", "outcomes"),
        notes=_TUPLE,
        warnings=_TUPLE,
        categories=_TUPLE,
    ),
    warnings=_TUPLE,
)


def _common_names(model: Model) -> list[str]:
    return list(model.names[: model.common_count])


def _write_model(model: Model, arrays: Arrays) -> dict[str, Any]:
    return _MODEL.write(model, arrays) | {"parameter_names": _common_names(model)}


def _read_model(saved: dict[str, Any], arrays: Arrays) -> Model:
    model = _MODEL.read(saved, arrays)
    if _common_names(model) != saved["parameter_names"]:
        raise ValueError("its draws are not those of its model's parameters")
    return model


# The fits. The last axis of `values`, `mean` and `points` follows the model's `parameter_names`,
# and then its latent variables.

_POINT = record(
    Point,
    values=("theta", ARRAY),
    standard_errors=optional(ARRAY),
    on_boundary=_TUPLE,
    unbounded=PLAIN,
)
_NORMAL = record(NormalApproximation, mean=ARRAY, root=ARRAY, natural=PLAIN)
_DRAWS: dict[str, Any] = {
    "values": ("theta", ARRAY),
    "sampler_statistics": dict_of(ARRAY),
    "thinned": optional(ARRAY),
    "stride": PLAIN,
}
_TABULATED = record(Tabulated, **_plain("mean", "sd"), x=ARRAY, cumulative=ARRAY, density=ARRAY)
_PRODUCTS = record(
    Products,
    **_plain("count", "log_constant", "by_cholesky", "work"),
    **dict.fromkeys(("places", "entries", "within", "origin"), ARRAY),
    order=_TUPLE,
    blocks=tuple_of(ARRAY),
    parents=tuple_of(ARRAY),
)
_ESTIMATE = one_of(
    point=_POINT,
    draws=record(Draws, **_DRAWS),
    simulated_draws=record(SimulatedDraws, **_DRAWS),
    lattice=record(
        Lattice,
        tables=dict_of(_TABULATED),
        points=ARRAY,
        weights=ARRAY,
        pool=ARRAY,
    ),
    normal_approximation=_NORMAL,
    skewed_approximation=record(
        SkewedApproximation,
        normal=_NORMAL,
        transform=record(SinhArcsinh, centre=ARRAY, unit=ARRAY, skew=ARRAY, tail=ARRAY),
    ),
    beta=record(BetaPosterior, **_plain("alpha", "beta")),
    gamma=record(GammaPosterior, **_plain("shape", "rate")),
    normal=record(NormalPosterior, mean=ARRAY, root=ARRAY),
    normal_inverse_gamma=record(
        NormalInverseGammaPosterior, mean=ARRAY, root=ARRAY, **_plain("shape", "scale")
    ),
    normal_inverse_wishart=record(
        NormalInverseWishartPosterior, mu=ARRAY, psi=ARRAY, **_plain("kappa", "nu")
    ),
    noise_mixture=record(
        NoiseMixturePosterior,
        conditional=record(
            NormalGivenNoise,
            **dict.fromkeys(("origin", "basis", "strengths", "targets"), ARRAY),
            **_plain("unit", "power"),
        ),
        log_sigma=record(Panels, edges=ARRAY, density=ARRAY),
        tail=PLAIN,
    ),
    multilevel=record(
        MultilevelPosterior,
        given=record(GivenScales, products=_PRODUCTS, coefficients=_VARIABLE),
        tables=tuple_of(_TABULATED),
        **dict.fromkeys(("pool", "scales", "weights", "means", "sds", "orders"), ARRAY),
    ),
)
_CHECK = record(Check, **_plain("name", "verdict", "value", "threshold", "message", "expected"))
_FIT = record(
    Fit,
    **_plain("method", "engine", "parameters", "details", "options", "seconds", "error"),
    estimate=_ESTIMATE,
    checks=tuple_of(_CHECK),
    notes=_TUPLE,
    traces=dict_of(ARRAY),
    group_effects=dict_of(ARRAY),
)
_REFERENCE = record(
    Reference,
    **_plain("kind", "description", "log_normaliser", "error"),
    posterior=_ESTIMATE,
    mode=optional(_POINT),
    as_priors=optional(dict_of(_PRIOR)),
)

# What the report shows of each analysis

_TABLE = record(
    exhibits.ReportTable,
    caption=PLAIN,
    header=_TUPLE,
    rows=tuple_of(
        tuple_of(
            one_of(
                number=record(exhibits.Number, **_plain("value", "uncertainty")),
                badge=record(exhibits.Badge, verdict=PLAIN),
            )
        )
    ),
)
_SERIES = record(
    exhibits.Series,
    **_plain("kind", "label", "colour", "dashed"),
    **dict.fromkeys(("x", "y", "low", "high"), optional(ARRAY)),
)
_PANEL = record(
    exhibits.Panel,
    **_plain("x_label", "y_label", "title", "x_log", "y_log"),
    series=tuple_of(_SERIES),
    x_categories=_TUPLE,
    y_categories=_TUPLE,
)
_FIGURE = record(
    exhibits.Figure, **_plain("key", "title", "caption", "alt"), panels=tuple_of(_PANEL)
)
_SECTION = record(
    exhibits.Section,
    **_plain("key", "title", "folded"),
    blocks=tuple_of(one_of(table=_TABLE, figure=_FIGURE, check=_CHECK)),
)
_STUDY = record(
    exhibits.Study,
    results=PLAIN,
    sections=tuple_of(_SECTION),
    findings=_TUPLE,
    model_checks=tuple_of(_CHECK),
    warnings=_TUPLE,
    table=optional(_TABLE),
    checks=tuple_of(_CHECK),
    errors=_TUPLE,
)

_EVERY_RUN = _plain("name", "seed", "interval", "spec_text", "versions")
RUN = one_of(
    run=record(
        Run,
        **_EVERY_RUN,
        **_plain("spec", "best"),
        model=Codec(_write_model, _read_model),
        reference=_REFERENCE,
        fits=dict_of(_FIT),
        studies=dict_of(_STUDY),
        surrogate=optional(record(Surrogate, **_plain("seed", "log_likelihood"), theta=ARRAY)),
    ),
    study_run=record(
        StudyRun,
        **_EVERY_RUN,
        **_plain("subtitle", "best"),
        study=_STUDY,
        fits=dict_of(_FIT),
        variables=tuple_of(_VARIABLE),
    ),
)
