"""A factor's levels in order of their effects, and what some of them would say by themselves."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from workbench.arrays import Array
from workbench.fits.estimates import summarise_effects
from workbench.fits.fit import Fit
from workbench.fits.summary import interval_ends
from workbench.model.model import Model
from workbench.model.terms.group import Group
from workbench.reference.multilevel.levels import Quadratics

MOST_NAMED, AT_EACH_END = 30, 10
_MOST_RANKS = 200
_NEWTON_STEPS = 40
_DIFFERENCE, _LONGEST_STEP, _CONVERGED = 1e-3, 2.0, 1e-4  # in units of the noise, or of the link


@dataclass(frozen=True)
class LevelMeans:
    """On the response's scale, for the named levels of a model that has no other term."""

    own: Array
    pooled: Array  # (4, named): the mean, sd and interval
    chance_highest: Array
    expected_loss: Array  # against whichever level is highest


@dataclass(frozen=True)
class RankedLevels:
    term: Group
    order: Array  # the levels' codes, from the highest first effect down
    named: Array  # those of them that are shown
    sizes: Array  # their numbers of rows
    pooled: Array  # their part of `Fit.group_effects`
    own: Array  # (named, columns); NaN where a level's rows give no estimate
    ranks: Array  # evenly spaced, from 1 to the number of levels
    by_rank: Array  # as `pooled`, with each column ranked by itself
    clear: Array  # (2, columns): how many levels have an interval below 0, and above
    # Where one effect varies: the two levels likeliest to be highest, with their probabilities.
    leaders: dict[str, float]
    means: LevelMeans | None


def ranked_levels(
    model: Model, term: Group, fit: Fit, theta: Array, centre: Array, interval: float
) -> RankedLevels:
    effects, count = fit.group_effects[term.factor_name], len(term.levels)
    order = np.argsort(effects[0], axis=0, kind="stable")
    places = np.arange(count)
    if count > MOST_NAMED:
        middle = spread_over(places[AT_EACH_END:-AT_EACH_END], MOST_NAMED - 2 * AT_EACH_END)
        places = np.r_[places[:AT_EACH_END], middle, places[-AT_EACH_END:]]
    named, ranks = order[places[::-1], 0], spread_over(np.arange(count), _MOST_RANKS)
    leaders, means, own = {}, None, _own_effects(model, term, named, centre)
    if len(term.columns) == term.mean_width == 1 and len(theta) > 1:
        highest = model.named(theta)[term.latent.name][..., 0].argmax(axis=1)
        chances = np.bincount(highest, minlength=count) / len(theta)
        leaders = {term.levels[k]: float(chances[k]) for k in np.argsort(-chances)[:2]}
        is_alone = len(model.mean.terms) == 2 and model.encoding.columns == term.columns
        if is_alone and term.columns == ("Intercept",) and not model.family.categories:
            invert = model.mean.link.invert
            each = invert(theta[:, :1] + term.effects(model.named(theta))[..., 0])
            pooled = summarise_effects(each[:, named], interval_ends(interval))
            loss = each.max(axis=1).mean() - pooled[0]
            means = LevelMeans(invert(centre[0] + own[:, 0]), pooled, chances[named], loss)
    return RankedLevels(
        term,
        order[::-1, 0],
        named,
        np.bincount(term.codes(model.rows.encoded[term.name]), minlength=count)[named],
        effects[:, named],
        own,
        ranks + 1,
        np.take_along_axis(effects, order[None, ranks], axis=1),
        np.stack([np.sum(effects[-1] < 0, axis=0), np.sum(effects[2:3] > 0, axis=(0, 1))]),
        leaders,
        means,
    )


def spread_over(values: Array, most: int) -> Array:
    """Evenly spaced ones, with the first and the last."""
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]


def _own_effects(model: Model, term: Group, named: Array, centre: Array) -> Array:
    """Each level's maximum likelihood effects, with the rest of the model held at `centre`."""
    places = np.full(len(term.levels), -1)
    places[named] = np.arange(len(named))
    codes = places[term.codes(model.rows.encoded[term.name])]
    rows, codes, values = model.rows.take(codes >= 0), codes[codes >= 0], model.named(centre)
    design, total = rows.encoded[term.name][:, 1:], model.totals(values, rows)
    lengths = np.sqrt(np.mean(design**2, axis=0))
    lengths[lengths == 0] = 1
    noise = model.predict(values, rows).auxiliary.get("sigma", 1.0)
    units, targets = np.ones((len(total), 1)), model.targets_of(term)
    units[0] = np.median(noise) * model.mean.link.unit(total[0])
    steps = units[targets, 0] / lengths
    design = design * steps * np.eye(len(total))[:, None, targets]  # by predictor, row and column

    def by_level(weights: Array) -> Array:
        each = np.einsum("kr,krc->cr", weights, design)
        return np.stack([np.bincount(codes, own, len(named)) for own in each], axis=-1)

    moves = np.zeros((len(named), len(lengths)))
    heights = partial(model.log_likelihood_of, values, rows)
    is_quadratic = model.family.normal and len(total) == 1
    for _ in range(_NEWTON_STEPS):
        at = total + np.einsum("krc,rc->kr", design, moves[codes])
        near = Quadratics.around(heights, at, _DIFFERENCE * units)
        weighted = np.einsum("abr,brc->car", np.nan_to_num(near.upright()), design)
        information = np.stack(list(map(by_level, weighted)), axis=-1)
        score = by_level(np.nan_to_num(near.slopes))
        step = (np.linalg.pinv(information, 1e-10) @ score[..., None])[..., 0]
        reach = np.abs(step).max(axis=1)
        longest = _LONGEST_STEP + np.abs(moves).max(axis=1) * is_quadratic
        moves += step / np.maximum(reach / longest, 1)[:, None]
        if reach.max() < _CONVERGED:
            break
    # Where the likelihood rises for ever, the steps go on until it is flat to within rounding.
    is_found = (reach < 100 * _CONVERGED) & (np.linalg.eigvalsh(information)[:, 0] > 1e-5)
    own = term.effects(values)[named] + (moves * steps) @ term.uncentring.T
    return np.where(is_found[:, None], own, np.nan)
