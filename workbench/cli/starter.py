"""The commented spec that `workbench init` writes."""

import json
import os
import re
import textwrap
from pathlib import Path
from typing import Any

from workbench.cli.family_choice import model_to_suit
from workbench.cli.terminal import printable
from workbench.errors import WorkbenchError
from workbench.formatting import shortened
from workbench.model.build import build_model
from workbench.model.cutpoints import CUTPOINTS
from workbench.model.families import NAMES
from workbench.model.group_priors import GROUP_COR
from workbench.model.model import Model
from workbench.model.terms.linear import Linear
from workbench.quiet import quiet
from workbench.spec.formula import parse_formula
from workbench.spec.load import load_spec

_MOST_LISTED = 30
_COMMENT_WIDTH = 90
# The keys that --set takes beside the data options, and the family that each implies.
_SPEC_KEYS = {"trials": "binomial", "exposure": "poisson", "success": "bernoulli"}


def starter_spec(
    data: Path, formula: str, family: str | None, settings: list[str], folder: Path
) -> str:
    if str(data) == "-":
        raise WorkbenchError("init writes a spec that names a file, so give a file in place of -.")
    reading = dict(map(_setting, settings))
    keys = {key: reading.pop(key) for key in _SPEC_KEYS if key in reading}
    with quiet():
        model, further = _first_that_fits(
            data, {"formula": formula, "data": reading or None, **keys}, family
        )
    try:
        location = Path(os.path.relpath(data, folder)).as_posix()
    except ValueError:  # on another drive
        location = data.resolve().as_posix()
    source = json.dumps({"path": location, **reading}, ensure_ascii=False) if reading else None
    choices = f"The response's distribution: {', '.join(NAMES[:-1])} or {NAMES[-1]}."
    lines = [
        *map(_comment, textwrap.wrap(choices, _COMMENT_WIDTH)),
        f"family: {model.family_name}",
        f"formula: {_quoted(formula)}",
        f"data: {source or _quoted(location)}  # {model.row_count:,} rows; relative to this file",
        *(f"{key}: {_quoted(value)}" for key, value in keys.items()),
        *(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in further.items()),
        *(_comment(note) for note in (*model.data.notes, *model.encoding.notes)),
        "",
        "# Each prior left out gets the weak default shown here, scaled to the data. To set one,",
        "# remove its # and edit it. `coefficients:` sets every term but the intercept at once.",
        "priors:",
        *_default_priors(model),
        "",
        "# An independent answer is added, and every fit is checked against it.",
        "# Also available: mle, laplace, grid and fullrank_advi.",
        "methods: {map: {}, advi: {coordinates: decorrelated}, nuts: {}}",
        "seed: 1",
    ]
    return "\n".join(lines) + "\n"


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise WorkbenchError(f"--set: expected KEY=VALUE, such as decimal=., but found {text!r}.")
    return key, int(value) if key == "skip" and value.isdecimal() else value


def _first_that_fits(
    data: Path, spec: dict[str, Any], family: str | None
) -> tuple[Model, dict[str, Any]]:
    def build(name: str, **keys: Any) -> Model:
        return build_model(load_spec(spec | {"family": name} | keys), data)

    if family := family or next((_SPEC_KEYS[key] for key in _SPEC_KEYS if key in spec), None):
        return build(family), {}
    if len(parse_formula(spec["formula"], "--formula").responses) > 1:
        return build("multivariate_gaussian"), {}
    return model_to_suit(build)


def _default_priors(model: Model) -> list[str]:
    meanings = {aux.name: aux.meaning for aux in model.family.auxiliary}
    described, lines = model.described_priors(), []
    for term in model.groups:
        for sd in term.sds:
            meanings[term.reported_names[sd.name]] = "how much that coefficient varies by group"
        for variable in term.vine.values():
            described[GROUP_COR] = described.pop(term.reported_names[variable.name])
    meanings[GROUP_COR] = "every correlation between a group's effects"
    meanings[CUTPOINTS] = "each of them, at the predictors' means; one you write is at zero"
    linear = (term for term in model.terms if isinstance(term, Linear))
    intercepts = {t.coefficients.parameters[0].name for t in linear if t.encoding.has_intercept}
    for j, (name, prior) in enumerate(described.items()):
        if j < _MOST_LISTED or name in meanings:
            meaning = meanings.get(name) or _coefficient_meaning(
                model, is_intercept=name in intercepts
            )
            written = shortened(prior.rpartition(")")[0])
            lines.append("  " + _comment(f"{_quoted(name)}: {written})  # {meaning}"))
    return lines


def _coefficient_meaning(model: Model, *, is_intercept: bool) -> str:
    if model.variables[0].joint_prior and not model.family.multivariate:
        return "its part of a joint prior, which no column's origin or unit changes"
    if not is_intercept:
        link = model.mean.link
        unit = "sds" if link.has_units else f"on the {link.name} scale"
        return f"wide enough for one sd of the predictor to move the prediction by 2.5 {unit}"
    if any(variable.centre is not None for variable in model.variables):
        return "on the prediction at the predictors' means; one you write is on Intercept itself"
    return "covers every plausible value"


def _comment(text: str) -> str:
    return "# " + " ".join(printable(text).splitlines())


def _quoted(text: str) -> str:
    is_plain = re.fullmatch(r"[^\W\d][\w ~+*()./-]*(?<! )", text) and text.lower() not in (
        "null",
        "true",
        "false",
    )
    return text if is_plain else json.dumps(text, ensure_ascii=False)
