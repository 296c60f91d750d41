"""Rewrite a record of format 1 as one of format 2. It is JSON in and JSON out, and never changes.

Format 1 tagged each value with its Python type, and each object with its class and fields.
"""

from collections.abc import Callable
from typing import Any

from workbench.store.codec import NOT_FINITE, Arrays

type Fields = dict[str, Any]

_KINDS = {
    "Number": "number",
    "Badge": "badge",
    "CoefficientPrior": "joint_normal",
    "NormalInverseWishart": "normal_inverse_wishart",
    "Lattice": "lattice",
    "NormalApproximation": "normal_approximation",
    "BetaPosterior": "beta",
    "GammaPosterior": "gamma",
    "NormalPosterior": "normal",
    "NormalInverseGammaPosterior": "normal_inverse_gamma",
    "NormalInverseWishartPosterior": "normal_inverse_wishart",
    "NoiseMixturePosterior": "noise_mixture",
    "StudyRun": "study_run",
}
_LINKS = {"bernoulli": "logit", "binomial": "logit", "poisson": "log", "negativebinomial": "log"}
_SCALES = {"Laplace": "b", "Cauchy": "beta", "HalfCauchy": "beta"}


def migrate(record: Any, arrays: Arrays) -> Any:
    def convert(value: Any, inline: bool = False) -> Any:
        match value:
            case list(items) | {"list": items}:
                return [convert(item, inline) for item in items]
            case {"float": text}:
                return {NOT_FINITE: text}
            case {"dict": items}:
                return {key: convert(item, inline) for key, item in items.items()}
            case {"array": key}:
                return arrays[key].tolist() if inline else key
            case {"class": name, "fields": items}:
                fields = {k: convert(v, k in ("results", "details")) for k, v in items.items()}
                if name in _KINDS:
                    return {_KINDS[name]: fields}
                return _RESHAPED[name](fields) if name in _RESHAPED else fields
        return value

    return convert(record)


def _prior(fields: Fields) -> Fields:
    power, scale = fields.pop("noise_power"), _SCALES.get(fields["distribution"], "sigma")
    parents = {scale: ("sigma", "sigma2")[power - 1]} if power else {}
    return {"scalar": fields | {"parents": parents}}


def _with_values(kind: str) -> Callable[[Fields], Fields]:
    return lambda fields: {kind: fields | {"values": fields["theta"]}}


def _reference(fields: Fields) -> Fields:
    return fields | {"mode": fields["mode"] and fields["mode"]["point"]}


def _section(fields: Fields) -> Fields:
    def tagged(block: Any) -> Any:
        if isinstance(block, str):
            return block
        return {"table" if "rows" in block else "figure" if "panels" in block else "check": block}

    return fields | {"blocks": [tagged(block) for block in fields["blocks"]]}


def _model(fields: Fields) -> Fields:
    family, encoding, parameters = fields["family_name"], fields["encoding"], fields["parameters"]
    multivariate = family == "multivariate_gaussian"
    width = len(encoding["responses" if multivariate else "columns"])
    own, others = parameters[:width], parameters[width:]
    shared = {"joint_prior": fields["joint_prior"]}
    mean = shared | {"parameters": own, "role": "coefficient", "centre": fields["centre"]}
    auxiliary = dict(fields["known"])
    if multivariate:
        dims = {"response": encoding["responses"]}
        mean |= {"name": "mu", "dims": dims}
        cov = shared | {"name": "cov", "parameters": others, "role": "auxiliary"}
        cov |= {"dims": dims | {"other_response": encoding["responses"]}, "is_covariance": True}
        auxiliary["cov"] = {"variable": cov}
    else:
        mean |= {"name": "coefficients", "dims": {"coefficient": [p["name"] for p in own]}}
        for parameter in others:
            scalar = {"name": parameter["name"], "parameters": [parameter], "role": "auxiliary"}
            auxiliary[parameter["name"].removesuffix("2")] = {"variable": scalar}
    constant = fields["direct"] or multivariate
    term = {"name": "design", "variables": [mean], "encoding": encoding}
    return fields | {
        "family": family,
        "parameter_names": [parameter["name"] for parameter in parameters],
        "mean": {
            "link": "identity" if constant else _LINKS.get(family, "identity"),
            "terms": [{"constant" if constant else "linear": term}],
        },
        "auxiliary": auxiliary,
        "rows": fields["rows"] | {"encoded": {"design": fields["rows"]["design"]}},
    }


def _run(fields: Fields) -> Fields:
    in_numpy = {"exact", "gibbs", "erm"}
    if fields["model"]["family"] == "gaussian":
        in_numpy.add("mle")
    for method, fit in fields["fits"].items():
        if fit["estimate"]:
            fit["engine"] = "numpy" if method in in_numpy else "kernel"
    return {"run": fields}


_RESHAPED: dict[str, Callable[[Fields], Fields]] = {
    "Prior": _prior,
    "Point": _with_values("point"),
    "Draws": _with_values("draws"),
    "Reference": _reference,
    "Section": _section,
    "Model": _model,
    "Run": _run,
}
