"""The report on `by` groups. However many there are, it stays short enough to read."""

from workbench.analyses.default_priors import data_scaled_priors
from workbench.analyses.groups import GroupAnalysis
from workbench.analyses.groups.group import FEW
from workbench.analyses.parameters import reported_parameters
from workbench.exhibits import Block, ReportTable, Section, Study
from workbench.formatting import counted, shortened
from workbench.report.sections.default_priors import warnings_of
from workbench.report.sections.engines import engine_credits
from workbench.report.sections.groups import figures, tables
from workbench.report.sections.groups.findings import findings
from workbench.report.sections.groups.paragraph import groups_paragraph
from workbench.report.sections.groups.parameter import ParameterView
from workbench.report.sections.groups.results import results
from workbench.spec.expressions import quote_name

_MOST_PARAMETERS = 12


def describe(analysis: GroupAnalysis) -> Study:
    featured = ParameterView(analysis, analysis.comparison.featured)
    paper = (
        [Section("paper", "For a paper", (groups_paragraph(analysis),))] if analysis.fitted else []
    )
    return Study(
        results(analysis),
        (*(_estimates(featured) if analysis.fitted else ()), _method(analysis), *paper),
        findings(featured),
        analysis.model_checks,
        (*analysis.warnings, *_prior_warnings(analysis)),
        tables.main_table(analysis),
        analysis.checks,
        analysis.errors,
    )


def _prior_warnings(analysis: GroupAnalysis) -> list[str]:
    found = ((group.level, group.default_priors) for group in analysis.groups)
    return [f"Group {level!r}: {text}" for level, own in found if own for text in warnings_of(own)]


def _estimates(view: ParameterView) -> list[Section]:
    analysis = view.analysis
    found = [Section("groups", "The groups", (tables.group_table(view), figures.overview(view)))]
    if view.contrasts:
        found.append(Section("contrasts", f"Compared with {view.control}", _contrasts(view)))
    if analysis.answers:
        found.append(Section("questions", "Your questions", (tables.answer_table(view),)))
    if names := [name for name in analysis.comparison.names if name != view.name]:
        blocks: list[Block] = []
        for name in names[:_MOST_PARAMETERS]:
            other = ParameterView(analysis, name)
            blocks += [tables.group_table(other), *tables.contrast_table(other)]
        if len(names) > _MOST_PARAMETERS:
            blocks.append(f"results.json has {len(names) - _MOST_PARAMETERS:,} more.")
        found.append(Section("parameters", "The other parameters", tuple(blocks), folded=True))
    return found


def _contrasts(view: ParameterView) -> tuple[Block, ...]:
    contrasts = view.shown_contrasts.values()
    text = (
        "The loss is how much you should expect to give up by a choice, if higher is better: the "
        "shortfall when the other turns out higher, averaged over all the possibilities. If lower "
        "is better, swap the two losses."
    )
    if view.ranking:
        text += " These are against the control alone; the first table has the loss against all."
    if any(contrast.stable_lift for contrast in contrasts):
        text = f"The lift is the difference as a share of the control's value. {text}"
    if not all(contrast.exact for contrast in contrasts):
        text += " A figure after ± is one Monte Carlo standard error."
    blocks = (*tables.contrast_table(view), text)
    if 1 < len(contrasts) == len(view.analysis.fitted) - 1:
        return (*blocks, figures.differences(view))
    return blocks


def _method(analysis: GroupAnalysis) -> Section:
    model = analysis.split.model
    source = "the spec" if model.data.origin == "data.columns" else model.data.origin
    text = (
        f"The {model.family.title} model {model.encoding.formula} was fitted to each "
        f"{analysis.spec.by} separately, using {counted(model.row_count, 'row')} from {source}. "
        "Every group has the same priors."
    )
    if len(analysis.groups) > 2:
        text += (
            " No group learns from the others. To pool them, remove `by` and add "
            f"(1 | {quote_name(str(analysis.spec.by))}) to the formula."
        )
    if data_scaled_priors(model):
        text += " The default priors take their scale from all the groups' rows together."
    if model.encoding.terms:
        text += " The predictors are coded and scaled alike in every group."
    if len(analysis.groups) > FEW:
        text += f" With more than {FEW} groups, the model is not checked against each one's data."
    defaults = {name for name, each in reported_parameters(model).items() if each.is_default}
    priors = tuple(
        (name, shortened(prior), "default" if name in defaults else "the spec")
        for name, prior in model.described_priors().items()
    )
    blocks: tuple[Block, ...] = (
        text,
        *engine_credits(fit for group in analysis.groups for fit in group.fits.values()),
        *model.data.notes,
        *model.encoding.notes,
        ReportTable("", ("Parameter", "Prior", "From"), priors),
        *analysis.checks,
        *analysis.model_checks,
    )
    return Section("method", "The model and its checks", blocks)
