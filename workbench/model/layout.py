"""How a model's parameters are laid out as PyMC's variables, and so as ArviZ's.

The names are as close to the user's own as PyMC, xarray and netCDF allow.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from workbench.arrays import Array
from workbench.model.model import Model
from workbench.model.variables import Variable
from workbench.priors.prior import HorseshoePrior, NormalInverseWishart

ROW, RESPONSE = "row", "response"
BARTLETT_DIAGONAL, BARTLETT_BELOW = "bartlett_diagonal", "bartlett_below"
# Beyond this, slopes that share a distribution form one vector, as PyMC is slow to compile
# hundreds of scalars. ArviZ then holds them twice, so it is the most plots that ArviZ will draw.
MOST_SCALARS = 40

_RESERVED = ("chain", "draw", ROW, RESPONSE, "sample")

type Dims = dict[str, tuple[str, ...]]  # each with its labels


@dataclass(frozen=True)
class VariableBlock:
    """One of PyMC's random variables."""

    name: str
    variable: str
    positions: tuple[int, ...]  # in theta
    dims: Dims = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.dims.values()))

    def of(self, theta: Array) -> Array:
        return theta[..., np.array(self.positions)].reshape(theta.shape[:-1] + self.shape)


class Layout:
    def __init__(self, model: Model, most_scalars: int = MOST_SCALARS) -> None:
        self._model, self._most_scalars, self._taken = model, most_scalars, set(_RESERVED)
        # The parameters and the response choose first.
        self.reported = [self.fresh(name) for name in model.reported_names]
        self._as_reported = dict(zip(model.reported_names, self.reported, strict=True))
        self.response = self.fresh(", ".join(model.encoding.responses))
        self.response_dims = (ROW, RESPONSE)[: model.rows.response.ndim]
        self.coords: Dims = {}
        if isinstance(model.variables[0].joint_prior, NormalInverseWishart):
            self.blocks = self._bartlett_blocks()
        else:
            self.blocks = [block for v in model.variables for block in self._blocks_of(v)]
        # Of the data: the observations, the trials or exposure, and each term's encoded rows.
        self.observed = self.fresh(f"{self.response}_observed")
        self.size = self.fresh(model.family.size_key or "size")
        self.terms = {t.name: (self.fresh(t.name), (ROW, *self._dims(t.dims))) for t in model.terms}
        # For each grouping factor, the effects that its latent block makes, with that block's dims.
        dims = {block.variable: tuple(block.dims) for block in self.blocks}
        self.effects = [(self.fresh(f"effect{t.name}"), dims[t.latent.name]) for t in model.groups]

    def fresh(self, name: str) -> str:
        """An acceptable name that nothing else in the layout has."""
        # netCDF reads `/` as a path, PyMC `::` as a nested model and a final `__` as a transform.
        name = re.sub(r"[\x00-\x1f\x7f]", " ", name).replace("/", "∕").replace("::", "∶∶").strip()
        while name in self._taken or name.endswith("__") or name in ("", "."):
            name += "'"
        self._taken.add(name)
        return name

    def _dims(self, wanted: Mapping[str, tuple[str, ...]]) -> Dims:
        dims = {self.fresh(name): labels for name, labels in wanted.items()}
        self.coords |= dims
        return dims

    def _blocks_of(self, variable: Variable) -> list[VariableBlock]:
        names, span = self._model.names, self._model.spans[variable.name]
        positions = range(span.start, span.stop)
        is_first = variable.role == "coefficient" and span.start == 0
        scalars = int(
            (is_first and self._model.encoding.has_intercept) or variable.centre is not None
        )
        if not variable.dims or (
            variable.role != "latent" and len(positions) - scalars <= self._most_scalars
        ):
            scalars = len(positions)
        is_all_scalars = scalars == len(positions) and variable.parameters[0].is_default
        if variable.joint_prior is not None and not is_all_scalars:
            scalars = 0
        groups: dict[str, list[int]] = {}
        for j in positions[scalars:]:
            prior = self._model.parameters[j].prior
            kind = (
                "Horseshoe" if isinstance(prior, HorseshoePrior) else prior and prior.distribution
            )
            groups.setdefault(f"_{kind}" if kind else "", []).append(j)
        blocks = [
            VariableBlock(self.scalar_name(j), variable.name, (j,)) for j in positions[:scalars]
        ]
        for kind, members in groups.items():
            suffix, dims = kind if len(groups) > 1 else "", variable.dims
            if len(members) < len(positions):
                dims = {next(iter(dims)) + suffix: tuple(names[j] for j in members)}
            name = self.fresh(variable.name + suffix)
            blocks.append(VariableBlock(name, variable.name, tuple(members), self._dims(dims)))
        return blocks

    def scalar_name(self, j: int) -> str:
        name = self._model.names[j]
        return self._as_reported.get(name) or self.fresh(name)

    def _bartlett_blocks(self) -> list[VariableBlock]:
        """The covariance is not a block, but a function of two that have no place in theta."""
        responses = self._model.encoding.responses
        pairs = tuple(f"{a}, {b}" for i, a in enumerate(responses) for b in responses[:i])
        positions = tuple(range(len(responses)))
        self.coords |= self._model.variables[1].dims
        return [
            VariableBlock(BARTLETT_DIAGONAL, "cov", (), {RESPONSE: responses}),
            VariableBlock(BARTLETT_BELOW, "cov", (), self._dims({"response_pair": pairs})),
            # By position, or ArviZ would label its entries as it does the reported `mu[NAME]`.
            VariableBlock(
                "mu", "mu", positions, self._dims({"mu_dim_0": tuple(map(str, positions))})
            ),
        ]

    def values(self, theta: Array) -> dict[str, Array]:
        """Each block's values at `theta`."""
        found = {block.name: block.of(theta) for block in self.blocks if block.positions}
        if isinstance(prior := self._model.variables[0].joint_prior, NormalInverseWishart):
            cov, d = self._model.named(theta)["cov"], len(prior.mu)
            # A Normal approximation on the natural scale can stray to a matrix with no factor.
            valid = np.linalg.eigvalsh(np.nan_to_num(cov))[..., :1, None] > 0
            root = np.linalg.cholesky(np.where(valid, cov, np.eye(d)))
            factor = np.where(valid, np.linalg.solve(root, np.linalg.cholesky(prior.psi)), np.nan)
            found[BARTLETT_DIAGONAL] = np.diagonal(factor, axis1=-2, axis2=-1) ** 2
            found[BARTLETT_BELOW] = factor[..., *np.tril_indices(d, -1)]
        return found
