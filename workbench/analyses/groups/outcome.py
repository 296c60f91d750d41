"""Everything that was found about the groups, before it is worded or drawn."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from workbench.analyses.groups.comparison import Ranking
from workbench.analyses.groups.contrasts import Entry
from workbench.analyses.groups.group import Group
from workbench.analyses.groups.split import Split
from workbench.analyses.questions.answers import Reply, Unanswered
from workbench.arrays import Array
from workbench.fits.results import model_results
from workbench.model.model import Model
from workbench.report.sections.questions import reply_results
from workbench.spec.schema import Spec
from workbench.verdicts import Check


@dataclass(frozen=True)
class Outcome:
    spec: Spec
    split: Split
    groups: list[Group]
    names: tuple[str, ...]  # the parameters that are compared
    answers: dict[str, list[Reply | Unanswered]]  # to the questions, by level
    contrasts: list[Entry] = field(default_factory=list)
    rankings: dict[str, Ranking] = field(default_factory=dict)  # by parameter
    difference: tuple[Array, Array] | None = None  # its density, for two groups
    checks: tuple[Check, ...] = ()  # of the comparisons

    @property
    def model(self) -> Model:
        return self.split.model

    @cached_property
    def fitted(self) -> list[Group]:
        return [group for group in self.groups if group.best is not None]

    def results(self) -> dict[str, Any]:
        return {
            **model_results(self.model),
            "by": self.spec.by,
            "groups": {group.level: self._group_results(group) for group in self.groups},
            "contrasts": self.contrasts,
        }

    def _group_results(self, group: Group) -> dict[str, Any]:
        # Rows with gaps are dropped before the groups are formed, so only their total is known.
        dropped = None if self.model.data.dropped else 0
        results: dict[str, Any] = {
            "rows": {"used": self.split.counts[group.level], "dropped": dropped},
            "reference": group.reference,
            "fits": group.fits,
            "method": group.best.method if group.best else None,
        }
        if group.error:
            results["error"] = group.error
        if self.rankings and group.has_posterior:
            results["best"] = {}
            for name, ranking in self.rankings.items():
                probability, error = ranking.by_level[group.level]
                results["best"][name] = {
                    "probability": probability,
                    "error": error,
                    "exact": ranking.exact,
                    "verdict": ranking.verdict,
                }
        if group.level in self.answers:
            results["questions"] = list(map(reply_results, self.answers[group.level]))
        return results


def featured_name(model: Model) -> str:
    """The parameter that the summary speaks of: the first slope, if there is one."""
    has_slope = model.encoding.has_intercept and len(model.encoding.columns) > 1
    return model.names[has_slope]
