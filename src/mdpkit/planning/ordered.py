"""Backups in place, in an order that lets one sweep carry news across the whole model."""

import math

import numpy as np

from mdpkit.jit import inline, kernel
from mdpkit.model.rows import Rows
from mdpkit.model.types import Flags, Floats, Indices, Integers
from mdpkit.planning.backup import action_value, larger
from mdpkit.planning.graph import Graph, model_graph, reversed_graph

WIDTH = 48  # the most layers that the wavefront keeps revisiting


@kernel
def sweep(rows: Rows, discount: float, toll: float, order: Indices, values: Floats) -> float:
    """Back up the states in `order`, one after another, less a toll. Returns the greatest change."""
    return _settle(rows, discount, toll, order, values)


def wavefront(
    rows: Rows, discount: float, values: Floats, precision: float, *, from_below: bool
) -> Floats | None:
    """The values improved outward from their peaks, or None if the model is not of that kind.

    Where the agent can head for a goal, a state's value depends mostly on states nearer to it. So only
    a narrow band of layers is swept, each until it changes by less than `precision`, as the band moves out.
    With `from_below`, the values only show where the peaks are, and the work starts from a lower bound.
    """
    states, graph = len(values), model_graph(rows)
    order, layers = np.empty(states, np.uint32), np.empty(states + 2, np.uint32)
    typical = _median(values)
    peaks = _find_peaks(graph, values, typical + 0.01 * (values.max() - typical), order)
    moving = graph.begin.take(order[:peaks]) < graph.end.take(order[:peaks])
    if peaks == 0 or np.count_nonzero(moving) > 10 + states // 500:
        return None
    seen = np.zeros(states, np.bool_)
    count = _layers(*reversed_graph(graph), peaks, order, layers, seen)
    if count < math.isqrt(states) // 3:
        return None
    values, tail, head, forced = values.copy(), 0, 0, 0
    if from_below:
        values.fill(min(float(rows.rewards.min()), 0.0) / (1 - discount))
        _solve_self_loops(rows, discount, np.append(np.flatnonzero(~seen), order[:peaks]), values)
    while tail < count and forced <= tail // 3:
        tail, head, rushed = _advance(
            rows, discount, order, layers[: count + 1], values, precision, tail, head
        )
        forced += rushed
    return None if from_below and tail < count else values


def _median(values: Floats) -> float:
    sample = np.sort(values[:: 1 + len(values) // 500])
    return float(sample[len(sample) // 2])


@inline
def _settle(rows: Rows, discount: float, toll: float, order: Indices, values: Floats) -> float:
    change = 0.0
    for state in order:
        best = -math.inf
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            best = larger(action_value(rows, pair, discount, values), best)
        change = larger(abs(best - values[state]), change)
        values[state] = best - toll
    return change


@kernel
def _solve_self_loops(rows: Rows, discount: float, states: Integers, values: Floats) -> None:
    """Back up these states as if each action were repeated until it moves, which is exact where none does."""
    for state in states:
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            staying = 0.0
            for entry in range(rows.first_transition[pair], rows.first_transition[pair + 1]):
                staying += rows.weights[entry] * (rows.next_states[entry] == state)
            rise = (action_value(rows, pair, discount, values) - values[state]) / (1 - discount * staying)
            values[state] += larger(rise, 0.0)


@kernel
def _find_peaks(graph: Graph, values: Floats, least: float, peaks: Indices) -> int:
    """List the local maxima above `least`, and count them."""
    found = 0
    for state in range(len(values)):
        peak = values[state] > least
        for edge in range(graph.begin[state], graph.end[state] if peak else graph.begin[state]):
            peak &= graph.weights[edge] == 0 or values[graph.targets[edge]] <= values[state]
        if peak:
            peaks[found] = state
            found += 1
    return found


@kernel
def _layers(
    first: Indices, sources: Indices, found: int, order: Indices, layers: Indices, seen: Flags
) -> int:
    """Search backwards, breadth first, from the states found so far. Returns the number of layers."""
    for state in order[:found]:
        seen[state] = True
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
    while tail < count and work < 2_000_000 and not rushed:
        head, calm = head + 1, tail
        for layer in range(tail, min(head, count)):
            change = _settle(rows, discount, 0.0, order[layers[layer] : layers[layer + 1]], values)
            work += layers[layer + 1] - layers[layer]
            if layer == calm and change <= precision:
                calm += 1
        # A layer is done only when the next one, on which it also depends, is calm too.
        tail = count if calm == count else max(tail, calm - 1)
        if head - tail >= WIDTH:
            tail, rushed = tail + 1, rushed + 1
    return tail, head, rushed
