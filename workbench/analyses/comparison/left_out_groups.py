"""Leave out whole groups: how well does a model predict a group that it has not seen?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench import progress
from workbench.analyses.comparison.integration import Integrator, LevelRows
from workbench.analyses.comparison.kfold import refit_without, refits_check, support_check
from workbench.analyses.comparison.loo import Loo, ParetoKs, pareto_check, sampling_check
from workbench.analyses.comparison.observations import CandidateModel
from workbench.analyses.comparison.pointwise import WORST_GOOD_K, RowScorer, smoothed
from workbench.analyses.comparison.refits import ComparedFit
from workbench.analyses.comparison.stacking import PairedScores
from workbench.arrays import Array, random_stream
from workbench.errors import NoAnswerError, WorkbenchError, suggest
from workbench.model.terms.group import Group
from workbench.verdicts import Check

_MOST_LEVELS, _FEWEST_LEVELS, _MOST_ROWS = 1000, 10, 20_000
_FEWEST_DRAWS, _MOST_CELLS = 500, 4_000_000
_MOST_REFITS, _MOST_EXACT_REFITS, _REFITTED_ROWS = 10, 50, 100_000


@dataclass(frozen=True)
class LeftOutFactor:
    term: Group
    levels: LevelRows  # its rows are positions among those of any of the models
    scored: Array  # the levels, or a sample of very many

    @property
    def count(self) -> int:
        return len(self.term.levels)

    def label(self, level: int) -> str:
        return f"{self.term.factor_name} {self.term.levels[level]!r}"


def factor_to_leave_out(
    candidates: Sequence[CandidateModel], name: object, kfold: int | None, seed: int
) -> LeftOutFactor:
    """One model's grouping factor serves them all, since they have the same rows."""
    terms = {t.factor_name: (t, each.model.rows) for each in candidates for t in each.model.groups}
    if not isinstance(name, str) or name not in terms:
        fix = suggest(str(name), terms) if terms else f"Add a term such as (1 | {name})."
        raise WorkbenchError(f"leave_out: {name!r} is not a grouping factor of a formula. {fix}")
    for each in (each for each in candidates if not each.model.has_all_rows):
        raise WorkbenchError(
            f"leave_out: {each.name} holds only a sample of its rows, and each group needs all of "
            "its own. Use its spec, with the data option `stream: false`."
        )
    term, rows = terms[name]
    if (kfold or 0) > (count := len(term.levels)):
        raise WorkbenchError(f"kfold: {name!r} has only {count} levels. Give no more folds.")
    most = min(max(count * _MOST_ROWS // len(rows), _FEWEST_LEVELS), _MOST_LEVELS)
    scored = np.sort(random_stream(seed, "scored levels").permutation(count)[:most])
    return LeftOutFactor(term, LevelRows.of(term, rows), scored)


def cross_validate_groups(
    models: Sequence[ComparedFit],
    factor: LeftOutFactor,
    jacobian: bool,
    kfold: int | None,
    seed: int,
) -> tuple[list[Loo], PairedScores]:
    """As `cross_validate`, with each level's rows scored together."""
    loos, scores, paired = [], [], PairedScores(len(models), random_stream(seed, "stacking"))
    count, scored = factor.count, len(factor.scored)
    for fitted in models:
        elpd, lpd, k, _ = _scores(fitted, factor, factor.scored, seed)
        if kfold:
            (elpd, checks), pareto = _by_folds(fitted, factor, kfold, seed), None
        else:
            pareto = _refit_where_needed(fitted, factor, elpd, k)
            checks = (pareto_check(pareto, "group", factor.label),)
        if not np.isfinite(elpd).all():
            worst = factor.label(factor.scored[np.argmin(np.isfinite(elpd))])
            raise NoAnswerError(f"{fitted.name} gives {worst} no finite density. Check its rows.")
        p_loo = count * float(np.mean(lpd - elpd))
        if jacobian and (logs := fitted.model.rows.log_jacobian) is not None:
            elpd = elpd + [logs[factor.levels.rows_of(level)].sum() for level in factor.scored]
        se = count * float(elpd.std()) / math.sqrt(scored)
        error = se * math.sqrt(1 - scored / count)
        if scored < count:
            checks += (
                sampling_check(f"Only {scored:,} of the {count:,} groups were scored", error, se),
            )
        rows = int(factor.levels.counts[factor.scored].sum())
        loos.append(Loo(count * float(elpd.mean()), se, error, p_loo, rows, pareto, checks))
        scores.append(elpd)
    paired.add(np.transpose(scores))
    return loos, paired


def _scores(
    fitted: ComparedFit,
    factor: LeftOutFactor,
    levels: Array,
    seed: int,
    whole: ComparedFit | None = None,
) -> Array:
    """The fields of `RowScores`, for each of these levels. A refit finds their rows in `whole`."""
    rng, every = random_stream(seed, "left-out groups"), (whole or fitted).model.rows
    scorer, integrator = RowScorer.of(fitted.model, fitted.fit, rng), Integrator(fitted.model, rng)
    size = int(factor.levels.counts[factor.scored].sum())
    theta, found = (
        scorer.spaced(max(_MOST_CELLS // size, _FEWEST_DRAWS)),
        np.empty((4, len(levels))),
    )
    with progress.task(f"Scoring the groups of {fitted.name}", len(levels)) as advance:
        for j, level in enumerate(levels):
            rows = every.take(factor.levels.rows_of(level))
            own = integrator.integrate(theta, rows, 0, 0 if whole else len(rows))
            found[:, j] = smoothed(own.log_density, scorer.efficiency)
            if not own.is_accurate:
                found[2:, j] = math.inf, 0
            advance(j + 1)
    return found


def _refit_where_needed(
    fitted: ComparedFit, factor: LeftOutFactor, elpd: Array, k: Array
) -> ParetoKs:
    """Mends `elpd` in place."""
    model, refitted, is_exact = fitted.model, np.zeros(len(k), bool), fitted.fit.method == "exact"
    most = min(max(_REFITTED_ROWS // model.row_count, _MOST_REFITS), _MOST_EXACT_REFITS)
    high = np.argsort(-k)[: np.count_nonzero(k > WORST_GOOD_K)]
    # Sampling is slow, so it is not begun where it cannot mend every group.
    for j in high[:most] if is_exact or len(high) <= _MOST_REFITS else ():
        ids = model.rows.ids[factor.levels.rows_of(factor.scored[j])]
        if (exact := fitted.refitted_elpd(ids)) is not None:
            elpd[j], refitted[j] = exact, True
    return ParetoKs(factor.scored, k, refitted, WORST_GOOD_K)


def _by_folds(
    fitted: ComparedFit, factor: LeftOutFactor, folds: int, seed: int
) -> tuple[Array, tuple[Check, ...]]:
    fold_of = random_stream(seed, "folds").permutation(factor.count) % folds
    fold_of_row = np.empty(fitted.model.row_count, int)
    fold_of_row[factor.levels.order] = np.repeat(fold_of, factor.levels.counts)
    found, fits = np.empty((4, len(factor.scored))), []
    for fold in np.unique(fold_of[factor.scored]):
        refit = refit_without(fitted, fold_of_row == fold, fold)
        held = fold_of[factor.scored] == fold
        found[:, held] = _scores(refit, factor, factor.scored[held], seed, fitted)
        fits.append(refit.fit)
    return found[1], (
        refits_check(fits),
        support_check(found[3], factor.scored, "group", factor.label),
    )
