"""Elimination by blocks through LAPACK, so that a small model need not wait for the compiler."""

import numpy as np

from mdpkit.model.types import Floats
from mdpkit.planning.graph import Graph, entries

MOST_STATES = 2_000
NARROW = 150


def is_narrow(graph: Graph) -> bool:
    rows, columns, _ = entries(graph)
    return bool(np.abs(rows - columns).max(initial=0) <= NARROW)


def solve(graph: Graph, discount: float, b: Floats) -> Floats:
    """No entry is farther from the diagonal than a block is wide, so each block meets only its neighbours."""
    rows, columns, weights = entries(graph)
    matrix, x = np.zeros((len(b), len(b))), b.copy()
    np.fill_diagonal(matrix, 1.0 if discount < 1 else 1 + 1e-15)  # never singular
    np.subtract.at(matrix, (rows, columns), discount * weights)
    width = int(np.abs(rows - columns).max(initial=32))
    blocks = [(slice(at, at + width), slice(at + width, at + 2 * width)) for at in range(0, len(b), width)]
    for this, after in blocks:
        solved = np.linalg.solve(matrix[this, this], np.column_stack([x[this], matrix[this, after]]))
        x[this], matrix[this, after] = solved[:, 0], solved[:, 1:]
        x[after] -= matrix[after, this] @ x[this]
        matrix[after, after] -= matrix[after, this] @ matrix[this, after]
    for this, after in reversed(blocks):
        x[this] -= matrix[this, after] @ x[after]
    return x
