"""Group terms that the rows cannot tell from the rest of the model, and groups taken for slopes."""

import re
from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from workbench.arrays import Array
from workbench.data.grouping import MEAN
from workbench.errors import WorkbenchError
from workbench.model.group_propriety import require_group_posterior
from workbench.model.model import Model
from workbench.model.terms import Predictor
from workbench.model.terms.group import Group
from workbench.model.terms.linear import Linear
from workbench.model.variables import Variable
from workbench.spec.expressions import names_in, quote_name
from workbench.spec.factors import parse_factor

FEW_LEVELS = 5
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|identifier|zip_?code)|subj|(subject|patient|participant|respondent)(_?id)?)"
    r"|.*[a-z](ID|Id)"
)


def check_groups(model: Model, place: Callable[..., str]) -> tuple[str, ...]:
    """Refuse what has no answer, and return warnings of the rest."""
    for term in model.groups:
        for problem in _problems(model, term):
            raise WorkbenchError(f"{place('formula')}: {problem}")
    for pair in combinations(model.groups, 2):
        (a, codes), (b, others) = ((term, _codes(model, term)) for term in pair)
        is_shared = len(a.levels) == len(b.levels) and set(a.columns) & set(b.columns)
        if is_shared and _is_decided_by(codes, others):
            raise WorkbenchError(
                f"{place('formula')}: {a.factor_name!r} and {b.factor_name!r} split the rows into "
                f"the same {len(a.levels):,} groups, so their effects cannot be told apart. Keep "
                "only one of the two terms."
            )
    require_group_posterior(model, place)
    return tuple(warning for term in model.groups for warning in _warnings(model, term))


def _codes(model: Model, term: Group) -> Array:
    return term.codes(model.rows.encoded[term.name])


def _is_decided_by(values: Array, codes: Array) -> bool:
    """Whether rows with the same code always have the same values."""
    of_level = np.empty((codes.max() + 1, *values.shape[1:]), values.dtype)
    of_level[codes] = values
    return np.array_equal(of_level[codes], values)


def has_noise(model: Model) -> bool:
    noise = model.auxiliary.get("sigma")
    if isinstance(noise, Predictor):
        return any(term.variables for term in noise.terms)
    return isinstance(noise, Variable)


def _problems(model: Model, term: Group) -> Iterator[str]:
    name, levels = term.factor_name, term.levels
    if len(levels) < 2:
        yield (
            f"{name!r} has only one level, {levels[0]!r}, in the rows used, so there is no "
            "variation between groups to learn. Remove its term."
        )
    if has_noise(model) and term.mean_width and len(levels) == model.row_count:
        yield (
            f"{name!r} has a level for every row, so its effects cannot be told from the noise. "
            "Remove its term or, if each row's error is known, give that column as `se`."
        )
    with_intercept = (target for target, own in term.grouping.parts if own.has_intercept)
    for target in dict.fromkeys(with_intercept):
        yield from _redundancies(model, term, target.parameter)


def _redundancies(model: Model, term: Group, parameter: str) -> Iterator[str]:
    """What repeats the intercept that varies in this parameter's predictor."""
    name, codes, linear = (
        term.factor_name,
        _codes(model, term),
        model.predictors[parameter].terms[0],
    )
    assert isinstance(linear, Linear)
    for slope in _constant_slopes(model, term, parameter):
        yield (
            f"{slope} never varies within a level of {name!r}, so no group has a slope of its own "
            f"to learn. Take it out of the group term, and keep it outside, as in {slope} + "
            f"(1 | {name})."
        )
    for block in linear.encoding.blocks:
        if any(factor.levels is None for factor in block):
            continue
        fixed = [names_in(parse_factor(factor.source))[0] for factor in block]
        cells = np.zeros(len(codes), np.intp)
        for column in fixed:
            own = np.unique(model.rows.columns[column], return_inverse=True)[1]
            cells = np.unique(cells * (own.max() + 1) + own, return_inverse=True)[1]
        if _is_decided_by(codes, cells):
            written = ":".join(factor.source for factor in block)
            yield (
                f"{written} already gives each level of {name!r} its own coefficient, which leaves "
                f"nothing for (1 | {name}) to explain. Remove {written} to pool the levels, or "
                "remove the group's intercept to keep them apart."
            )


def _constant_slopes(model: Model, term: Group, parameter: str = MEAN) -> Iterator[str]:
    """The varying terms, as written, that have one value in each level."""
    design, codes, start = model.rows.encoded[term.name][:, 1:], _codes(model, term), 0
    for target, encoding in term.grouping.parts:
        for label, columns in encoding.terms.items() if target.parameter == parameter else ():
            if label != "Intercept" and _is_decided_by(design[:, np.add(columns, start)], codes):
                yield label
        start += len(encoding.columns)


def _warnings(model: Model, term: Group) -> Iterator[str]:
    name, count = term.factor_name, len(term.levels)
    if count < FEW_LEVELS:
        yield (
            f"{name!r} has only {count} levels, which say little of how much groups vary, so its "
            "sd and the common coefficients' intervals lean on the prior. Choose `group_sd` with "
            "care, or make the column an ordinary predictor with C()."
        )
    is_one_choice = model.family.binary or model.family.categories
    if is_one_choice and count == model.row_count and model.rows.size.max() == 1:
        yield (
            f"{name!r} has a level for every row, and one outcome says little of how much levels "
            "vary. So its sd comes from the prior, and inflates the coefficients. Remove its term."
        )
    if has_noise(model) and count * term.mean_width >= model.row_count:
        yield (
            f"{name!r} has {count * term.mean_width:,} effects and there are {model.row_count:,} "
            "rows, so their sds are hard to tell from the noise, and lean on the priors. Let fewer "
            "slopes vary."
        )
    for slope in _constant_slopes(model, term) if len(term.columns) == 1 else ():
        yield (
            f"{slope} never varies within a level of {name!r}, so its term gives no group a slope "
            f"of its own. It acts as an intercept whose sd is in proportion to {slope}."
        )


def identifier_warnings(model: Model) -> tuple[str, ...]:
    """For slopes on whole numbers whose column is named as an identifier is."""
    slopes = (
        factor.source for block in model.encoding.blocks for factor in block if not factor.levels
    )
    bare = {parsed.value: None for parsed in map(parse_factor, slopes) if parsed.kind == "name"}
    return tuple(
        f"{name!r} looks like an identifier, but is fitted as a slope, as if its numbers were "
        f"amounts. If it names groups, write (1 | {quote_name(name)}) in its place."
        for name in bare
        if _IDENTIFIER.fullmatch(name)
        and not np.any((values := model.rows.columns[name]) % 1)
        and len(np.unique(values)) > 2
    )
