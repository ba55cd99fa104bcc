"""SuperLU, for the nearly singular equations on which the iterative solver stagnates."""

import math

from mdpkit.model.types import Floats
from mdpkit.planning.graph import Graph, components, entries
from mdpkit.planning.linear import elimination


def is_affordable(graph: Graph) -> bool:
    """Factors stay sparse if the graph is about as flat as a grid, and fill up if it is like a random one."""
    return elimination.plan(graph, components(graph)).widest <= 2e7 + 4 * math.pow(len(graph.begin), 1.5)


def solve(graph: Graph, discount: float, b: Floats) -> Floats:
    from scipy.sparse import csc_array, eye_array
    from scipy.sparse.linalg import splu

    rows, columns, weights = entries(graph)
    moves = csc_array((min(discount, 1 - 1e-15) * weights, (rows, columns)), shape=(len(b), len(b)))
    matrix = csc_array(eye_array(len(b)) - moves)
    factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    x: Floats = factors.solve(b)
    return x
