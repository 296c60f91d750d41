"""What the report calls each method, check and detail."""

from dataclasses import dataclass

from workbench.checks.predictive import GROUP_STATISTICS, STATISTICS
from workbench.fits.fit import Fit
from workbench.store.record import Run
from workbench.verdicts import Check


@dataclass(frozen=True)
class MethodNames:
    title: str
    in_a_paper: str
    short: str  # in a paper, once it has been introduced


_METHODS = {
    "exact": MethodNames("Exact posterior", "the exact posterior", "the exact posterior"),
    "mle": MethodNames("Maximum likelihood", "maximum likelihood (MLE)", "MLE"),
    "map": MethodNames("Posterior mode", "maximum a posteriori (MAP) estimation", "MAP"),
    "grid": MethodNames("Grid approximation", "a grid approximation", "the grid"),
    "laplace": MethodNames(
        "Laplace approximation", "the Laplace approximation", "the Laplace approximation"
    ),
    "advi": MethodNames(
        "Mean-field variational inference",
        "mean-field variational inference (ADVI)",
        "mean-field ADVI",
    ),
    "fullrank_advi": MethodNames(
        "Full-rank variational inference",
        "full-rank variational inference (ADVI)",
        "full-rank ADVI",
    ),
    "nuts": MethodNames("No-U-Turn sampler", "the No-U-Turn sampler (NUTS)", "NUTS"),
    "gibbs": MethodNames("Gibbs sampler", "Gibbs sampling", "Gibbs sampling"),
    "importance": MethodNames("Importance sampler", "importance sampling", "importance sampling"),
    "erm": MethodNames("Empirical risk minimisation", "empirical risk minimisation (ERM)", "ERM"),
}


def method_names(method: str) -> MethodNames:
    """A method with no row here goes by its name in the spec."""
    return _METHODS.get(method, MethodNames(method, method, method))


_WORDS = {
    "bfmi": "BFMI",
    "dof": "degrees of freedom",
    "elbo": "ELBO",
    "elpd": "elpd",
    "ess": "ESS",
    "kl": "KL divergence",
    "loo": "LOO",
    "mcse": "MCSE",
    "pareto": "Pareto",
}


def label_of(key: str) -> str:
    """A key of results.json as a heading."""
    stem, _, subject = key.partition("[")
    if subject and (stem in GROUP_STATISTICS or stem in STATISTICS):
        return f"{label_of(stem)} ({subject.removesuffix(']')})"
    if not key.isidentifier():
        return key
    spelt = key.replace("r_hat", "R-hat").replace("scikit_learn", "scikit-learn")
    text = " ".join(_WORDS.get(word, word) for word in spelt.split("_"))
    return text[:1].upper() + text[1:]


def is_known_limit(fit: Fit) -> bool:
    """Whether the fit falls short, but only in ways that its method is known to."""
    flagged = [check for check in fit.checks if check.verdict in ("warn", "fail")]
    return not fit.error and bool(flagged) and all(check.expected for check in flagged)


def side_checks(run: Run) -> list[Check]:
    """Those that decide neither answer: a study's of the priors, and any that could not be made."""
    studies = run.studies.values()
    deciding = {check.message for study in studies for check in study.checks + study.model_checks}
    blocks = (block for study in studies for part in study.sections for block in part.blocks)
    return [block for block in blocks if isinstance(block, Check) and block.message not in deciding]
