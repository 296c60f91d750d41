"""The model as equations, in HTML that needs no script or font."""

from dataclasses import dataclass

from markupsafe import Markup, escape

from workbench.formatting import format_number, format_value
from workbench.model.model import Model
from workbench.model.variables import Parameter
from workbench.priors.prior import CoefficientPrior, NormalInverseWishart, Prior
from workbench.report.templating import breakable

_MOST_TERMS = 8  # beyond this the linear predictor is written as a sum
_MOST_MATRIX_ROWS = 8
_GREEK = {"mu": "μ", "sigma": "σ", "nu": "ν", "alpha": "α"}


@dataclass(frozen=True)
class Equation:
    left: Markup
    relation: str
    right: Markup
    note: str = ""
    is_default: bool = False


@dataclass(frozen=True)
class ModelEquations:
    likelihood: list[Equation]
    priors: list[Equation]
    notes: list[str]


def describe_model(model: Model) -> ModelEquations:
    return ModelEquations(_likelihood(model), _priors(model), _notes(model))


def describe_score(model: Model) -> ModelEquations:
    """For `erm` alone, which has neither a likelihood nor priors."""
    score = Equation(Markup("score<sub><i>i</i></sub>"), "=", _linear_predictor(model))
    meaning = "A row is classed as a success where its score is above zero."
    note = meaning if model.family.binary else "The score is the prediction."
    return ModelEquations([score], [], [f"{note} `erm` uses no prior and gives no posterior."])


def prior_text(parameter: Parameter) -> str:
    """A parameter's own prior in plain text."""
    return _distribution(parameter).striptags()


def _variable(letter: str, subscript: object = None) -> Markup:
    below = "" if subscript is None else Markup("<sub>{}</sub>").format(subscript)
    return Markup("<i>{}</i>{}").format(letter, below)


def _column(name: str) -> Markup:
    return Markup("{}<sub><i>i</i></sub>").format(breakable(name))


def _symbol(name: str) -> Markup:
    if name == "sigma2":
        return _variable("σ") + "²"
    return _variable(_GREEK.get(name, name))


def _likelihood(model: Model) -> list[Equation]:
    family, responses = model.family, model.encoding.responses
    mean = _symbol(family.direct_name)
    has_predictor = not (model.direct or family.multivariate)
    if has_predictor:
        mean += Markup("<sub><i>i</i></sub>")
    template = str(escape(family.equation))
    for letter in _GREEK.values():
        template = template.replace(letter, str(_variable(letter)))
    if model.size_column is None:
        template = template.replace("{size} ", "")
    size = _column(model.size_column or "")
    left = _column(responses[0])
    note = f"for each of {model.row_count:,} rows" if model.row_count > 1 else "for the one row"
    if family.multivariate:
        left, note = _variable("y", _variable("i")), f"({', '.join(responses)}), {note}"
    lines = [Equation(left, "∼", Markup(template).format(mean=mean, size=size), note)]
    if has_predictor:
        link = family.link.name
        linked = mean if link == "identity" else Markup("{}({})").format(link, mean)
        lines.append(Equation(linked, "=", _linear_predictor(model)))
    return lines


def _coefficient(model: Model, j: int) -> Markup:
    return _variable("β", j + (not model.encoding.has_intercept))


def _linear_predictor(model: Model) -> Markup:
    first, columns = int(model.encoding.has_intercept), model.encoding.columns
    terms = [_coefficient(model, 0)] * first
    if len(columns) - first > _MOST_TERMS:
        terms.append(Markup("∑<sub><i>j</i></sub> <i>β<sub>j</sub> x<sub>ij</sub></i>"))
    else:
        terms += [
            Markup('<span class="term">{} {}</span>').format(_coefficient(model, j), _column(name))
            for j, name in enumerate(columns[first:], first)
        ]
    return Markup(" + ").join(terms)


def _priors(model: Model) -> list[Equation]:
    joint = model.joint_prior
    if isinstance(joint, NormalInverseWishart):
        return _normal_inverse_wishart(joint, model.parameters[0].is_default)
    lines = []
    if isinstance(joint, CoefficientPrior):
        scale = Markup("<i>σ</i>² ") if joint.noise_power else ""
        right = Markup("MvNormal({}, {}<i>V</i>)").format(_matrix([list(joint.mean)]), scale)
        left = _symbol(model.names[0]) if model.direct else _variable("β")
        lines.append(Equation(left, "∼", right, "the posterior of an earlier run"))
    meanings = {aux.name: aux.meaning for aux in model.family.auxiliary}
    meanings["sigma2"] = "the noise variance"
    for j, parameter in enumerate(model.parameters):
        if parameter.prior is None:
            continue
        left, note = _coefficient(model, j), parameter.name
        if model.direct or j >= model.coefficient_count:
            left, note = _symbol(parameter.name), meanings.get(parameter.name, "")
        elif j == 0 and model.centre is not None:
            left += Markup(" + ∑<sub><i>j</i></sub> <i>β<sub>j</sub> x̄<sub>j</sub></i>")
            note = "the prediction at the predictors' means"
        note += f", from {parameter.penalty}" if parameter.penalty else ""
        lines.append(Equation(left, "∼", _distribution(parameter), note, parameter.is_default))
    for name, value in model.known.items():
        lines.append(Equation(_symbol(name), "=", escape(_written(value)), "known"))
    return lines


def _written(value: float) -> str:
    exact = format_number(value)
    return (exact if len(exact) <= 12 else f"{value:.6g}").replace("-", "−")


def _distribution(parameter: Parameter) -> Markup:
    prior: Prior | None = parameter.prior
    if prior is None:
        return Markup()
    arguments = []
    for name, label in prior.kind.arguments.items():
        value = prior.arguments[name]
        rounded = format_value(value).replace(",", "").replace("-", "−")
        text = escape(rounded if parameter.is_default or parameter.penalty else _written(value))
        if prior.noise_power and name == prior.kind.scale:
            text += Markup("\N{NO-BREAK SPACE}") + _symbol(
                ("sigma", "sigma2")[prior.noise_power - 1]
            )
        arguments.append(_argument(label, text))
    listed = Markup("({})").format(Markup(", ").join(arguments)) if arguments else ""
    return escape(prior.distribution) + listed


def _argument(label: str, value: object) -> Markup:
    return Markup("<small>{} </small>{}").format(label, value) if label else escape(value)


def _matrix(rows: list[list[float]]) -> Markup:
    most = _MOST_MATRIX_ROWS
    cells = [[format_value(v).replace("-", "−") for v in row[:most]] for row in rows[:most]]
    if len(rows[0]) > most:
        cells = [[*row, "…"] for row in cells]
    spans = Markup().join(Markup("<span>{}</span>").format(cell) for row in cells for cell in row)
    return Markup('<span class="matrix" style="--n:{}">{}</span>').format(len(cells[0]), spans)


def _normal_inverse_wishart(prior: NormalInverseWishart, is_default: bool) -> list[Equation]:
    mean = Markup("MvNormal({}, Σ / {})").format(_matrix([list(prior.mu)]), _written(prior.kappa))
    covariance = Markup("InverseWishart({}, {})").format(
        _argument("df", _written(prior.nu)), _matrix([list(row) for row in prior.psi])
    )
    return [
        Equation(_variable("μ") + " | Σ", "∼", mean, "the means", is_default),
        Equation(Markup("Σ"), "∼", covariance, "the covariance matrix", is_default),
    ]


def _notes(model: Model) -> list[str]:
    notes = []
    if len(model.encoding.columns) - model.encoding.has_intercept > _MOST_TERMS:
        notes.append("The sum runs over the terms that are named beside the priors.")
    if any(parameter.is_default for parameter in model.parameters):
        notes.append(
            "A default prior is one that the spec leaves out. It is weakly informative: it rules "
            "out absurd values and little else. To replace one, write it under `priors`."
        )
    if model.centre is not None:
        notes.append(
            "The intercept's default prior is on the prediction at the predictors' means. The "
            "intercept that is reported is still the prediction when every term is zero."
        )
    if not model.is_proper:
        notes.append("A flat prior is improper, so this model has no evidence.")
    return notes
