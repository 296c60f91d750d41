"""Gauss rules for expectations under a distribution."""

import numpy as np

from workbench.arrays import Array

MOST_NODES = 64


def gauss_rule(diagonal: Array, squared_off_diagonal: Array) -> tuple[Array, Array]:
    """Nodes and weights from the recurrence of orthogonal polynomials (Golub and Welsch, 1969)."""
    nodes, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(np.sqrt(squared_off_diagonal), -1))
    return nodes, vectors[0] ** 2


def condense_rule(nodes: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """The Gauss rule with `count` nodes that has the leading moments of a longer rule."""
    centre = weights @ nodes
    basis = np.sqrt(weights)[None]
    for _ in range(count - 1):
        vector = (nodes - centre) * basis[-1]
        for _ in range(2):
            vector = vector - (basis @ vector) @ basis
        basis = np.vstack([basis, vector / np.linalg.norm(vector)])
    offsets, vectors = np.linalg.eigh((basis * (nodes - centre)) @ basis.T)
    return centre + offsets, vectors[0] ** 2
