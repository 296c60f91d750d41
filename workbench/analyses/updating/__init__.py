"""How the data turned the prior into the posterior."""

from workbench.analyses.updating.coin import coin_blocks, coin_results
from workbench.analyses.updating.curves import updating_figure
from workbench.analyses.updating.sums import conjugate_update
from workbench.exhibits import Section, Study
from workbench.fits.estimates import Posterior
from workbench.reference.beta_binomial import BetaPosterior
from workbench.verify.analysis import Analysis


def study(analysis: Analysis) -> Study | None:
    best = analysis.best
    if best is None or not isinstance(best.estimate, Posterior):
        return None
    model, exact = analysis.model, analysis.reference.posterior
    figure = updating_figure(model, best.estimate, best, analysis.seed)
    blocks, results = [figure, *conjugate_update(model, exact)], {}
    if isinstance(exact, BetaPosterior):
        results["coin"] = coin_results(analysis, exact)
        blocks += coin_blocks(results["coin"], exact.marginals(model)[model.names[0]].sd)
    return Study(results, (Section("updating", "From prior to posterior", tuple(blocks)),))
