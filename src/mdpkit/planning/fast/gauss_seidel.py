"""Gauss-Seidel backups (Puterman, section 6.3.3), in an order that carries news across the whole model.

The orders are ours: a band that moves outward from the peaks of the values, or the graph's components.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from mdpkit.jit import LARGE_JOB, kernel
from mdpkit.model.arrays import Floats, Indices, Integers
from mdpkit.model.graph import Graph, breadth_first, components, model_graph, reversed_graph
from mdpkit.model.transitions import Transitions
from mdpkit.planning.backup import action_value, back_up_in_place, gauss_seidel_sweep, larger
from mdpkit.planning.driver import report
from mdpkit.planning.operator import Backup, SparseOperator

WIDTH = 48  # the most layers that the wavefront keeps revisiting
FEW = 0.002  # of the states
BOUNDARY = 4  # so few switches are one boundary moving along a chain
SPREADING_SWEEPS = 5


class GaussSeidel:
    """The wavefront is tried twice at most: from a lower bound, and from the first policy's own values."""

    def __init__(self, T: SparseOperator, *, is_tiny: bool) -> None:
        self.T, transitions = T, len(T.transitions.weights)
        self.settles = T.discount < 1 or T.can_end  # and not so under the average criterion
        self.spreads = transitions < 8 * T.policy_work and not is_tiny
        self.from_policy = self.spreads and self.settles and transitions > LARGE_JOB
        self.from_below, self.is_evaluated = self.from_policy and T.discount < 1, False

    def wavefront(self, backup: Backup, goal: float) -> Floats | None:
        """An evaluator."""
        switches, may_rise, self.from_below = backup.residual.switches, self.from_below, False
        if may_rise and switches > BOUNDARY:
            risen = _wavefront(self.T, backup.values, goal, from_below=True)
            self.from_policy &= risen is None
            return risen
        if self.from_policy and self.is_evaluated and switches > FEW * self.T.states:
            self.from_policy = False
            values = _wavefront(self.T, backup.values, goal, from_below=False)
            return self._spread(backup.values.copy(), 0.0, 1) if values is None else values
        return None

    def after_linear_solve(
        self, values: Floats, switches: int, exact: bool, gain: Callable[[], float]
    ) -> Floats:
        """Let news of a better action travel farther than one state a round, where that is worth a sweep."""
        self.is_evaluated = True
        # A few switches in an exact solve may be a boundary that would move by one state a round.
        if self.spreads and (not self.from_policy if switches > FEW * self.T.states else exact and switches):
            return self._spread(values, 0.0 if self.settles else gain(), 1 if exact else SPREADING_SWEEPS)
        return values

    def take_care(self) -> None:
        self.spreads &= self.settles

    def _spread(self, values: Floats, gain: float, sweeps: int) -> Floats:
        """Under the average criterion each step is charged the best `gain`, and only good news counts."""
        report("Gauss-Seidel", sweeps * self.T.pairs)
        spread = values if self.settles else values.copy()
        for turn in range(sweeps):
            gauss_seidel_sweep(self.T.transitions, self.T.discount, gain, self._orders[turn % 2], spread)
        return spread if self.settles else np.maximum(spread, values)

    @cached_property
    def _orders(self) -> tuple[Indices, Indices]:
        order = components(model_graph(self.T.transitions)).order
        return order, order[::-1].copy()


def _wavefront(T: SparseOperator, values: Floats, precision: float, *, from_below: bool) -> Floats | None:
    """The values improved outward from their peaks, or None if the model is not of that kind.

    Where the agent can head for a goal, a state's value depends mostly on states nearer to it. So only
    a narrow band of layers is swept, each until it changes by less than `precision`, as the band moves out.
    With `from_below`, the values only show where the peaks are, and the work starts from a lower bound.
    """
    rows, discount, states = T.transitions, T.discount, T.states
    graph, peaks, typical = model_graph(rows), np.empty(states, np.uint32), _median(values)
    peaks = peaks[: _find_peaks(graph, values, typical + 0.01 * (values.max() - typical), peaks)]
    if (
        len(peaks) == 0
        or np.count_nonzero(graph.begin.take(peaks) < graph.end.take(peaks)) > 10 + states // 500
    ):
        return None
    layers, seen = breadth_first(reversed_graph(graph), peaks)
    if (count := len(layers.first) - 1) < math.isqrt(states) // 3:
        return None
    values, tail, head, forced = values.copy(), 0, 0, 0
    if from_below:
        values.fill(min(float(rows.rewards.min()), 0.0) / (1 - discount))
        _solve_self_loops(rows, discount, np.append(np.flatnonzero(~seen), peaks), values)
    while tail < count and forced <= tail // 3:
        tail, head, rushed, visited = _advance(rows, discount, *layers, values, precision, tail, head)
        report(backups=visited * T.pairs // states)
        forced += rushed
    if from_below and tail < count:
        return None
    report("wavefront")
    return values


def _median(values: Floats) -> float:
    sample = np.sort(values[:: 1 + len(values) // 500])
    return float(sample[len(sample) // 2])


@kernel
def _solve_self_loops(rows: Transitions, discount: float, states: Integers, values: Floats) -> None:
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
def _advance(
    rows: Transitions,
    discount: float,
    order: Indices,
    layers: Indices,
    values: Floats,
    precision: float,
    tail: int,
    head: int,
) -> tuple[int, int, int, int]:
    """Move the band of layers from `tail` up to `head` for a while.

    Also counts the layers left unsettled, and the states backed up.
    """
    count, rushed, work = len(layers) - 1, 0, 0
    while tail < count and work < 2_000_000 and not rushed:
        head, calm = head + 1, tail
        for layer in range(tail, min(head, count)):
            change, _ = back_up_in_place(
                rows, discount, 0.0, order[layers[layer] : layers[layer + 1]], values
            )
            work += layers[layer + 1] - layers[layer]
            if layer == calm and change <= precision:
                calm += 1
        # A layer is done only when the next one, on which it also depends, is calm too.
        tail = count if calm == count else max(tail, calm - 1)
        if head - tail >= WIDTH:
            tail, rushed = tail + 1, rushed + 1
    return tail, head, rushed, int(work)
