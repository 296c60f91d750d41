"""What a run that is saved with a sample of its rows keeps of the others, for leave-one-out.

A row's log likelihood at the posterior mean is close to its score. With its sum over every row,
the sample need only estimate the small differences (Magnusson et al., 2020).
"""

from dataclasses import dataclass

from workbench.analyses.comparison.pointwise import RowScorer
from workbench.arrays import Array, random_stream
from workbench.fits.fit import Fit, Reference
from workbench.model.model import Model
from workbench.reference.density import log_prior, summed_log_likelihood
from workbench.reference.statistics import condensed_rows


@dataclass(frozen=True)
class Surrogate:
    seed: int  # of the draws whose mean is `theta`; with others, the differences are noisier
    theta: Array
    log_likelihood: float  # of every row


def surrogate_of(model: Model, reference: Reference, fit: Fit, seed: int) -> Surrogate | None:
    theta = RowScorer.of(model, fit, random_stream(seed, "loo")).theta.mean(axis=0, keepdims=True)
    if reference.log_density and reference.log_normaliser is not None:
        # Bayes' rule saves a pass over the rows.
        total = reference.log_normaliser + reference.log_density(theta) - log_prior(model, theta)
    elif model.has_all_rows:
        total = summed_log_likelihood(model, theta, model.rows)
    elif model.stream is not None:
        total = summed_log_likelihood(model, theta, *condensed_rows(model))
    else:
        return None
    return Surrogate(seed, theta[0], float(total[0]))
