"""Backups in place, in an order that lets one sweep carry news across the whole model."""

import math

import numpy as np

from mdpkit.jit import inline, kernel
from mdpkit.model.rows import Rows
from mdpkit.model.types import Floats, Indices
from mdpkit.planning.backup import action_value
from mdpkit.planning.graph import Graph, reversed_graph

WIDTH = 48  # the most layers that the wavefront keeps revisiting


def sweep(rows: Rows, discount: float, order: Indices, values: Floats) -> float:
    """Back up the states in `order`, one after another. Returns the greatest change."""
    return _sweep(rows, discount, order, values)


def wavefront(rows: Rows, discount: float, graph: Graph, values: Floats, precision: float) -> bool:
    """Improve `values` outward from their peaks, and return whether that went well.

    Where the agent can head for a goal, a state's value depends mostly on states nearer to it. So only
    a narrow band of layers is swept, each until it changes by less than `precision`, as the band moves out.
    """
    states = len(values)
    order, layers = np.empty(states, np.uint32), np.empty(states + 2, np.uint32)
    typical = float(np.median(values[:: 1 + states // 1000]))
    least = typical + 0.01 * (values.max() - typical)
    count = _layers(graph, *reversed_graph(graph), values, least, order, layers, np.zeros(states, np.bool_))
    tail, head, forced = 0, 0, 0
    while tail < count:
        tail, head, rushed = _advance(
            rows, discount, order, layers[: count + 1], values, precision, tail, head
        )
        forced += rushed
        if forced > WIDTH + tail // 2:
            return False
    return True


@inline
def _settle(rows: Rows, discount: float, order: Indices, values: Floats) -> float:
    change = 0.0
    for state in order:
        best = -math.inf
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            best = max(best, action_value(rows, pair, discount, values))
        change = max(change, abs(best - values[state]))
        values[state] = best
    return change


@kernel
def _sweep(rows: Rows, discount: float, order: Indices, values: Floats) -> float:
    return _settle(rows, discount, order, values)


@kernel
def _layers(
    graph: Graph,
    first: Indices,
    sources: Indices,
    values: Floats,
    least: float,
    order: Indices,
    layers: Indices,
    seen: Indices,
) -> int:
    """Search backwards, breadth first, from the local maxima above `least`. Returns the number of layers."""
    found = 0
    for state in range(len(values)):
        peak = values[state] > least
        for edge in range(graph.begin[state], graph.end[state] if peak else graph.begin[state]):
            peak &= graph.weights[edge] == 0 or values[graph.targets[edge]] <= values[state]
        if peak:
            order[found], seen[state] = state, True
            found += 1
    count, layers[0] = 0, 0
    while layers[count] < found:
        layers[count + 1] = found
        for state in order[layers[count] : found]:
            for source in sources[first[state] : first[state + 1]]:
                if not seen[source]:
                    order[found], seen[source] = source, True
                    found += 1
        count += 1
    return count


@kernel
def _advance(
    rows: Rows,
    discount: float,
    order: Indices,
    layers: Indices,
    values: Floats,
    precision: float,
    tail: int,
    head: int,
) -> tuple[int, int, int]:
    """Move the band of layers from `tail` up to `head` for a while. Also counts the layers left unsettled."""
    count, rushed, work = len(layers) - 1, 0, 0
    while tail < count and work < 2_000_000 and rushed < WIDTH:
        head += 1
        for layer in range(tail, min(head, count)):
            change = _settle(rows, discount, order[layers[layer] : layers[layer + 1]], values)
            work += layers[layer + 1] - layers[layer]
            if layer == tail and change <= precision:
                tail += 1
        if head - tail >= WIDTH:
            tail, rushed = tail + 1, rushed + 1
    return tail, head, rushed
