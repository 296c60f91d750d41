"""How a question names group effects, as g[level] or g[level, x], and sds and correlations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.arrays import Array
from workbench.data.labels import match_level
from workbench.errors import WorkbenchError, suggest
from workbench.model.model import Model
from workbench.model.terms.group import Group
from workbench.model.variables import NamedDraws
from workbench.spec.expressions import quote_name

_PART = r"((?:[^()|`]|\([^()|`]*\))*)"
_SCALE = rf"\b(sd|cor)\({_PART}\|([^()|`]*)\)"


@dataclass(frozen=True)
class GroupEffect:
    term: Group
    level: int
    column: int

    def of(self, values: NamedDraws) -> Array:
        own = {self.term.latent.name: values[self.term.latent.name][..., [self.level], :]}
        return self.term.effects(values | own)[..., 0, self.column]

    @property
    def name(self) -> str:
        term = self.term
        column = f", {term.columns[self.column]}" if len(term.columns) > 1 else ""
        return f"{term.factor_name}[{term.levels[self.level]}{column}]"


def with_backticks(text: str, model: Model) -> str:
    """Around the names that the grammar would otherwise take apart."""
    if not model.groups:
        return text
    factors = "|".join(re.escape(term.factor_name) for term in model.groups)
    pattern = rf"`[^`]*`|{_SCALE}|((?<![\w.:])(?:{factors})\[(?:[^\[\]`]|\[[^\[\]`]*\])*\])"
    known = {"".join(name.split()): name for name in model.reported_names}

    def quoted(found: re.Match[str]) -> str:
        kind, columns, factor, effect = found.groups()
        if kind is None:
            return found[0] if effect is None else quote_name(effect)
        either = (f"{kind}({c}|{factor})" for c in (columns, ",".join(columns.split(",")[::-1])))
        names = (known.get("".join(spelling.split())) for spelling in either)
        return quote_name(next(filter(None, names), found[0]))

    return re.sub(pattern, quoted, text)


def effect_named(name: str, terms: Sequence[Group], place: str) -> GroupEffect | None:
    """None if the name is not of that form. With no column, the term's first is meant."""
    for term in terms:
        if not (name.startswith(f"{term.factor_name}[") and name.endswith("]")):
            continue
        inside = name[len(term.factor_name) + 1 : -1].strip()
        readings = [(inside, term.columns[0])]
        readings += [
            (inside[: c.start()], inside[c.end() :]) for c in re.finditer(r"\s*,\s*", inside)
        ]
        fault = None
        for text, column in readings:
            if (level := match_level(text.strip("\"'"), term.levels)) is None:
                continue
            if column in term.columns:
                return GroupEffect(term, term.levels.index(level), term.columns.index(column))
            fault = (
                f"{column!r} does not vary by {term.factor_name!r}. {suggest(column, term.columns)}"
            )
        text = readings[-1][0]
        fault = (
            fault
            or f"{text!r} is not a level of {term.factor_name!r}. {suggest(text, term.levels)}"
        )
        raise WorkbenchError(f"{place}: in {name}, {fault}")
    return None
