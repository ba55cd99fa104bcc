"""An iterative solver for the equations that elimination cannot afford.

Gauss-Seidel sweeps carry values along the policy's main flow and damp local error. What is left
varies slowly from state to state, so it is found on a smaller chain whose states are groups of
about four, and so on down. Within a group, states count by the time that the chain spends in them.
On each level a Krylov method (GCR) makes the best combination of these guesses (the K-cycle
of Notay and Vassilevski, 2008).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpkit.jit import in_parallel, kernel, vectorized
from mdpkit.model.arrays import Floats, Indices
from mdpkit.model.graph import UNSET, Graph
from mdpkit.planning.fast.elimination import TINY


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


STRONG = 0.25  # two states may pair up over an edge with this much of its row's heaviest weight
COARSEST = 200
OCCUPANCY_SWEEPS = 8


class Level:
    """One matrix, with room for `steps` Krylov steps."""

    def __init__(self, matrix: Matrix, steps: int) -> None:
        self.matrix, self.size = matrix, len(matrix.diagonal)
        self.guesses, self.images = np.empty((2, steps, self.size))
        self.coarser: Level | Inverse | None = None

    def coarsen(self) -> None:
        """Build the levels below this one."""
        self.occupancy, inflow = np.zeros(self.size), self.matrix.diagonal.copy()
        for _ in range(OCCUPANCY_SWEEPS):
            _spread(self.matrix, self.occupancy, inflow)
        self.occupancy /= self.occupancy.mean()
        halved, pair_of = _halved(self.matrix, self.occupancy)
        coarse, group_of = _halved(halved, np.ones(len(halved.diagonal)))
        self.group_of = group_of.take(pair_of)
        if len(coarse.diagonal) <= COARSEST:
            self.coarser = Inverse(coarse)
        elif len(coarse.diagonal) < self.size / 1.5:
            # Two steps on each level cost a bounded total only if the levels shrink fast enough.
            self.coarser = Level(coarse, 2 if 2 * coarse.first[-1] < self.matrix.first[-1] else 1)
            self.coarser.coarsen()

    def improve(self, x: Floats, residual: Floats, goal: float) -> float:
        """Update x and its residual until that is within `goal` or the steps are used. Returns its size."""
        for step, (guess, image) in enumerate(zip(self.guesses, self.images, strict=True)):
            guess.fill(0.0)
            relax(self.matrix, residual, guess)
            if self.coarser is not None:
                self._multiply(guess, image)
                rest, correction = np.zeros((2, self.coarser.size))
                _restrict(self.group_of, self.occupancy, residual, image, rest)
                self.coarser.improve(correction, rest, 0.0)
                _prolong(self.group_of, correction, guess)
                relax(self.matrix, residual, guess)
            self._multiply(guess, image)
            size = _absorb(self.guesses.ravel(), self.images.ravel(), step, x, residual)
            if size <= goal:
                break
        return size

    def _multiply(self, x: Floats, out: Floats) -> None:
        in_parallel(multiply, self.size, int(self.matrix.first[-1]), self.matrix, x, out)


class Inverse:
    """The coarsest level, solved outright."""

    def __init__(self, matrix: Matrix) -> None:
        self.size, entries = len(matrix.diagonal), matrix.first[-1]
        dense = np.diag(matrix.diagonal * (1 + 1e-14))  # never singular
        rows = np.repeat(np.arange(self.size), np.diff(matrix.first))
        dense[rows, matrix.columns[:entries]] = -matrix.weights[:entries]
        self.inverse = np.linalg.inv(dense)

    def improve(self, x: Floats, residual: Floats, goal: float) -> None:
        x += self.inverse @ residual


def _halved(matrix: Matrix, scale: Floats) -> tuple[Matrix, Indices]:
    """The matrix over pairs of rows, each row scaled first, and the pair that each row is in."""
    size = len(scale)
    members, pair_of = np.empty(size, np.uint32), np.full(size, UNSET, np.uint32)
    _pair_up(matrix, pair_of, members, np.zeros(size + 1, np.uint32))
    return merged(matrix.graph, scale, scale * matrix.diagonal, members, pair_of), pair_of


@kernel
def _spread(matrix: Matrix, occupancy: Floats, inflow: Floats) -> None:
    """One Gauss-Seidel sweep of the transposed equations: each state passes on what has flowed in."""
    for row in range(len(inflow) - 1, -1, -1):
        time = inflow[row] * (1 / matrix.diagonal[row])
        occupancy[row] += time
        inflow[row] = 0.0
        for entry in range(matrix.first[row], matrix.first[row + 1]):
            inflow[matrix.columns[entry]] += matrix.weights[entry] * time


@kernel
def _pair_up(matrix: Matrix, pair_of: Indices, members: Indices, starts: Indices) -> None:
    """Pair each row with its heaviest free neighbour, or else join its heaviest. List the rows by pair."""
    size, pairs = len(pair_of), 0
    for row in range(size - 1, -1, -1):
        if pair_of[row] != UNSET:
            continue
        heaviest, nearest, heaviest_free, partner = 0.0, row, 0.0, row
        for entry in range(matrix.first[row], matrix.first[row + 1]):
            weight, column = matrix.weights[entry], matrix.columns[entry]
            if weight > heaviest:
                heaviest, nearest = weight, column
            if weight > heaviest_free and pair_of[column] == UNSET:
                heaviest_free, partner = weight, column
        if heaviest_free >= STRONG * heaviest:
            pair_of[row] = pair_of[partner] = pairs
            pairs += 1
        else:
            pair_of[row] = pair_of[nearest]
    for row in range(size):
        pair_of[row] = pairs - 1 - pair_of[row]  # keep the direction of the flow
        starts[pair_of[row] + 1] += 1
    for pair in range(pairs):
        starts[pair + 1] += starts[pair]
    for row in range(size):
        members[starts[pair_of[row]]] = row
        starts[pair_of[row]] += 1


@kernel
def _restrict(group_of: Indices, occupancy: Floats, b: Floats, image: Floats, coarse: Floats) -> None:
    for row in range(len(b)):
        coarse[group_of[row]] += occupancy[row] * (b[row] - image[row])


@kernel
def _prolong(group_of: Indices, coarse: Floats, x: Floats) -> None:
    for row in range(len(x)):
        x[row] += coarse[group_of[row]]


@kernel
def _absorb(guesses: Floats, images: Floats, step: int, x: Floats, residual: Floats) -> float:
    """Make this step's image orthonormal to the earlier ones, and take the best multiple of its guess."""
    size = len(x)
    guess, image = guesses[step * size : (step + 1) * size], images[step * size : (step + 1) * size]
    for earlier in range(0, step * size, size):
        overlap = _dot(image, images[earlier : earlier + size])
        _add(image, -overlap, images[earlier : earlier + size])
        _add(guess, -overlap, guesses[earlier : earlier + size])
    length = _dot(image, image) ** 0.5
    scale = 1 / length if length > 0 else 0.0
    multiple, largest = _dot(image, residual) * scale, 0.0
    for row in range(size):
        guess[row] *= scale
        image[row] *= scale
        x[row] += multiple * guess[row]
        residual[row] -= multiple * image[row]
        largest = max(largest, abs(residual[row]))
    return largest


@vectorized
def _dot(x: Floats, y: Floats) -> float:
    total = 0.0
    for row in range(len(x)):
        total += x[row] * y[row]
    return total


@vectorized
def _add(x: Floats, multiple: float, y: Floats) -> None:
    for row in range(len(x)):
        x[row] += multiple * y[row]
