"""What an independent integral over the shrunk coefficients makes of a supposed `mle`.

It is Laplace's method over them and any group effects, from each row's derivatives in every
predictor. For a Gaussian mean that is exact.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from workbench.arrays import Array
from workbench.model.shrunk import ShrunkSplit, with_terms
from workbench.model.terms.offset import Offset
from workbench.model.variables import NamedDraws
from workbench.reference.integrand import DeclinedError, row_work
from workbench.reference.multilevel.joint import factoring_work, stacked_design
from workbench.reference.multilevel.levels import Quadratics
from workbench.reference.multilevel.optimum import Integral, Objective
from workbench.reference.optimality import decrement_from_values, room_of

_MOST_WORK, _SEARCH_WORK = 3e9, 4e8  # in rows' log likelihoods
_WORK_A_CALL, _OPERATIONS_A_ROW, _PASSES = 2e4, 200, 4
_ROW_STEP, _STEP, _DELTA = 0.01, 0.02, 1e-3  # the first of the length over which a row bends
_MOST_STEPS, _SETTLED = 50, 1e-13  # the last in squared sds
_LADDER = 3.0 ** np.arange(-7, 8)


@dataclass(frozen=True)
class _Mode:
    log_likelihood: float
    standard: Array  # the shrunk coefficients in their priors' sds, and then each z
    precision: Array  # of the first of those, with the z integrated out


class _Laplace:
    """Rows' values are stacked, a predictor at a time."""

    def __init__(self, split: ShrunkSplit, theta: Array) -> None:
        self.split, model, rows = split, split.model, len(split.model.rows)
        count, every = len(model.predictors), np.arange(model.common_count)
        design = np.zeros((count, rows, model.common_count))
        for own, predictor in zip(design, model.predictors.values(), strict=True):
            for variable in (term := predictor.terms[0]).variables:
                own[:, every[model.spans[variable.name]]] = model.rows.encoded[term.name]
        self.design = design[..., split.shrunk]
        self.groups = [
            (term, stacked_design(model, term, model.predictors)) for term in model.groups
        ]
        # With an offset as each predictor's only term, the totals can be set at will.
        self.bare = with_terms(model, {key: (Offset(key, (), "", {}),) for key in model.predictors})
        means, sds = split.normals(theta[split.kept])
        self.start = np.zeros(len(model.names) - len(split.kept))
        self.start[: len(sds)] = np.where(sds > 0, (theta[split.shrunk] - means) / sds, 0)
        self._choose_steps(theta)

    def _choose_steps(self, theta: Array) -> None:
        model = self.split.model
        values = model.named(np.pad(theta, (0, len(model.names) - len(theta))))
        totals = np.array([model.total(key, values, model.rows) for key in model.predictors])
        longest = np.full(len(totals), _ROW_STEP)
        longest[0] *= (model.mean.link.has_units and model.rows.response.std()) or 1
        self.steps = longest
        for _ in range(3):
            bends = np.abs(np.diagonal(self._rows(values, totals).curvatures)).mean(axis=0)
            self.steps = np.fmin(_ROW_STEP / np.sqrt(bends), longest)

    def _rows(self, values: NamedDraws, totals: Array) -> Quadratics:
        def heights(at: Array) -> Array:
            encoded = dict(zip(self.bare.predictors, at, strict=True))
            return self.bare.log_likelihood_at(values, replace(self.bare.rows, encoded=encoded))

        return Quadratics.around(heights, totals, self.steps[:, None])

    def whole(self, kept: Array, standard: Array) -> Array:
        means, sds = self.split.normals(kept)
        common = self.split.joined(kept, means + sds * standard[: len(sds)])
        return np.append(common, standard[len(sds) :])

    def mode(self, kept: Array) -> _Mode | None:
        model, columns = self.split.model, self.design * self.split.normals(kept)[1]
        values = model.named(self.whole(kept, np.zeros(len(self.start))))
        fixed = np.array([model.total(key, values, model.rows) for key in model.predictors])
        width, loadings = columns.shape[-1], None
        if self.groups:
            blocks = [
                design @ sparse.kron(sparse.eye_array(len(term.levels)), term.factor(values))
                for term, design in self.groups
            ]
            loadings = sparse.hstack(blocks, format="csr")
        standard, best, height = self.start, np.zeros(len(self.start)), -np.inf
        for _ in range(_MOST_STEPS):
            totals = fixed + columns @ standard[:width]
            if loadings is not None:
                totals += (loadings @ standard[width:]).reshape(totals.shape)
            near = self._rows(values, totals)
            found = float(near.heights.sum() - standard @ standard / 2)
            if not (found > height - 1e-6 and np.isfinite(near.curvatures).all()):
                standard = (standard + best) / 2
                continue
            solved = is_peak = _newton(columns, loadings, standard, near.slopes, near.curvatures)
            if not (
                solved := solved or _newton(columns, loadings, standard, near.slopes, near.weights)
            ):
                break
            step, gain, log_determinant, precision = solved
            if gain < _SETTLED or (gain < 1e-8 and found <= height):
                return is_peak and _Mode(found - log_determinant / 2, standard + step, precision)
            best, height, standard = standard, found, standard + step
        return None


def _newton(
    columns: Array, loadings: sparse.csr_array | None, at: Array, slopes: Array, weights: Array
) -> tuple[Array, float, float, Array] | None:
    """The step, its squared length, the log determinant, and the precision of the shrunk part."""
    width = columns.shape[-1]
    weighted = np.einsum("abr,brc->arc", weights, columns).reshape(-1, width)
    precision = columns.reshape(-1, width).T @ weighted + np.eye(width)
    slope = slopes.ravel() @ columns.reshape(-1, width) - at[:width]
    cross, solved, pivots = np.zeros((0, width + 1)), np.zeros((0, width + 1)), np.ones(0)
    if loadings is not None:
        rows = sparse.block_array([list(map(sparse.diags_array, own)) for own in weights])
        inner = (loadings.T @ rows @ loadings + sparse.eye_array(loadings.shape[1])).tocsc()
        try:
            factor = splu(inner, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        except RuntimeError:
            return None
        cross = loadings.T @ np.column_stack([weighted, slopes.ravel()])
        cross[:, -1] -= at[width:]
        solved, pivots = factor.solve(cross), factor.U.diagonal()
    explained = cross.T @ solved
    precision, slope = precision - explained[:-1, :-1], slope - explained[:-1, -1]
    root, failed = lapack.dpotrf(precision)
    log_determinant = float(np.log(pivots).sum() + 2 * np.log(root.diagonal()).sum())
    if failed or not math.isfinite(log_determinant):
        return None
    step = lapack.dpotrs(root, slope)[0]
    gain = float(slope @ step + explained[-1, -1])
    return np.append(step, solved[:, -1] - solved[:, :-1] @ step), gain, log_determinant, precision


class MarginalLikelihood(Objective):
    """A function of the theta of `split.fixed`. It is made near all the common parameters."""

    def __init__(self, split: ShrunkSplit, theta: Array) -> None:
        model, width, count = split.model, len(split.shrunk), len(split.model.predictors)
        work = model.row_count * (row_work(model) * (1 + count + count**2))
        work += (model.row_count * count + width) * width**2 / _OPERATIONS_A_ROW + _WORK_A_CALL
        work += 4 * factoring_work(model) + 4 * _WORK_A_CALL if model.groups else 0
        work *= _PASSES
        if len(split.kept) * (len(split.kept) + 40) * work > _MOST_WORK:
            raise DeclinedError("integrating the shrunk coefficients out again would take too long")
        self.split, self._laplace, kept = split, _Laplace(split, theta), theta[split.kept]
        if (mode := self._laplace.mode(kept)) is None:
            raise DeclinedError("no mode was found for the shrunk coefficients")
        self._laplace.start, self._sds = mode.standard, split.normals(kept)[1]
        self._variances = self._sds**2 * np.linalg.inv(mode.precision).diagonal()
        integral = Integral(self._heights, self._laplace.whole(kept, mode.standard), work)
        super().__init__(split.fixed, integral, with_prior=False)
        self._scales = [self.model.spans[name].start for name in split.scales]
        self.sds += self._scales

    def _heights(self, points: Array) -> Array:
        modes = map(self._laplace.mode, points)
        return np.array([mode.log_likelihood if mode else -np.inf for mode in modes])

    def distances_from_modes(self, theta: Array) -> tuple[list[str], Array]:
        """The shrunk coefficients' names, and how many sds each is off."""
        shrunk = self.split.shrunk
        gaps = np.abs(theta[shrunk] - self.integral.modes[shrunk])
        errors = np.where(gaps == 0, 0, gaps / np.sqrt(self._variances))
        return [self.split.model.names[j] for j in shrunk], errors

    def decrement(self, theta: Array) -> tuple[float, Array | None]:
        """The errors are of all that is reported, the shrunk coefficients included."""
        model, room = self.split.model, room_of(self.model, theta, False, self.split.scales)
        found, root = decrement_from_values(self, theta, room, _STEP)
        found = math.hypot(found, math.sqrt(2 * self._gain_off_zero(theta)))
        if root is None:
            return found, None

        def reported(kept: Array) -> Array:
            mode = self._laplace.mode(kept)
            standard = mode.standard if mode else self._laplace.start * np.nan
            return model.reported(self._laplace.whole(kept, standard))[: model.common_count]

        moves = np.array([reported(theta + h) - reported(theta - h) for h in _DELTA * root.T])
        given = self.split.joined(0 * theta, self._variances)[model.reported_places]
        return found, np.sqrt(np.sum((moves / (2 * _DELTA)) ** 2, axis=0) + given)

    def rise_to_highest(self, theta: Array, most_work: float) -> float | None:
        """A learned sd often has two peaks, so each is at least tried far and wide."""
        searched = None
        if self.split.leaves_columns:
            searched = super().rise_to_highest(theta, max(most_work, _SEARCH_WORK))
        if searched is None and most_work > _SEARCH_WORK:
            return None
        tried = [theta]
        for j in self._scales:
            tried += [np.where(np.arange(len(theta)) == j, x, theta) for x in theta[j] * _LADDER]
        heights = self(np.array(tried))
        return max(searched or 0.0, float(heights.max() - heights[0]))
