"""Fit a spec to each group in a column, and compare the groups."""

from dataclasses import dataclass
from functools import cached_property

from workbench import progress
from workbench.analyses.groups import checks
from workbench.analyses.groups.comparison import GroupComparison, compare_groups
from workbench.analyses.groups.fitting import fit_each, group_seed
from workbench.analyses.groups.group import FittedGroup
from workbench.analyses.groups.split import Split, split_rows
from workbench.analyses.questions import answer_all, questions_of
from workbench.analyses.questions.answers import MOST_DRAWS, Reply, Unanswered
from workbench.data.dataset import Dataset
from workbench.spec.schema import Spec
from workbench.verdicts import Check
from workbench.verify.methods import require_suitable

_DRAWS_IN_ALL = 20_000_000  # for one question, over the groups


@dataclass(frozen=True)
class GroupAnalysis:
    spec: Spec
    split: Split
    groups: list[FittedGroup]  # one for each level, in order
    comparison: GroupComparison
    answers: dict[str, list[Reply | Unanswered]]  # to the questions, by level
    checks: tuple[Check, ...]  # of the computation
    model_checks: tuple[Check, ...]
    warnings: tuple[str, ...]
    errors: tuple[str, ...]

    @cached_property
    def fitted(self) -> list[FittedGroup]:
        return [group for group in self.groups if group.best]


def fit_groups(spec: Spec, dataset: Dataset, scheduler: str | None = None) -> GroupAnalysis:
    split = split_rows(spec, dataset)
    model = split.model
    require_suitable(model, dict(spec.methods), spec.place)
    questions = questions_of(spec, model)
    groups = fit_each(spec, split, scheduler)
    draws = min(_DRAWS_IN_ALL // len(groups), MOST_DRAWS)
    with progress.task("Comparing the groups"):
        answers = {
            g.level: answer_all(
                questions, model, g.best, spec.interval, group_seed(spec.seed, g.level), draws
            )
            for g in groups
            if questions and g.best
        }
        comparison = compare_groups(groups, model, split.control, spec.interval, spec.seed)
    return GroupAnalysis(
        spec,
        split,
        groups,
        comparison,
        answers,
        (*checks.of_fits(groups), *comparison.checks, *checks.of_answers(answers)),
        checks.of_model(groups),
        checks.warnings(spec, split, groups, len(comparison.names)),
        checks.errors(groups),
    )
