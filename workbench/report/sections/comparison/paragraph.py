"""A comparison's methods paragraph."""

from workbench.analyses.comparison.scores import ModelComparison, ModelScore
from workbench.analyses.parameters import reported_parameters
from workbench.formatting import counted, first_few, listed, shortened
from workbench.report.labels import method_names
from workbench.store.record import versions

_MOST_NAMED = 3
_EVIDENCE = {
    "closed_form": "in closed form",
    "quadrature": "by quadrature",
    "importance": "by importance sampling",
    "bridge_sampling": "by bridge sampling (Meng and Wong, 1996)",
}


def comparison_paragraph(comparison: ModelComparison, response: str) -> str:
    scores = comparison.scores
    opening = (
        f"We compared {len(scores)} Bayesian models of {response} on the same "
        f"{counted(comparison.row_count, 'observation')}"
    )
    if dropped := max(score.fitted.model.data.dropped for score in scores):
        opening += f", after excluding {dropped:,} with missing values"
    sentences = [f"{opening}.", *map(_model, scores)]
    if comparison.original_scale:
        sentences.append("The density of a transformed response included its Jacobian.")
    sentences += [
        f"We estimated the expected log predictive density (elpd) by {_validation(comparison)}, "
        "and weighted the models by stacking (Yao et al., 2018)."
    ]
    if comparison.leave_out:
        sentences.append(
            f"All the observations of a {comparison.leave_out} were left out together."
        )
    if ways := dict.fromkeys(_EVIDENCE[s.evidence.source] for s in scores if s.evidence.source):
        sentences.append(f"Marginal likelihoods were computed {listed(list(ways))}.")
    if misfits := [
        s.name for s in scores if any(c.verdict != "pass" for c in s.fitted.model_checks)
    ]:
        sentences.append(f"Posterior predictive checks showed misfit in {listed(misfits)}.")
    if comparison.doubts:
        sentences.append("The Bayes factors depend on how the priors were chosen.")
    if flagged := [score.name for score in scores if score.verdict != "pass"]:
        sentences.append(f"Not every numerical check passed for {listed(flagged)}.")
    return " ".join([*sentences, f"We used bayes-workbench {versions()['bayes-workbench']}."])


def _model(score: ModelScore) -> str:
    model, method = score.fitted.model, score.fitted.fit.method
    defaults = {
        name for name, parameter in reported_parameters(model).items() if parameter.is_default
    }
    written: dict[str, list[str]] = {}
    for name, prior in model.described_priors().items():
        if name not in defaults:
            written.setdefault(shortened(prior), []).append(name)
    priors = [f"{prior} for {first_few(names, _MOST_NAMED)}" for prior, names in written.items()]
    chosen = f"the priors {'; '.join(priors)}" + "; and otherwise the defaults" * bool(defaults)
    formula = " ".join(model.encoding.formula.split())
    aside = "" if formula == score.name else f" ({formula})"
    fitted = "solved exactly" if method == "exact" else f"sampled by {method_names(method).short}"
    return (
        f"The model {score.name}{aside} had a {model.family.title} likelihood and "
        f"{chosen if priors else 'the default priors'}. It was {fitted}."
    )


def _validation(comparison: ModelComparison) -> str:
    if comparison.kfold:
        return (
            f"{comparison.kfold}-fold cross-validation, with the same random folds for each model"
        )
    text = "Pareto-smoothed leave-one-out cross-validation (Vehtari et al., 2017)"
    scores = [score.loo for score in comparison.scores]
    if any(loo.pareto and loo.pareto.refitted.any() for loo in scores):
        text += ", refitting without the most influential observations"
    if (fewest := min(loo.rows for loo in scores)) < comparison.row_count:
        text += f", from a random sample of {fewest:,} observations"
    return text
