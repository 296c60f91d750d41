"""Fit a spec to each group in a column, and compare the groups."""

from dataclasses import asdict, replace

from workbench import progress
from workbench.analyses.groups import audit
from workbench.analyses.groups.comparison import Comparison, compared_names
from workbench.analyses.groups.findings import findings
from workbench.analyses.groups.fitting import fit_each, group_seed
from workbench.analyses.groups.outcome import Outcome, featured_name
from workbench.analyses.groups.sections import sections
from workbench.analyses.groups.split import split_rows
from workbench.analyses.groups.tables import main_table
from workbench.analyses.questions import answer_all, questions_of
from workbench.analyses.questions.answers import MOST_DRAWS
from workbench.data.dataset import Dataset
from workbench.exhibits import Study
from workbench.spec.schema import Spec
from workbench.verify.methods import require_suitable

_DRAWS_IN_ALL = 20_000_000  # for one question, over the groups


def fit_groups(spec: Spec, dataset: Dataset, scheduler: str | None = None) -> Study:
    split = split_rows(spec, dataset)
    model = split.model
    require_suitable(model, dict(spec.methods), spec.place)
    questions = questions_of(spec, model)
    groups = fit_each(spec, split, scheduler)
    draws = min(_DRAWS_IN_ALL // len(groups), MOST_DRAWS)
    with progress.task("Comparing the groups"):
        answers = {
            group.level: answer_all(
                questions,
                model,
                group.best,
                spec.interval,
                group_seed(spec.seed, group.level),
                draws,
            )
            for group in groups
            if questions and group.best
        }
        names = compared_names(model, len(groups))
        outcome = _compared(Outcome(spec, split, groups, names, answers))
    checks, model_checks = audit.computation_checks(outcome), audit.model_checks(outcome)
    judged = {"checks": checks, "model_checks": model_checks}
    return Study(
        outcome.results() | {key: list(map(asdict, found)) for key, found in judged.items()},
        sections(outcome, checks + model_checks),
        findings(outcome),
        model_checks,
        audit.warnings(outcome),
        main_table(outcome),
        checks,
        audit.errors(outcome),
    )


def _compared(outcome: Outcome) -> Outcome:
    groups = [group for group in outcome.groups if group.has_posterior]
    if len(groups) < 2:
        return outcome
    spec, names, levels = outcome.spec, outcome.names, [group.level for group in groups]
    comparison = Comparison(groups, outcome.model, names, spec.interval, spec.seed)
    if outcome.split.control in levels:
        base = levels.index(outcome.split.control)
        contrasts = [contrast for name in names for contrast in comparison.against(base, name)]
        outcome = replace(outcome, contrasts=contrasts)
        if len(outcome.groups) == 2:
            density = comparison.difference_density(base, featured_name(outcome.model))
            outcome = replace(outcome, difference=density)
    if len(outcome.groups) > 2:
        outcome = replace(outcome, rankings={name: comparison.ranking(name) for name in names})
    return replace(outcome, checks=comparison.checks())
