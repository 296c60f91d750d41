"""Draws from every group's posterior, for checking exact comparisons and for making the others."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.analyses.groups.group import Group
from workbench.analyses.questions.simulation import draw_chains
from workbench.arrays import Array, random_stream
from workbench.fits.estimates import Draws, Posterior
from workbench.model.model import Model

_MOST_CELLS = 2_000_000  # groups × draws × parameters
_MOST_DRAWS = 40_000
_LEAST_TO_CHECK, _LEAST_TO_ESTIMATE = 200, 4000


@dataclass(frozen=True)
class GroupDraws:
    chains: list[Array]  # for each group: (chain, draw, compared parameter)
    from_sampler: list[bool]

    @classmethod
    def of(cls, groups: Sequence[Group], model: Model, width: int, seed: int) -> "GroupDraws":
        least = _LEAST_TO_CHECK if all(g.marginals for g in groups) else _LEAST_TO_ESTIMATE
        count = max(min(_MOST_CELLS // (len(groups) * len(model.names)), _MOST_DRAWS), least)
        rng, chains = random_stream(seed, "comparing groups"), []
        for group in groups:
            assert isinstance(group.fit.estimate, Posterior)
            chains.append(draw_chains(model, group.fit.estimate, count, rng)[..., :width].copy())
        return cls(chains, [isinstance(group.fit.estimate, Draws) for group in groups])

    def independent(self, which: Sequence[int]) -> bool:
        return not any(self.from_sampler[i] for i in which)

    def aligned(self, which: Sequence[int], column: int) -> list[Array]:
        """One parameter's draws for these groups, cut to one shape with each chain in order."""
        shapes = [self.chains[i].shape[:2] for i in which if self.from_sampler[i]]
        chains = min((shape[0] for shape in shapes), default=1)
        lengths = [self.chains[i].shape[1] // chains for i in which if not self.from_sampler[i]]
        length = min(lengths + [shape[1] for shape in shapes])
        return [
            self.chains[i][:chains, :length, column]
            if self.from_sampler[i]
            else self.chains[i][0, : chains * length, column].reshape(chains, length)
            for i in which
        ]
