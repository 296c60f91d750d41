"""Refit on some of the rows, and score the fits on those rows and on held-out ones."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from workbench.arrays import Array, random_stream
from workbench.data.dataset import Dataset
from workbench.data.encoding import learn_encoding
from workbench.errors import WorkbenchError
from workbench.fits.estimates import Estimate
from workbench.fits.fit import Fit
from workbench.model.build import encode_rows, resolve
from workbench.model.glm import as_glm
from workbench.model.identifiability import require_posterior
from workbench.model.model import Model
from workbench.model.rows import Rows
from workbench.quiet import quiet
from workbench.spec.factors import parse_factor
from workbench.spec.methods import GibbsOptions, NutsOptions, Options
from workbench.spec.schema import Spec
from workbench.verdicts import Verdict
from workbench.verify.analysis import Analysis, analyse

ESTIMATORS = ("mle", "map", "predictive")
_MOST_SCORED_ROWS = 2_000
_DRAWS = 1_000


@dataclass(frozen=True)
class Refit:
    spec: Spec
    model: Model
    dataset: Dataset | None  # the raw form of `model.rows`, if the priors and scales follow it
    training: Array
    held_out: Array


@dataclass(frozen=True)
class Scores:
    verdict: Verdict
    values: dict[str, float]


def score(refit: Refit) -> dict[str, Scores]:
    """By estimator. One that has no answer on so few rows is left out."""
    with quiet():
        try:
            model, held_out = _resolved(refit)
        except WorkbenchError:
            return {}
        rng = random_stream(refit.spec.seed, "learning curve scores")
        parts = {"training": model.rows.sample(_MOST_SCORED_ROWS, rng), "held_out": held_out}
        return {
            name: Scores(fit.verdict, _scores(model, fit.estimate, parts, rng))
            for name, fit in _fits(refit.spec, model).items()
            if fit.estimate is not None
        }


def _resolved(refit: Refit) -> tuple[Model, Rows]:
    spec, whole, dataset = refit.spec, refit.model, refit.dataset
    if dataset is None:
        model = as_glm(whole.with_rows(whole.rows.take(refit.training)))
        assert not isinstance(model, str)  # refused before any fitting
        require_posterior(model, spec.place)
        return model, whole.rows.take(refit.held_out)
    training, like = dataset.take(refit.training), whole.encoding
    encoding = learn_encoding(training, like=like)
    # The response keeps one scale, or errors at different sizes could not be compared.
    kept = {node.source for source in like.response_sources for node in parse_factor(source).walk()}
    bases = encoding.bases | {source: like.bases[source] for source in kept & like.bases.keys()}
    encoding = replace(encoding, bases=bases)
    held_out = encode_rows(spec.family, encoding, whole.size_column, dataset.take(refit.held_out))
    return resolve(spec, training, encoding=encoding), held_out


def _fits(spec: Spec, model: Model) -> dict[str, Fit]:
    points = analyse(spec, model, methods={"mle": Options(), "map": Options()}, confirm=False)
    posterior = points.fits.get("exact") or _sampled(points)
    return {"mle": points.fits["mle"], "map": points.fits["map"], "predictive": posterior}


def _sampled(points: Analysis) -> Fit:
    from workbench.reference.gibbs import why_not

    name, options = ("nuts", NutsOptions()) if why_not(points.model) else ("gibbs", GibbsOptions())
    return analyse(points.spec, points.model, methods={name: options}, confirm=False).fits[name]


def _scores(
    model: Model, estimate: Estimate, parts: dict[str, Rows], rng: np.random.Generator
) -> dict[str, float]:
    theta, weights = estimate.nodes(model, _DRAWS, rng)
    scores = {}
    for part, rows in parts.items():
        means, variances = model.predict(model.named(theta), rows).moments()
        mean = weights @ means
        densities = special.logsumexp(model.log_likelihood(theta, rows), 0, weights[:, None])
        scores[f"{part}_squared_error"] = float(np.mean((rows.response - mean) ** 2))
        scores[f"{part}_log_loss"] = float(-densities.mean())
        if part == "held_out":
            scores["epistemic"] = float(np.mean(weights @ (means - mean) ** 2))
            scores["aleatoric"] = float(np.mean(weights @ variances))
    return scores
