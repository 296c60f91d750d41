"""The commented spec that `workbench init` writes."""

import json
import os
import re
from pathlib import Path

import numpy as np

from workbench.cli.terminal import printable
from workbench.errors import WorkbenchError
from workbench.model.build import build_model
from workbench.model.model import Model
from workbench.quiet import quiet
from workbench.spec.distributions import shortened
from workbench.spec.formula import parse_formula
from workbench.spec.load import load_spec

_MOST_LISTED = 30
_MEANINGS = {
    "slope": "wide enough for one sd of the predictor to move the prediction by 2.5 sds",
    "centred": "on the prediction at the predictors' means; one you write is on Intercept itself",
    "level": "covers every plausible value",
}


def starter_spec(
    data: Path, formula: str, family: str | None, trials: str | None, folder: Path
) -> str:
    with quiet():
        model = _first_that_fits(data, formula, family, trials)
    try:
        location = Path(os.path.relpath(data, folder)).as_posix()
    except ValueError:  # on another drive
        location = data.resolve().as_posix()
    lines = [
        "# The response's distribution: gaussian, studentt, bernoulli, binomial, poisson,",
        "# negativebinomial or multivariate_gaussian.",
        f"family: {model.family_name}",
        f"formula: {_quoted(formula)}",
        f"data: {_quoted(location)}  # {model.row_count:,} complete rows; relative to this file",
        *([f"trials: {_quoted(trials)}"] if trials else []),
        *(_comment(note) for note in (*model.data.notes, *model.encoding.notes)),
        "",
        "# Each prior left out gets the weak default shown here, scaled to the data. To set one,",
        "# remove its # and edit it. `coefficients:` sets every term but the intercept at once.",
        "priors:",
        *_default_priors(model),
        "",
        "# The exact answer is added wherever one exists, and every fit is checked against it.",
        "# Also available: mle, laplace, grid and fullrank_advi.",
        "methods: [map, advi, nuts]",
        "seed: 1",
    ]
    return "\n".join(lines) + "\n"


def _first_that_fits(data: Path, formula: str, family: str | None, trials: str | None) -> Model:
    def build(name: str) -> Model:
        return build_model(load_spec({"family": name, "formula": formula, "trials": trials}), data)

    if family or trials:
        return build(family or "binomial")
    if len(parse_formula(formula, "--formula").responses) > 1:
        return build("multivariate_gaussian")
    try:
        model = build("bernoulli")
    except WorkbenchError:
        return build("gaussian")
    return model if np.ptp(model.rows.response) > 0 or model.direct else build("gaussian")


def _default_priors(model: Model) -> list[str]:
    meanings = {extra.name: extra.meaning for extra in model.family.extras}
    lines = []
    for j, (name, prior) in enumerate(model.described_priors().items()):
        is_first = j == 0 and model.encoding.has_intercept
        kind = "slope" if not is_first else "level" if model.centre is None else "centred"
        written = shortened(prior.rpartition(")")[0])
        if j < _MOST_LISTED or name in meanings:
            meaning = meanings.get(name, _MEANINGS[kind])
            lines.append("  " + _comment(f"{_quoted(name)}: {written})  # {meaning}"))
    return lines


def _comment(text: str) -> str:
    return "# " + " ".join(printable(text).splitlines())


def _quoted(text: str) -> str:
    is_plain = re.fullmatch(r"[^\W\d][\w ~+*()./-]*(?<! )", text) and text.lower() not in (
        "null",
        "true",
        "false",
    )
    return text if is_plain else json.dumps(text, ensure_ascii=False)
