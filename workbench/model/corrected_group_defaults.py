"""Widen a multilevel model's standard default priors where they would overrule these data."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg

from workbench.arrays import Array
from workbench.formatting import significant
from workbench.model.cutpoints import GAPS
from workbench.model.family import exponential_with_mean
from workbench.model.group_checks import has_noise
from workbench.model.group_priors import vine_prior
from workbench.model.links import IDENTITY, LOG
from workbench.model.model import Model
from workbench.model.rough_fit import linearised
from workbench.model.terms.group import Group
from workbench.model.variables import Variable
from workbench.priors.prior import CoefficientPrior, Lkj, Prior

_MOST_LEVELS, _MOST_ROWS, _MOST_COEFFICIENTS = 200, 5000, 100
_STEPS, _LONGEST_STEP, _DIFFERENCE = 40, 2.0, 1e-3
_LEAST_NOISE = 1e-4  # of the response's sd: with less, the normal equations lose their digits
_ROUGH_MOVE, _CLEAR = 0.25, 2.0  # in standard errors
# The rough fit gives too small an sd for binary rows, by up to a half.
_FAR_ABOVE, _HEADROOM = 2.0, 4.0
_FAR_BELOW_ERRORS = 3.0


def correct_group_defaults(model: Model) -> Model:
    model = _widened_to_errors(model)
    for term in model.groups:
        is_default = any(variable.parameters[0].is_default for variable in term.variables)
        if is_default and term.mean_width and not model.mean.link.is_clipped:
            with np.errstate(all="ignore"):
                if rough := _rough_covariance(model, term):
                    model = model.with_variables(_corrected(term, *rough))
    return model


def _widened_to_errors(model: Model) -> Model:
    """A few estimates may agree by luck, and their spread must not then set the priors' scale."""
    if "se" not in model.rows.encoded:
        return model
    error, spread = float(model.rows.encoded["se"].min()), float(model.rows.response.std())
    if not 0 < _FAR_BELOW_ERRORS * spread < error:
        return model
    times = error / spread

    def wider(prior: Prior) -> Prior:
        factors = {"sigma": times, "lam": 1 / times}
        return replace(
            prior, arguments={k: v * factors.get(k, 1) for k, v in prior.arguments.items()}
        )

    def widened(variable: Variable) -> Variable:
        if isinstance(joint := variable.joint_prior, CoefficientPrior):
            is_default = all(p.is_default for p in variable.parameters)
            return replace(
                variable, joint_prior=replace(joint, root=joint.root / times**is_default)
            )
        own = (
            replace(p, prior=wider(p.prior)) if p.is_default and p.prior else p
            for p in variable.parameters
        )
        return replace(variable, parameters=tuple(own))

    return model.with_variables(map(widened, model.variables))


def _corrected(term: Group, covariance: Array, reliability: Array) -> Iterator[Variable]:
    sds, count = np.sqrt(np.diag(covariance)), len(term.levels) - 1
    for variable, sd, share in zip(term.sds, sds, reliability, strict=False):
        if variable.parameters[0].is_default and (prior := variable.parameters[0].prior):
            ratio, error = sd * prior.arguments["lam"], 1 / (share * math.sqrt(2 * count))
            is_moved = ratio * error > _ROUGH_MOVE or ratio > _FAR_ABOVE
            if is_moved and math.log(ratio) > _CLEAR * error:
                yield _with_prior(variable, exponential_with_mean(significant(_HEADROOM * sd, 2)))
    # LKJ(2) pulls atanh(r) towards 0 with the slope 2r. `seen` is the levels' estimates' own r.
    r, dimming = covariance / np.outer(sds, sds), np.sqrt(np.outer(reliability, reliability))
    seen = r * dimming
    errors = (1 - seen**2) / ((1 - r**2) * dimming * math.sqrt(count))
    is_clear = np.abs(np.arctanh(seen)) * math.sqrt(max(count - 2, 0)) > _CLEAR
    is_moved = is_clear & (2 * np.abs(r) * errors > _ROUGH_MOVE)
    blocks = {term.grouping.block_of(i) for i, j in term.vine if i < len(sds) and is_moved[i, j]}
    for (i, j), variable in term.vine.items():
        if variable.parameters[0].is_default and term.grouping.block_of(i) in blocks:
            yield _with_prior(variable, vine_prior(Lkj(1.0), term.grouping, i, j))


def _with_prior(variable: Variable, prior: Prior) -> Variable:
    return replace(variable, parameters=(replace(variable.parameters[0], prior=prior),))


def _rough_covariance(model: Model, term: Group) -> tuple[Array, Array] | None:
    """By EM on the working response (Schall, 1991), for some levels, with no other group term.

    With it, for each column, the share of its variance that a level's own rows resolve.
    """
    from scipy.sparse import csr_array

    rng, width = np.random.default_rng(0), term.mean_width
    chosen = rng.permutation(len(term.levels)) < _MOST_LEVELS
    rows = model.rows.take(chosen[term.codes(model.rows.encoded[term.name])]).sample(
        _MOST_ROWS, rng
    )
    levels, codes = np.unique(term.codes(rows.encoded[term.name]), return_inverse=True)
    plain, count, y = model.without_groups(), len(levels), rows.response
    if count < 3 or len(plain.names) > _MOST_COEFFICIENTS:
        return None
    values = plain.named(np.full(len(plain.names), 10.0))
    values |= {GAPS: values[GAPS] / 10} if model.gaps else {}  # as the working response has them
    values |= {v.name: 0 * values[v.name] for v in plain.variables if v.role == "coefficient"}
    for aux in (aux for aux in model.family.auxiliary if aux.link is not LOG):
        values |= {aux.name: np.array(aux.typical)}
    design, offset = linearised(plain, rows, values)
    x = linalg.orth(design / np.linalg.norm(design, axis=0).clip(1e-300)) * math.sqrt(len(y))
    z = rows.encoded[term.name][:, 1 : 1 + width]
    units = np.sqrt(np.mean(z**2, axis=0)).clip(1e-300)
    z, members = z / units, csr_array((np.ones(len(y)), (codes, np.arange(len(y)))))
    is_linear = model.mean.link is IDENTITY and model.family.link is IDENTITY
    eta = (model.family.working_response(y, rows.size) or (y,))[0].astype(float)
    offset = offset + x @ (x.T @ (eta - offset)) / len(y)
    spread = float((y - offset).std()) if is_linear else 1.0
    if not spread > 0:
        return None
    has_free_noise = has_noise(model)
    noise = spread if has_free_noise else plain.predict(values, rows).scale()
    covariance = spread**2 * np.eye(width)
    for _ in range(_STEPS):
        weights, working = rows.counts / noise**2, y - offset
        if not is_linear:
            steps = eta + _DIFFERENCE * np.array([[-1], [0], [1]])
            low, middle, high = plain.log_likelihood_at(values, rows, steps)
            weights = np.abs(2 * middle - low - high).clip(1e-14) / _DIFFERENCE**2
            working = eta - offset + (high - low) / (2 * _DIFFERENCE * weights)
        table = np.column_stack([z, x, working])
        products = (weights[:, None] * z)[:, :, None] * table[:, None, :]
        sums = (members @ products.reshape(len(y), -1)).reshape(count, width, -1)
        if not np.isfinite(sums).all():
            return None
        own, cross = sums[..., :width], sums[..., width:]
        within = np.linalg.solve(np.eye(width) + covariance @ own, covariance)
        shrunk = within @ cross
        normal = table[:, width:].T * weights @ table[:, width:] - np.tensordot(
            cross, shrunk, ((0, 1), (0, 1))
        )
        ridge = np.eye(len(normal) - 1) / (10 * spread) ** 2
        coefficients = np.linalg.solve(normal[:-1, :-1] + ridge, normal[:-1, -1])
        effects = shrunk @ np.append(-coefficients, 1)
        fitted = offset + x @ coefficients + np.sum(z * effects[codes], axis=1)
        eta = eta + np.clip(fitted - eta, -_LONGEST_STEP, _LONGEST_STEP)
        covariance = effects.T @ effects / (count - 1) + within.mean(axis=0)
        if is_linear and has_free_noise:
            squares = np.sum((y - fitted) ** 2) + noise**2 * np.sum(within * own)
            noise = max(math.sqrt(squares / len(y)), _LEAST_NOISE * spread)
    reliability = 1 - np.diag(within.mean(axis=0)) / np.diag(covariance)
    return (covariance / np.outer(units, units), reliability) if np.all(reliability > 0) else None
