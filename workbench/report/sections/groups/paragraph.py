"""The methods paragraph of a report on groups."""

from workbench.analyses.groups import GroupAnalysis
from workbench.formatting import counted, listed, percent
from workbench.report.labels import method_names
from workbench.report.paragraph import flagged_names, priors_sentence
from workbench.store.record import versions


def groups_paragraph(analysis: GroupAnalysis) -> str:
    model, spec, groups = analysis.split.model, analysis.spec, analysis.groups
    methods = list(dict.fromkeys(group.fit.method for group in analysis.fitted))
    is_bayesian = any(group.has_posterior for group in groups)
    opening = (
        f"We fitted a {'Bayesian ' * is_bayesian}{model.family.title} model "
        f"({model.encoding.formula}) separately to each of {counted(len(groups), 'level')} of "
        f"{spec.by}, with {counted(model.row_count, 'row')} in all"
    )
    if model.data.dropped:
        opening += f", after excluding {model.data.dropped:,} with missing values"
    sentences = [f"{opening}.", priors_sentence(model) if set(methods) - {"mle", "erm"} else ""]
    reported = f"means and {percent(spec.interval)} equal-tailed credible intervals"
    source = listed([method_names(method).in_a_paper for method in methods])
    sentences.append(f"We report {reported if is_bayesian else 'point estimates'} from {source}.")
    if analysis.comparison.contrasts:
        sentences.append(
            f"Each group was compared with {analysis.split.control} by the posterior of their "
            "difference, with no pooling between groups."
        )
    if unfitted := len(groups) - len(analysis.fitted):
        sentences.append(f"{counted(unfitted, 'group')} could not be fitted.")
    doubts, misfits = flagged_names(analysis.checks), flagged_names(analysis.model_checks)
    sentences.append(
        f"These checks of the computation did not pass: {doubts}."
        if doubts
        else "The computation passed every check."
    )
    if not analysis.model_checks:
        sentences.append("The model was not checked against each group's data.")
    elif misfits:
        sentences.append(f"These checks of the model against the data did not pass: {misfits}.")
    else:
        sentences.append("Checks of the model against the data found no misfit.")
    release = versions()["bayes-workbench"]
    sentences.append(f"The analysis used bayes-workbench {release}, with random seed {spec.seed}.")
    return " ".join(filter(None, sentences))
