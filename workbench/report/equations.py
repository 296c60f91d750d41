"""The model as equations, in HTML that needs no script or font."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from markupsafe import Markup, escape

from workbench.analyses.parameters import known_errors
from workbench.data.grouping import MEAN
from workbench.formatting import counted, format_number, typeset
from workbench.model.cutpoints import cutpoint_prior
from workbench.model.group_priors import lkj_of
from workbench.model.hyperparameters import is_learned
from workbench.model.model import Model
from workbench.model.terms import Predictor, Term
from workbench.model.terms.group import Group
from workbench.model.terms.linear import Linear
from workbench.model.terms.offset import Offset
from workbench.model.variables import Parameter, Variable
from workbench.priors.prior import CoefficientPrior, HorseshoePrior, NormalInverseWishart
from workbench.report.estimates import coefficient_names
from workbench.report.templating import breakable, number

_MOST_TERMS = 8  # beyond this the linear predictor is written as a sum
_MOST_MATRIX_ROWS = 8
_GREEK = {"mu": "μ", "sigma": "σ", "nu": "ν", "alpha": "α", "kappa": "κ", "zi": "zi"}
_EFFECT_LETTERS = "uvwabcdefg"  # one for each grouping factor
_AT_THE_MEANS = Markup(" {} ∑<sub><i>j</i></sub> <i>β<sub>j</sub> x̄<sub>j</sub></i>")
_ROW = Markup("<sub><i>i</i></sub>")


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
    score = Equation("score" + _ROW, "=", _sum(model, model.mean))
    meaning = "A row is classed as a success where its score is above zero."
    note = meaning if model.family.binary else "The score is the prediction."
    return ModelEquations([score], [], [f"{note} `erm` uses no prior and gives no posterior."])


def prior_text(parameter: Parameter) -> str:
    """A parameter's own prior in plain text."""
    return _distribution(parameter).striptags()


def latent_priors(variable: Variable) -> list[Parameter]:
    """One parameter for each distinct prior, as a latent variable's are too many to list."""
    return list({str(p.prior): p for p in variable.parameters if p.prior}.values())


def _variable(letter: str, subscript: object = None) -> Markup:
    below = "" if subscript is None else Markup("<sub>{}</sub>").format(subscript)
    return Markup("<i>{}</i>{}").format(letter, below)


def _column(name: str) -> Markup:
    return breakable(name) + _ROW


def _symbol(name: str) -> Markup:
    if name == "sigma2":
        return _variable("σ") + "²"
    return _variable(_GREEK.get(name, name))


def _likelihood(model: Model) -> list[Equation]:
    lines = _of_categories(model) if model.family.categories else _of_numbers(model)
    notes = [f"for each of {model.row_count:,} rows" if model.row_count > 1 else "for the one row"]
    notes += ["each counted by its weight"] * (model.rows.weights is not None)
    notes += ["a censored one gives only a bound"] * (model.rows.censoring is not None)
    lines[0] = replace(lines[0], note=lines[0].note + "; ".join(notes))
    return [*lines, *(line for term in model.groups for line in _populations(model, term))]


def _of_categories(model: Model) -> list[Equation]:
    y, names = _column(model.encoding.responses[0]), model.data.categories
    if model.gaps:
        left = Markup("{} P({} ≤ <i>k</i>)").format(model.mean.link.name, y)
        right = Markup("cutpoint[<i>k</i>] − {}").format(eta := _variable("η") + _ROW)
        note = f"with k counting {' < '.join(names)}, "
        return [
            Equation(left, "=", right, note),
            Equation(eta, "=", _sum(model, model.mean) or escape("0")),
        ]
    left = Markup("log(P({0} = <i>k</i>) / P({0} = {1}))").format(y, breakable(names[0]))
    return [Equation(left, "=", _sum(model, model.mean), "with each category k's own terms, ")]


def _of_numbers(model: Model) -> list[Equation]:
    family, responses = model.family, model.encoding.responses
    has_predictor = not (model.direct or family.multivariate)
    mean = _symbol(family.direct_name) + _ROW * has_predictor
    predictors = {mean: model.mean} if has_predictor else {}
    template = escape(family.equation)
    for name, letter in _GREEK.items():
        symbol = _variable(letter)
        if isinstance(argument := model.auxiliary.get(name), Predictor):
            symbol += _ROW
            predictors[symbol] = argument
        template = template.replace(letter, symbol)
    if model.size_column is None:
        template = template.replace("{size} ", "")
    size = _column(model.size_column or "")
    left = _column(responses[0])
    note = ""
    if family.multivariate:
        left, note = _variable("y", _variable("i")), f"({', '.join(responses)}), "
    lines = [Equation(left, "∼", template.format(mean=mean, size=size), note)]
    for symbol, predictor in predictors.items():
        link = predictor.link
        left = symbol if link.has_units else Markup("{}({})").format(link.name, symbol)
        note = "known" * (predictor.terms[0] is known_errors(model))
        note += "or the end of its range, if that is passed" * link.is_clipped
        lines.append(Equation(left, "=", _sum(model, predictor), note))
    return lines


def _effect(model: Model, term: Group, column: int, level: Markup) -> Markup:
    position = next(j for j, each in enumerate(model.groups) if each is term)
    number = f"{column + (not term.grouping.encodings[0].has_intercept)}, " * (
        len(term.columns) > 1
    )
    if model.family.categories and not model.gaps:
        count = term.grouping.columns_of(MEAN).stop
        number = _variable("k") + f", {column % count}" * (count > 1) + ", "
    return _variable(_EFFECT_LETTERS[position % len(_EFFECT_LETTERS)], number + level)


def _populations(model: Model, term: Group) -> list[Equation]:
    """The distribution of each block of a level's effects."""
    lines, note = [], f"for each of the {len(term.levels):,} levels of {term.factor_name}"
    for span in term.grouping.spans:
        left = Markup(", ").join(_effect(model, term, j, _variable("j")) for j in span)
        right = Markup("Normal(0, {})").format(breakable(term.grouping.entry_name((span[0],) * 2)))
        if len(span) > 1:
            left, right = Markup("({})").format(left), Markup("MvNormal(0, Σ)")
        covariance = "; Σ has the sds and correlations below" * (len(span) > 1)
        if model.family.categories and not model.gaps:
            covariance += f"; k is {term.grouping.column_targets[span[0]].prefix[:-1]}"
        lines.append(Equation(left, "∼", right, note + covariance))
    return lines


def _sum(model: Model, predictor: Predictor) -> Markup:
    parameter = next(name for name, each in model.predictors.items() if each is predictor)
    parts = [_term(model, predictor, t) for t in predictor.terms if not isinstance(t, Group)]
    parts += [_group_part(model, term, parameter) for term in model.groups]
    return Markup(" + ").join(filter(None, parts))


def _term(model: Model, predictor: Predictor, term: Term) -> Markup:
    if isinstance(term, Linear) and predictor is model.mean:
        return _products(model)
    if isinstance(term, Linear):
        pairs = zip(term.coefficients.parameters, term.encoding.columns, strict=True)
        products = [
            Markup('<span class="term">{} {}</span>').format(
                _symbol(p.name), "" if name == "Intercept" else _column(name)
            )
            for p, name in pairs
        ]
        return Markup(" + ").join(products[:_MOST_TERMS] + ["…"] * (len(products) > _MOST_TERMS))
    return _column(term.source if isinstance(term, Offset) else term.name)


def _group_part(model: Model, term: Group, parameter: str) -> Markup:
    names = [name for encoding in term.grouping.encodings for name in encoding.columns]
    level = Markup("{}[<i>i</i>]").format(breakable(term.factor_name))
    return Markup(" + ").join(
        Markup('<span class="term">{}{}</span>').format(
            _effect(model, term, j, level), "" if name == "Intercept" else " " + _column(name)
        )
        for j, name in list(enumerate(names))[term.grouping.columns_of(parameter)]
    )


def _coefficient(model: Model, j: int) -> Markup:
    return _variable("β", j + (not model.encoding.has_intercept))


def _products(model: Model) -> Markup:
    first, columns = int(model.encoding.has_intercept), model.encoding.columns
    terms = [_coefficient(model, 0)] * (first and not model.gaps)
    if len(columns) - first > _MOST_TERMS:
        terms.append(Markup("∑<sub><i>j</i></sub> <i>β<sub>j</sub> x<sub>ij</sub></i>"))
    else:
        terms += [
            Markup('<span class="term">{} {}</span>').format(_coefficient(model, j), _column(name))
            for j, name in enumerate(columns[first:], first)
        ]
    return Markup(" + ").join(terms)


def _priors(model: Model) -> list[Equation]:
    lines = [line for variable in model.variables for line in _priors_of(model, variable)]
    for name, value in model.known.items():
        lines.append(Equation(_symbol(name), "=", escape(_written(value)), "known"))
    return lines


def _priors_of(model: Model, variable: Variable) -> list[Equation]:
    joint, parameters = variable.joint_prior, variable.parameters
    if isinstance(joint, NormalInverseWishart):
        return [_normal_inverse_wishart(joint, variable)]
    if variable is model.gaps:
        prior, direction = cutpoint_prior(model.variables[0])
        left = Markup("cutpoint[<i>k</i>]") + _AT_THE_MEANS.format("−") * bool(direction[1:].any())
        own = replace(model.parameters[0], prior=prior)
        return [_prior(left, own, "independent, and then sorted")]
    if isinstance(joint, CoefficientPrior):
        scale = Markup("<i>σ</i>² ") if joint.noise_power else ""
        right = Markup("MvNormal({}, {}<i>V</i>)").format(_matrix([list(joint.mean)]), scale)
        left = _symbol(parameters[0].name) if model.direct else _variable("β")
        if variable is not model.variables[0] or (model.family.categories and not model.gaps):
            left = breakable(f"{parameters[0].name}, …")
        if parameters[0].is_default:
            return [Equation(left, "∼", right, "scaled to the centred, uncorrelated columns", True)]
        return [Equation(left, "∼", right, "the posterior of an earlier run")]
    if term := next((t for t in model.groups if any(v is variable for v in t.variables)), None):
        return [] if variable is term.latent else _group_prior(term, variable)
    if variable.role == "latent":
        left = _variable(variable.name, _variable("j") if variable.dims else None)
        terms = [term.name for term in model.terms if any(v is variable for v in term.variables)]
        note = counted(len(parameters), "value") + "".join(f", in {name}" for name in terms)
        return [_prior(left, parameter, note) for parameter in latent_priors(variable)]
    is_one_of_several = model.family.categories and not model.gaps
    if model.direct or is_one_of_several or parameters[0].name not in coefficient_names(model):
        meanings = {aux.name: aux.meaning for aux in model.family.auxiliary}
        meanings["sigma2"] = "the noise variance"
        if variable.centre is not None:
            meanings[parameters[0].name] = "with the predictors at their means"
        return [_prior(_symbol(p.name), p, meanings.get(p.name, "")) for p in parameters]
    lines = [_prior(_coefficient(model, j), p, p.name) for j, p in enumerate(parameters)]
    if model.gaps:
        return list(_with_runs_merged(lines[1:], parameters[1:]))
    if variable.centre is not None:
        left = lines[0].left + _AT_THE_MEANS.format("+")
        lines[0] = _prior(left, parameters[0], "the prediction at the predictors' means")
    return list(_with_runs_merged(lines, parameters))


def _with_runs_merged(lines: list[Equation], parameters: Sequence[Parameter]) -> Iterator[Equation]:
    """One line for a run of coefficients that share a learned prior."""
    pairs = zip(lines, parameters, strict=True)
    for shared, run in groupby(pairs, lambda pair: is_learned(pair[1]) and pair[0].right):
        own = [line for line, _ in run]
        if shared and len(own) > 2:
            left, note = own[0].left + ", …, " + own[-1].left, f"{own[0].note} to {own[-1].note}"
            own = [replace(own[0], left=left, note=note)]
        yield from own


def _group_prior(term: Group, variable: Variable) -> list[Equation]:
    """An sd's prior or, at the first entry of a block's vine, that of all its correlations."""
    parameter = variable.parameters[0]
    if (lkj := lkj_of(term).get(variable.name)) is None:
        name = term.reported_names[variable.name]
        return [
            _prior(
                breakable(name), parameter, "at the predictors' means" * (name != parameter.name)
            )
        ]
    i, j = next(entry for entry, each in term.vine.items() if each is variable)
    if (block := term.grouping.block_of(i))[:2] != range(j, i + 1):
        return []
    name = f"cor({', '.join(term.columns[k] for k in block)} | {term.factor_name})"
    right = Markup("LKJ({})").format(_written(lkj.eta))
    return [Equation(breakable(name), "∼", right, "", parameter.is_default)]


def _prior(left: Markup, parameter: Parameter, note: str) -> Equation:
    note += f", from {parameter.penalty}" if parameter.penalty else ""
    return Equation(left, "∼", _distribution(parameter), note, parameter.is_default)


def _written(value: float) -> str:
    exact = format_number(value)
    return typeset(exact if len(exact) <= 12 else f"{value:.6g}")


def _distribution(parameter: Parameter) -> Markup:
    prior = parameter.prior
    if prior is None:
        return Markup()
    if isinstance(prior, HorseshoePrior):
        return escape("the regularised horseshoe")
    arguments = []
    for name, label in prior.kind.arguments.items():
        value = prior.arguments[name]
        rounded = number(value).replace(",", "")
        text = escape(rounded if parameter.is_default or parameter.penalty else _written(value))
        if parent := prior.parents.get(name):
            is_bare = value == 1 and not prior.noise_power
            text = _symbol(parent) if is_bare else text + "\N{NO-BREAK SPACE}" + _symbol(parent)
        arguments.append(_argument(label, text))
    listed = Markup("({})").format(Markup(", ").join(arguments)) if arguments else ""
    return escape(prior.distribution) + listed


def _argument(label: str, value: object) -> Markup:
    return Markup("<small>{} </small>{}").format(label, value) if label else escape(value)


def _matrix(rows: list[list[float]]) -> Markup:
    most = _MOST_MATRIX_ROWS
    cells = [[number(v) for v in row[:most]] for row in rows[:most]]
    if len(rows[0]) > most:
        cells = [[*row, "…"] for row in cells]
    spans = Markup().join(Markup("<span>{}</span>").format(cell) for row in cells for cell in row)
    return Markup('<span class="matrix" style="--n:{}">{}</span>').format(len(cells[0]), spans)


def _normal_inverse_wishart(prior: NormalInverseWishart, variable: Variable) -> Equation:
    is_default = variable.parameters[0].is_default
    if variable.is_covariance:
        right = Markup("InverseWishart({}, {})").format(
            _argument("df", _written(prior.nu)), _matrix([list(row) for row in prior.psi])
        )
        return Equation(Markup("Σ"), "∼", right, "the covariance matrix", is_default)
    right = Markup("MvNormal({}, Σ / {})").format(_matrix([list(prior.mu)]), _written(prior.kappa))
    return Equation(_variable("μ") + " | Σ", "∼", right, "the means", is_default)


def _notes(model: Model) -> list[str]:
    notes = []
    if len(model.encoding.columns) - model.encoding.has_intercept > _MOST_TERMS:
        notes.append("The sum runs over the terms that are named beside the priors.")
    if any(parameter.is_default for parameter in model.parameters):
        notes.append(
            "A default prior is one that the spec leaves out. It is weakly informative: it rules "
            "out absurd values and little else. To replace one, write it under `priors`."
        )
    if not model.gaps and any(variable.centre is not None for variable in model.variables):
        notes.append(
            "The intercept's default prior is on the prediction at the predictors' means. The "
            "intercept that is reported is still the prediction when every term is zero."
        )
    if any(term.centres is not None for term in model.groups):
        notes.append(
            "A varying slope's column lies far from zero, so the default priors are on the groups' "
            "effects at its mean. What is reported is still at zero."
        )
    if any(isinstance(term, Linear) and term.encoding.smooths for term in model.terms):
        notes.append(
            "A smooth is a straight line plus bending columns whose weights share one sd. That sd "
            "is learned, and sets how far the curve may bend."
        )
    if any(isinstance(parameter.prior, HorseshoePrior) for parameter in model.parameters):
        notes.append(
            "Under the horseshoe a coefficient is Normal around 0, with a precision of "
            "1 / (horseshoe_scale × its own horseshoe_local)² + 1 / horseshoe_slab."
        )
    if not model.is_proper:
        notes.append("A flat prior is improper, so this model has no evidence.")
    return notes
