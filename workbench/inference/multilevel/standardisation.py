"""Coordinates in which a multilevel posterior is close to a standard Normal, whatever its sds.

The likelihood is replaced by a Normal one for each level, and the level's effects are measured
from their conditional mean, in conditional sds, at each value of the other parameters (Tan, 2021).
So a level with few rows is non-centred, and one with many is centred. For a Gaussian model with one
factor this is exact, and the effects are in effect integrated out. The coefficients' spread follows
the sds too. Only the coordinates are approximate: the density is the model's own.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from workbench.arrays import Array
from workbench.inference.kernels import standardising
from workbench.inference.kernels.groups import compressed, entries_of
from workbench.inference.multilevel.conditional import Conditional, ConditionalMode
from workbench.inference.multilevel.elimination import (
    Elimination,
    FactorDesign,
    Pivot,
    block_diagonal,
    concave,
)
from workbench.inference.newton import rounding_noise
from workbench.inference.preconditioner import LogDensity
from workbench.model.space import BoxSpace

_NUDGE = 1.02  # of a variance, to see what follows it
_SLACK, _MOST_DIRECTIONS = 0.5, 30  # a precision below this share of the levels' own is widened
_MOST_DENSE_COUPLING = 100_000


class _NormalLikelihood(NamedTuple):
    """Of one term's effects, in units of their Cholesky factor at the centre."""

    entries: Array
    unit: Array  # the inverse of that factor
    information: Array  # (levels, columns, columns)
    directions: Array
    # Sparse: how the information times the estimate moves with the parameters before this term.
    starts: Array
    columns: Array
    coupling: Array


@dataclass(frozen=True)
class _Effects:
    span: slice
    fixed: _NormalLikelihood
    targets: Array  # the information times the estimate, were those parameters all 0


@dataclass(frozen=True)
class Standardisation:
    """From x to u. The common parameters are `centre + root @ x`, before their stretch."""

    centre: Array
    root: Array
    bounds: Array
    terms: tuple[_Effects, ...]  # the smallest first, as each is conditional on those before it
    axes: Array  # of the coefficients' stretch, and their inverse
    rates: Array  # the log of each variance, as a linear function of the common parameters
    shares: Array  # (axes and then terms, variances and then the prior)

    @cached_property
    def size(self) -> int:
        return max(term.span.stop for term in self.terms)

    @cached_property
    def rounding_noise(self) -> float:
        return rounding_noise(self.centre, self.root)

    def unstretched(self) -> "Standardisation":
        width = self.axes.shape[1]
        return replace(self, axes=np.empty((2, 0, 0)), shares=self.shares[width:])

    def common(self, x: Array) -> tuple[Array, Array, Array, float]:
        parts = self.centre, self.root, self.bounds, self.axes, self.rates, self.shares
        return standardising.place_common(*parts, x)

    def _place(self, x: Array) -> tuple[Array, float, tuple[Array, Array, Array, list]]:
        u, work, spreads, log_jacobian = self.common(x)
        moved, kept = np.empty(len(x)), []
        moved[: len(self.centre)] = work[0]
        for index, term in enumerate(self.terms, self.axes.shape[1]):
            span = term.span
            own, *needed = standardising.place_effects(
                *term.fixed, term.targets, spreads[index], x[span], u[span], moved, moved[span]
            )
            log_jacobian += own
            kept.append((index, term, needed))
        return u, log_jacobian, (work, spreads, moved, kept)

    def unwhiten(self, x: Array) -> Array:
        """`x` may stop short of the effects, and then so does the result."""
        place = self._place if x.shape[-1] > len(self.centre) else self.common
        u = np.empty(x.shape)
        for index in np.ndindex(x.shape[:-1]):
            u[index] = place(np.ascontiguousarray(x[index]))[0]
        return u

    def log_jacobian(self, x: Array) -> Array:
        """Of `unwhiten`, less a constant: log |root| and `log_widening`."""
        return np.array([self._place(point)[1] for point in x])

    @property
    def log_widening(self) -> float:
        return sum(float(np.log1p(np.sum(t.fixed.directions**2, axis=1)).sum()) for t in self.terms)

    def whitened(self, density: LogDensity) -> LogDensity:
        """The density of x."""

        def log_density(x: Array) -> tuple[float, Array]:
            u, log_jacobian, (work, spreads, moved, kept) = self._place(x)
            value, gradient = density(u)
            in_moved, in_spreads = np.zeros(len(x)), np.empty(len(spreads))
            for index, term, (saved, inverses) in reversed(kept):
                span = term.span
                given: Any = *term.fixed, spreads[index], u[span], moved, saved, inverses
                outputs: Any = in_moved, in_moved[span], gradient[span]
                in_spreads[index] = standardising.pull_effects(*given, *outputs)
            parts = self.root, self.axes, self.rates, self.shares
            standardising.pull_common(*parts, work, in_moved, in_spreads, gradient)
            return value + log_jacobian, gradient

        return log_density

    @cached_property
    def _unrotated(self) -> tuple["Standardisation", Array]:
        shift = np.pad(self.centre, (0, self.size - len(self.centre)))
        return replace(self, root=np.eye(len(self.centre))), shift

    def of_effects(self, density: LogDensity) -> LogDensity:
        """As `whitened`, but the common parameters are neither shifted nor rotated."""
        whitened, shift = self._unrotated[0].whitened(density), self._unrotated[1]
        return lambda point: whitened(point - shift)

    def place_effects(self, point: Array) -> tuple[Array, float]:
        """u and the log Jacobian, from the coordinates of `of_effects`."""
        return self._unrotated[0]._place(point - self._unrotated[1])[:2]


class Linearisation:
    """The Normal likelihood that matches the rows' own at the effects' conditional mode."""

    def __init__(self, conditional: Conditional, space: BoxSpace, centre: Array) -> None:
        self.conditional, self.space, self.centre = conditional, space, centre
        self.theta = space.constrain(centre)
        self.mode: ConditionalMode = conditional.mode(self.theta)
        self.weights = concave(self.mode.weights)
        is_concave = np.array_equal(self.weights, self.mode.weights)
        self.precision = (
            self.mode.precision if is_concave else Elimination(self.mode.designs, self.weights)
        )

    def standardisation(self, root: Array | None = None) -> Standardisation:
        """With the `root` of the common parameters' covariance, it has every refinement."""
        rates, count = self._rates(), len(self.centre)
        axes, shares = np.empty((2, 0, 0)), np.zeros((len(self.mode.designs), len(rates) + 1))
        shares[:, 0] = 1.0
        if root is not None:
            axes, shares = self._stretch(root)
        return Standardisation(
            self.centre,
            np.eye(count) if root is None else np.ascontiguousarray(root),
            np.array(self.space.bounds),
            tuple(self._terms(widen=root is not None)[::-1]),
            axes,
            rates,
            shares,
        )

    def _rates(self) -> Array:
        """For the noise, which is the inverse of the rows' weight, and then each group's sds."""
        conditional, model, count = self.conditional, self.conditional.model, len(self.centre)
        noise = np.zeros(count)
        for j in map(model.names.index, model.names_of("auxiliary")):
            nudged = self.space.constrain(self.centre + 0.01 * np.eye(count)[j])
            weights = conditional.derivatives(model.named(nudged), self.mode.total)[1]
            noise[j] = np.log(self.weights[0, 0].sum() / np.maximum(weights[0, 0], 0).sum()) / 0.01
        slopes = self.space.push_forward(self.centre, np.eye(count))
        sds = [model.spans[sd.name].start for term in conditional.terms for sd in term.sds]
        return np.nan_to_num(np.vstack([noise, 2 * slopes[sds] / self.theta[sds, None]]))

    def _cross(self, designs: list[FactorDesign], weights: Array, columns: Array) -> Array:
        """Zᵀ W columns."""
        weighted = (np.einsum("abr,rb->ar", weights, column) for column in columns.T)
        parts = [np.concatenate([d.sums(each).ravel() for d in designs]) for each in weighted]
        return np.column_stack(parts)

    def _terms(self, *, widen: bool) -> list[_Effects]:
        conditional, model, mode = self.conditional, self.conditional.model, self.mode
        design, found, start = model.coupled_design(), [], 0
        on_coefficients = self.precision.reduced(self._cross(mode.designs, self.weights, design))
        at_centre = conditional.whole(self.theta, mode.z)
        for term, span, pivot, dense in zip(
            conditional.terms,
            conditional.spans,
            self.precision.pivots,
            on_coefficients,
            strict=True,
        ):
            start += span.stop - span.start
            own, sparse_part = block_diagonal(pivot.blocks), pivot.coupling
            if pivot.dense is not None:
                # So that each level, taken by itself, still moves as all of them together would.
                dense = own @ pivot.solve(dense)
                if sparse_part is not None and np.prod(sparse_part.shape) < _MOST_DENSE_COUPLING:
                    sparse_part = own @ pivot.solve(sparse_part)
            parts = [dense] if sparse_part is None else [dense, sparse_part]
            coupling = -sparse.hstack(list(map(sparse.csr_array, parts)), format="csr")
            places = np.append(np.arange(model.coupled_count), conditional.places[start:])
            coupling = sparse.csr_array(
                (coupling.data, places[coupling.indices], coupling.indptr),
                shape=(len(dense), len(at_centre)),
            )
            fixed = _NormalLikelihood(
                entries_of(term, lambda name: model.spans[name].start),
                np.tril(np.linalg.inv(term.factor(mode.values))),
                pivot.blocks - np.eye(len(term.columns)),
                _slack_directions(pivot) if widen else np.empty((0, len(dense))),
                *compressed(coupling),
            )
            found.append(_Effects(span, fixed, own @ at_centre[span] - coupling @ at_centre))
        return found

    def _stretch(self, root: Array) -> tuple[Array, Array]:
        """A variance is nearly a sum of shares of the noise's and the groups'. Nudge each."""
        mode, width = self.mode, self.conditional.model.coupled_count
        axes = root[:width, :width]
        columns = self.conditional.model.coupled_design() @ axes

        def precisions(
            designs: list[FactorDesign], weights: Array, found: Elimination
        ) -> tuple[Array, Array]:
            cross = self._cross(designs, weights, columns)
            weighted = np.einsum("abr,brc->arc", weights, columns)
            of_coefficients = (columns.mT @ weighted).sum(axis=0) - cross.T @ found.solve(cross)
            own = [np.trace(p.blocks, axis1=1, axis2=2) - p.blocks.shape[1] for p in found.pivots]
            return of_coefficients, np.array([each.mean() for each in own])

        nudged, factors = [(mode.designs, self.weights / _NUDGE)], [-1]
        for index, term in enumerate(self.conditional.terms):
            raw, factor = self.conditional.model.rows.encoded[term.name], term.factor(mode.values)
            for scaling in 1 + (np.sqrt(_NUDGE) - 1) * np.eye(len(factor)):
                designs = mode.designs.copy()
                designs[index] = replace(designs[index], columns=raw[:, 1:] * scaling @ factor)
                nudged.append((designs, self.weights))
                factors.append(index)
        base = precisions(mode.designs, self.weights, self.precision)
        others = [precisions(*each, Elimination(*each)) for each in nudged]
        falls = np.array([base[0] - other[0] for other in others]) / (1 - 1 / _NUDGE)
        # Any unequal weights tell apart the directions that follow different variances.
        turn = np.linalg.eigh(np.tensordot(np.sqrt(np.arange(len(falls))), falls, 1))[1]
        of_axes = np.einsum("ia,sij,ja->as", turn, falls, turn).clip(0)
        of_terms = np.array([base[1] - other[1] for other in others]).T.clip(0)
        of_terms[np.arange(len(of_terms))[:, None] <= factors] = 0.0  # only larger factors count
        parts = np.nan_to_num(np.vstack([of_axes, of_terms[::-1]]))
        parts[:, 0] += 1e-12 * parts.sum(axis=1) + 1e-300
        priors = np.append(1 - of_axes.sum(axis=1).clip(0, 1), np.zeros(len(of_terms)))
        shares = np.column_stack([parts / parts.sum(axis=1, keepdims=True), np.nan_to_num(priors)])
        if self.space.transformed[:width].any():
            return np.empty((2, 0, 0)), shares[width:]
        return np.array([axes @ turn, turn.T @ np.linalg.inv(axes)]), shares


def _slack_directions(pivot: Pivot) -> Array:
    """A crossed factor's levels can all rise as the other's fall, which no one level shows."""
    if pivot.dense is None:
        return np.empty((0, pivot.blocks[..., 0].size))
    whiten = block_diagonal(np.linalg.inv(pivot.roots))
    most = min(_MOST_DIRECTIONS, len(pivot.dense)) - 1
    precisions, directions = linalg.eigh(whiten @ pivot.dense @ whiten.T, subset_by_index=(0, most))
    slack = precisions < _SLACK
    gains = np.sqrt(np.maximum(precisions[slack], 1e-16) ** -0.5 - 1)
    return np.ascontiguousarray(gains[:, None] * directions.T[slack])
