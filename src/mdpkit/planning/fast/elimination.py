"""Exact solution of the components that Gaussian elimination can afford.

A component is numbered by reversed breadth-first search, which keeps its entries near the diagonal
(Cuthill and McKee, 1969). Elimination then fills only the envelope: in each row from its leftmost entry to
the diagonal, and in each column from its topmost. The matrix is diagonally dominant, so needs no pivoting.
"""

from typing import NamedTuple

import numpy as np

from mdpkit.jit import inline, kernel, vectorized
from mdpkit.model.arrays import Floats, Indices, Integers
from mdpkit.model.graph import UNSET, Components, Graph

STEPS_PER_EDGE = 400  # elimination may cost this much before iterating is cheaper
ROOM_PER_STATE = 12
SPARE_ROOM = 400_000
TINY = 1e-300  # the least pivot: equations with no solution give huge values, not a crash


class Envelope(NamedTuple):
    position: Indices  # of each state in the order
    left: Indices  # by position: how far its row reaches left of the diagonal
    up: Indices  # and its column above it


class Plan(NamedTuple):
    order: Indices
    first: Indices
    envelope: Envelope
    first_hard: int  # elimination cannot afford the components in this range
    after_hard: int
    room: int
    steps: int
    widest: int  # the room that the largest component would need

    @property
    def is_exact(self) -> bool:
        return self.first_hard == self.after_hard

    @property
    def is_quick(self) -> bool:
        """Even when interpreted."""
        return self.is_exact and self.steps <= 50_000


def plan(graph: Graph, parts: Components) -> Plan:
    nodes = len(parts.order)
    envelope = Envelope(np.full(nodes, UNSET, np.uint32), *np.zeros((2, nodes), np.uint32))
    return Plan(*parts, envelope, *_plan(graph, parts, envelope))


def no_plan(nodes: int) -> Plan:
    """Leaves every state to the iterative solver."""
    order = np.arange(nodes, dtype=np.uint32)
    return Plan(order, np.array([0, nodes], np.uint32), Envelope(order, order, order), 0, 1, 0, 0, 0)


def solve(graph: Graph, discount: float, plan: Plan, low: int, high: int, b: Floats, x: Floats) -> None:
    """Fill in x, which is still 0 there, for the components from `low` up to `high`."""
    if low < high:
        parts, diagonals = Components(plan.order, plan.first[low : high + 1]), np.empty(len(x), np.int64)
        run = _solve.sized(plan.steps / 20 + len(x))
        run(graph, discount, parts, plan.envelope, b, x, np.empty(plan.room), diagonals, np.empty(len(x)))


@kernel
def _plan(graph: Graph, parts: Components, envelope: Envelope) -> tuple[int, int, int, int, int]:
    order, count = parts.order, len(parts.first) - 1
    first_hard, after_hard, most_room, all_steps, widest = count, count, 0, 0, 0
    for part in range(count):
        low, high = parts.first[part] + 0, parts.first[part + 1] + 0
        envelope.position[order[high - 1]] = high - 1
        if high - low == 1:
            continue
        edges = _renumber(graph, order, low, high, envelope)
        room, steps = _cost(envelope, low, high)
        widest = max(widest, room)
        if steps <= STEPS_PER_EDGE * edges:
            most_room, all_steps = max(most_room, room), all_steps + steps
        else:
            first_hard, after_hard = min(first_hard, part), part + 1
    return first_hard, after_hard, most_room, all_steps, widest


@inline
def _renumber(graph: Graph, order: Indices, low: int, high: int, envelope: Envelope) -> int:
    """Search breadth first from the component's last state, and trace the envelope. Counts the edges."""
    position, left, up = envelope
    free, edges = high - 1, 0
    for row in range(high - 1, low - 1, -1):
        state = order[row]
        for edge in range(graph.begin[state], graph.end[state]):
            target = graph.targets[edge]
            edges += 1
            if graph.weights[edge] > 0:
                if position[target] == UNSET:
                    free -= 1
                    order[free], position[target] = target, free
                column = position[target]
                if column > row:
                    up[column] = max(up[column], column - row)
                elif column >= low:
                    left[row] = max(left[row], row - column)
    return edges


@inline
def _cost(envelope: Envelope, low: int, high: int) -> tuple[int, int]:
    """The numbers that elimination stores, and roughly the steps that it takes."""
    _, left, up = envelope
    room, steps = 0, 0
    for row in range(low, high):
        room += left[row] + up[row] + 1
    if room > SPARE_ROOM + ROOM_PER_STATE * (high - low):
        return room, 2**62
    for row in range(low, high):
        for back in range(1, left[row] + 1):
            steps += 8 + min(left[row] - back, up[row - back])
        for back in range(1, up[row] + 1):
            steps += 8 + min(up[row] - back, left[row - back])
    return room, steps


@kernel
def _solve(
    graph: Graph,
    discount: float,
    parts: Components,
    envelope: Envelope,
    b: Floats,
    x: Floats,
    store: Floats,
    diagonals: Integers,
    y: Floats,
) -> None:
    for part in range(len(parts.first) - 1):
        low, high = parts.first[part] + 0, parts.first[part + 1] + 0
        if high - low == 1:
            state = parts.order[low]
            total, pivot = b[state], 1.0
            for edge in range(graph.begin[state], graph.end[state]):
                total += discount * graph.weights[edge] * x[graph.targets[edge]]
                pivot -= discount * graph.weights[edge] * (graph.targets[edge] == state)
            x[state] = total / max(pivot, TINY)
        else:
            _load(graph, discount, parts.order, low, high, envelope, b, x, store, diagonals, y)
            _eliminate(envelope, low, high, store, diagonals, y)
            for row in range(low, high):
                x[parts.order[row]] = y[row]


@inline
def _load(
    graph: Graph,
    discount: float,
    order: Indices,
    low: int,
    high: int,
    envelope: Envelope,
    b: Floats,
    x: Floats,
    store: Floats,
    diagonals: Integers,
    y: Floats,
) -> None:
    """Lay out I - discount * P. Each position stores its row, then its column, then its diagonal entry."""
    position, left, up = envelope
    used = 0
    for row in range(low, high):
        used += left[row] + up[row] + 1
        diagonals[row] = used - 1
    for at in range(used):
        store[at] = 0.0
    for row in range(low, high):
        state = order[row]
        store[diagonals[row]] += 1.0
        y[row] = b[state]
        for edge in range(graph.begin[state], graph.end[state]):
            column, weight = position[graph.targets[edge]], discount * graph.weights[edge]
            if weight == 0 or column < low:
                y[row] += weight * x[graph.targets[edge]]
            elif column >= row:
                store[diagonals[column] - (column - row)] -= weight
            else:
                store[diagonals[row] - up[row] - (row - column)] -= weight


@inline
def _eliminate(
    envelope: Envelope, low: int, high: int, store: Floats, diagonals: Integers, y: Floats
) -> None:
    """Doolittle's LU factorisation in place, with both substitutions on y."""
    _, left, up = envelope
    for i in range(low, high):
        column_end = diagonals[i]
        row_end = column_end - up[i]
        for back in range(left[i], 0, -1):
            j, at = i - back, row_end - back
            overlap = min(left[i] - back, up[j])
            store[at] = (store[at] - _dot(store, at, diagonals[j], overlap)) / store[diagonals[j]]
            y[i] -= store[at] * y[j]
        for back in range(up[i], -1, -1):
            j, at = i - back, column_end - back
            store[at] -= _dot(store, at, diagonals[j] - up[j], min(up[i] - back, left[j]))
        store[column_end] = max(store[column_end], TINY)
    for i in range(high - 1, low - 1, -1):
        y[i] /= store[diagonals[i]]
        for back in range(1, up[i] + 1):
            y[i - back] -= store[diagonals[i] - back] * y[i]


@vectorized
def _dot(store: Floats, one_end: int, other_end: int, length: int) -> float:
    one, other = store[one_end - length : one_end], store[other_end - length : other_end]
    total = 0.0
    for at in range(len(one)):
        total += one[at] * other[at]
    return total
