"""A methods paragraph to paste into a paper. It claims only what the run's checks found."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from workbench.analyses.parameters import known_errors
from workbench.exhibits import Study
from workbench.fits.estimates import Draws, Posterior
from workbench.fits.fit import Fit
from workbench.fits.skewed import SkewedApproximation
from workbench.formatting import counted, format_value, listed, percent
from workbench.model.cutpoints import CUTPOINTS, cutpoint_prior
from workbench.model.group_priors import lkj_of
from workbench.model.links import IDENTITY, LOGIT
from workbench.model.model import Model
from workbench.model.terms.group import Group
from workbench.model.variables import Parameter, Variable
from workbench.report.cards.judgements import was_compared_with_data
from workbench.report.equations import latent_priors, prior_text
from workbench.report.estimates import best_fit
from workbench.report.labels import label_of, method_names, side_checks
from workbench.report.software import computation, libraries_used
from workbench.store.record import Run
from workbench.verdicts import Check

_MOST_PRIORS = 6
_MOST_NAMES = 3
_LONGEST_FORMULA = 300
_SCALED_NORMALS = "zero-mean Normal distributions, scaled to each predictor's standard deviation,"
_SAMPLERS = ("nuts", "gibbs", "importance")
_REFERENCES = {
    "closed_form": "the closed-form posterior",
    "quadrature": "a posterior found by numerical quadrature",
    "gibbs": "an independent Gibbs sampler",
    "importance": "an independent importance sampler",
}
_INTEGRATIONS = {
    "exact": "exactly",
    "gauss_hermite": "by adaptive Gauss-Hermite quadrature",
    "laplace": "by Laplace's method",
}
_OUTCOMES = {
    "pass": "passed every check",
    "warn": "drew a warning",
    "fail": "failed at least one check",
    "unchecked": "could not be checked",
}
_RANDOM_EFFECTS = (
    "For maximum likelihood, the shrunk coefficients were integrated out as Normal random effects."
)


def uses_priors(run: Run) -> bool:
    answered = {name for name, fit in run.fits.items() if not fit.error} or set(run.fits)
    return not answered <= {"mle", "erm"}


def _has_mle(run: Run) -> bool:
    return "mle" in run.fits and not run.fits["mle"].error


def model_title(run: Run) -> str:
    model = run.model
    if set(run.fits) == {"erm"} and model.family.binary:
        return "linear classifier"
    if model.direct or model.family.multivariate:
        return f"{model.family.title} model"
    is_logistic = model.mean.link is LOGIT and not (
        model.family.auxiliary or model.family.categories
    )
    title = "logistic" if is_logistic else model.family.title
    return f"{'multilevel ' * bool(model.groups)}{title} regression"


def methods_paragraph(run: Run) -> str:
    priors = [priors_sentence(run.model), *_prior_caveats(run)] if uses_priors(run) else []
    sentences = (
        _model(run),
        *map(_group, run.model.groups),
        *priors,
        _RANDOM_EFFECTS * bool(run.model.hyperparameters and _has_mle(run)),
        *_fits(run),
        _effects(run),
        _model_checks(run),
    )
    software = f"The analysis used {libraries_used(run)}, with random seed {run.seed}."
    return " ".join(filter(None, (*sentences, *computation(run), software)))


def _model(run: Run) -> str:
    model, link = run.model, run.model.mean.link
    kind = f"Bayesian {model_title(run)}" if uses_priors(run) else model_title(run)
    formula = " ".join(model.encoding.formula.split())
    if len(formula) > _LONGEST_FORMULA:
        formula = f"{listed(model.encoding.responses)} on {len(model.encoding.terms):,} terms"
    text = f"We fitted {'an' if kind[0] in 'aeio' else 'a'} {kind} ({formula})"
    text += "" if link in (IDENTITY, LOGIT) else f" with a {link.name} link"
    text += f" to {counted(model.row_count, 'observation')}"
    if weights := run.spec.get("weights"):
        text += f", each counted {weights} times"
    if model.rows.censoring is not None:
        text += f", of which {np.mean(model.rows.censoring != 0):.0%} were censored"
    if model.size_column:
        text += f", with {model.size_column} as the {model.family.size_key}"
    if errors := known_errors(model):
        text += f", with {next(iter(errors.inputs))} as their known standard errors"
    if model.data.dropped:
        text += f", after excluding {model.data.dropped:,} with missing values"
    return f"{text}."


def _group(term: Group) -> str:
    of_mean, others = term.columns[: term.mean_width], term.columns[term.mean_width :]
    names = ["the intercept" if c == "Intercept" else f"the slope of {c}" for c in of_mean]
    names += others
    kind = "correlated " if term.vine else "independent " * (len(names) > 1)
    kind = "partly correlated " if term.vine and len(term.grouping.blocks) > 1 else kind
    return (
        f"We let {listed(names)} vary over the {len(term.levels):,} levels of {term.factor_name}, "
        f"with {kind}Normal effects."
    )


def priors_sentence(model: Model) -> str:
    groups: dict[str, list[str]] = defaultdict(list)
    many = len(model.names) - len(model.names_of("latent")) > _MOST_PRIORS
    of_groups = {variable.name for term in model.groups for variable in term.variables}
    for variable in (each for each in model.variables if each.name not in of_groups):
        if variable is model.gaps:
            prior = Parameter(CUTPOINTS, cutpoint_prior(model.variables[0])[0], True)
            groups[prior_text(prior)].append("each cutpoint, before they are sorted")
            continue
        if variable.role == "latent":
            for parameter in latent_priors(variable):
                groups[prior_text(parameter)].append(f"the elements of {variable.name}")
            continue
        for j, parameter in enumerate(p for p in variable.parameters if p.prior):
            if model.gaps and parameter is model.parameters[0]:
                continue
            name, text = parameter.name, prior_text(parameter)
            if j == 0 and variable.centre is not None:
                whose = f" of {owner}" if (owner := _owner(variable)) else ""
                name = f"the linear predictor{whose} at the predictors' means"
            elif many and parameter.is_default and variable.role == "coefficient":
                text = _SCALED_NORMALS
            groups[text].append(name)
    parts = [
        f"{text} for {listed(names) if len(names) <= _MOST_NAMES else f'{len(names)} coefficients'}"
        for text, names in groups.items()
    ]
    parts += _group_priors(model)
    if model.family.multivariate:
        parts = ["jointly Normal-inverse-Wishart for the means and covariance"]
    elif tied := [variable for variable in model.variables if variable.joint_prior]:
        joint = "the posterior of an earlier analysis"
        if tied[0].parameters[0].is_default:
            joint = "a joint Normal, scaled to the centred and uncorrelated columns,"
        owners = [_owner(variable) or "the mean" for variable in tied]
        whose = f" of {listed(owners)}" * (owners != ["the mean"])
        parts.insert(0, f"{joint} for the coefficients{whose}")
    if len(parts) > 2 * _MOST_PRIORS:
        parts = ["set for each parameter, as listed in the model's specification"]
    known = "".join(f" We took {name} as known ({v:.6g})." for name, v in model.known.items())
    opening = "The prior was" if len(model.parameters) == 1 else "The priors were"
    return f"{opening} {'; '.join(parts)}.{known}"


def _owner(variable: Variable) -> str | None:
    """The category or the parameter whose formula has these coefficients, unless it is the mean."""
    if (first := variable.parameters[0].name).endswith("_Intercept"):
        return first.removesuffix("_Intercept")
    return variable.name.rpartition("_")[0] or None


def _group_priors(model: Model) -> list[str]:
    sds: dict[str, list[str]] = defaultdict(list)
    for parameter in (sd.parameters[0] for term in model.groups for sd in term.sds):
        sds[prior_text(parameter)].append(parameter.name)
    etas = dict.fromkeys(lkj.eta for term in model.groups for lkj in lkj_of(term).values())
    return [
        *(f"{text} for {listed(names)}" for text, names in sds.items()),
        *(f"LKJ({eta:g}) for the correlations of the group effects" for eta in etas),
    ]


def _prior_caveats(run: Run) -> list[str]:
    """A reader must be told of any prior that has seen the data."""
    model, caveats = run.model, []
    is_coin = model.direct and model.family.link is LOGIT
    if not is_coin and any(parameter.is_default for parameter in model.parameters):
        caveats.append("Priors left to the software's defaults take their scale from the data.")
    penalties = Counter(p.penalty for p in model.parameters if p.penalty)
    for penalty, count in list(penalties.items())[:_MOST_PRIORS]:
        caveats.append(
            f"The prior on {counted(count, 'coefficient')} corresponds to a {penalty.kind.lower()} "
            f"penalty of strength λ = {format_value(penalty.strength)}."
        )
    if choice := run.studies.get("penalty_choice"):
        how = choice.findings[0].partition(" was chosen ")[2]
        caveats.append(f"λ was chosen {how} It was then treated as known.")
    return caveats


def _effects(run: Run) -> str:
    return (
        "Effects are average changes in the expected response, with the other predictors at their "
        "observed values."
    ) * bool(run.studies.get("effects", Study()).table)


def flagged_names(checks: Sequence[Check]) -> str:
    labels = (label_of(check.name).partition(" (") for check in checks if check.verdict != "pass")
    names = (label.lower() + bracket + subject for label, bracket, subject in labels)
    return listed(list(dict.fromkeys(names)))


def _method(fit: Fit) -> str:
    text = method_names(fit.method).in_a_paper
    if fit.method == "erm" and fit.details:
        loss, penalty, strength = (fit.details[key] for key in ("loss", "penalty", "strength"))
        text += f" of the {loss} loss"
        text += f" with an {penalty.upper()} penalty of strength {strength:g}" if strength else ""
        text += ", stopped early" * ("early_stopping" in fit.details)
    if integration := _INTEGRATIONS.get(fit.details.get("integration", "")):
        text += f" with the group effects integrated out {integration}"
    if fit.options.get("coordinates") == "decorrelated":
        text += " in decorrelated coordinates"
        text += ", with sinh-arcsinh marginals" * isinstance(fit.estimate, SkewedApproximation)
    if not isinstance(fit.estimate, Draws) or fit.method not in _SAMPLERS:
        return text
    chains, draws, _ = fit.estimate.theta.shape
    if fit.method == "importance":
        return f"{text} with {chains * draws:,} resampled draws"
    text += f" with {counted(chains, 'chain')} of {draws:,} draws"
    if "stand_in" in fit.details:
        text += ", run on a cubic expansion of the log density and resampled against every row"
    return text


def _fits(run: Run) -> list[str]:
    best = best_fit(run)
    if best is None:
        return ["No method gave an answer."]
    reference = _REFERENCES.get(run.reference.kind)
    source = reference if best.method == "exact" else _method(best)
    if isinstance(best.estimate, Posterior):
        interval = percent(run.interval)
        sentences = [
            f"We report means and {interval} equal-tailed credible intervals from {source}."
        ]
    else:
        sentences = [f"We report point estimates from {source}."]
    answered = [fit for fit in run.fits.values() if not fit.error and fit.method != "exact"]
    if others := [_method(fit) for fit in answered if fit is not best]:
        sentences.append(f"The model was also fitted by {listed(others)}.")
    by_verdict: dict[str, list[str]] = defaultdict(list)
    for fit in run.fits.values():
        if fit.method != "exact" or fit.verdict != "pass":
            outcome = "gave no answer" if fit.error else _OUTCOMES[fit.verdict]
            by_verdict[outcome].append(method_names(fit.method).short)
    if any(isinstance(fit.estimate, Posterior) and fit.engine != "numpy" for fit in answered):
        against = "the reported one" if best.method == "exact" else reference
        sentences.append(
            f"Approximate posteriors were compared with {against}."
            if reference
            else "No independent reference posterior was available."
        )
    if by_verdict:
        outcomes = "; ".join(f"{listed(names)} {text}" for text, names in by_verdict.items())
        sentences.append(f"As to the computation, {outcomes}.")
    return [*sentences, *filter(None, map(_convergence, answered))]


def _convergence(fit: Fit) -> str:
    def column(key: str) -> list[float]:
        return [summary.get(key) or float("nan") for summary in fit.parameters.values()]

    r_hats, sizes = column("r_hat"), column("ess_bulk")
    if not r_hats or not all(value > 0 for value in r_hats + sizes):
        return ""
    return (
        f"For {method_names(fit.method).short}, the largest R-hat was {max(r_hats):.3f} and the "
        f"smallest bulk effective sample size {min(sizes):,.0f}."
    )


def _model_checks(run: Run) -> str:
    text = "Checks of the model against the data found no misfit." * was_compared_with_data(run)
    if flagged := flagged_names([c for c in run.model_checks if c.verdict != "unchecked"]):
        text = f"Checks of the model against the data flagged: {flagged}."
    if flagged := flagged_names([c for c in side_checks(run) if c.verdict != "unchecked"]):
        text += f" Further checks flagged: {flagged}."
    return text.strip()
