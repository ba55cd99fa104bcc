"""The sparse matrix I - discount * P of a chain, and the kernels that act on it."""

from typing import NamedTuple

import numpy as np

from mdpkit.jit import kernel
from mdpkit.model.types import Floats, Indices
from mdpkit.planning.graph import UNSET, Graph
from mdpkit.planning.linear.elimination import TINY


class Matrix(NamedTuple):
    """Row i of the product with x is `diagonal[i] * x[i]` less its `weights` times `x[columns]`."""

    first: Indices
    columns: Indices
    weights: Floats
    diagonal: Floats

    @property
    def graph(self) -> Graph:
        return Graph.of(self.first[:-1], self.first[1:], self.columns, self.weights)


def merged(graph: Graph, scale: Floats, diagonal: Floats, members: Indices, group_of: Indices) -> Matrix:
    """The matrix over groups of nodes, whose rows and columns are the sums of their members'.

    A node's row is its `diagonal` entry less `scale` times its edges' weights.
    `members` lists the nodes group by group. Edges to nodes whose group is UNSET are left out.
    """
    groups = int(group_of[members[-1]]) + 1
    room = int(np.sum(graph.end - graph.begin, dtype=np.int64))
    result = Matrix(
        np.zeros(groups + 1, np.uint32), np.empty(room, np.uint32), np.empty(room), np.zeros(groups)
    )
    _merge(graph, scale, diagonal, members, group_of, result, np.full(groups, UNSET, np.uint32))
    return result


@kernel
def _merge(
    graph: Graph,
    scale: Floats,
    diagonal: Floats,
    members: Indices,
    group_of: Indices,
    out: Matrix,
    slots: Indices,
) -> None:
    used = 0
    for node in members:
        row = group_of[node]
        out.diagonal[row] += diagonal[node]
        for edge in range(graph.begin[node], graph.end[node]):
            column, weight = group_of[graph.targets[edge]], scale[node] * graph.weights[edge]
            if column == row:
                out.diagonal[row] -= weight
            elif column != UNSET and weight > 0:
                if out.first[row] <= slots[column] < used:
                    out.weights[slots[column]] += weight
                else:
                    out.columns[used], out.weights[used], slots[column] = column, weight, used
                    used += 1
        out.first[row + 1] = used
    for row in range(len(out.diagonal)):
        out.diagonal[row] = max(out.diagonal[row], TINY)


@kernel
def relax(matrix: Matrix, b: Floats, x: Floats) -> None:
    """One Gauss-Seidel sweep."""
    for row in range(len(x)):
        total = b[row]
        for entry in range(matrix.first[row], matrix.first[row + 1]):
            total += matrix.weights[entry] * x[matrix.columns[entry]]
        x[row] = total * (1 / matrix.diagonal[row])  # the division need not wait for the sum


@kernel
def multiply(low: int, high: int, matrix: Matrix, x: Floats, out: Floats) -> None:
    for row in range(low, high):
        total = matrix.diagonal[row] * x[row]
        for entry in range(matrix.first[row], matrix.first[row + 1]):
            total -= matrix.weights[entry] * x[matrix.columns[entry]]
        out[row] = total
