"""The Bellman backup, on which every planner is built.

    Q(s, a) = r(s, a) + discount * sum over s' of P(s' | s, a) V(s')
    (T V)(s) = max over a of Q(s, a)

Planners always maximise: `MDP.rows` has negated any costs.
"""

import math
from typing import NamedTuple

import numpy as np

from mdpkit.jit import in_parallel, inline, kernel
from mdpkit.model.rows import Rows, expectation
from mdpkit.model.types import Floats, Indices


class Change(NamedTuple):
    """What a sweep did."""

    low: float  # the least and greatest of new - old values
    high: float
    size: float  # the greatest magnitude among the old and new values
    switches: int  # states whose chosen pair changed


@inline
def action_value(rows: Rows, pair: int, discount: float, values: Floats) -> float:
    """Q(s, a) for one pair."""
    return rows.rewards[pair] + discount * expectation(rows, pair, values)  # type: ignore[no-any-return]


@inline
def best_action(rows: Rows, state: int, discount: float, values: Floats) -> tuple[float, int]:
    """(T V)(state), and the first pair that attains it."""
    best, choice = -math.inf, rows.first_pair[state]
    for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
        q = action_value(rows, pair, discount, values)
        if q > best:
            best, choice = q, pair
    return best, choice


class Bellman:
    """The operator T of one model, for repeated use."""

    def __init__(self, rows: Rows, discount: float) -> None:
        self.rows, self.discount = rows, discount

    def backup(self, values: Floats, out: Floats, choices: Indices) -> Change:
        """Write T `values` to `out`, and each state's greedy pair to `choices`."""
        rows = self.rows
        parts = in_parallel(
            _backup, len(values), len(rows.weights), rows, self.discount, values, out, choices
        )
        lows, highs, sizes, switches = zip(*parts, strict=True)
        return Change(min(lows), max(highs), max(sizes), sum(switches))


def action_values(rows: Rows, discount: float, values: Floats) -> Floats:
    """Q for every pair."""
    q = np.empty(len(rows.rewards))
    in_parallel(_action_values, len(q), len(rows.weights), rows, discount, values, q)
    return q


@kernel
def _backup(
    low: int, high: int, rows: Rows, discount: float, values: Floats, out: Floats, choices: Indices
) -> tuple[float, float, float, int]:
    least, greatest, size, switches = math.inf, -math.inf, 0.0, 0
    for state in range(low, high):
        best, pair = best_action(rows, state, discount, values)
        switches += pair != choices[state]
        least, greatest = min(least, best - values[state]), max(greatest, best - values[state])
        size = max(size, abs(best), abs(values[state]))
        out[state], choices[state] = best, pair
    return least, greatest, size, switches


@kernel
def _action_values(low: int, high: int, rows: Rows, discount: float, values: Floats, q: Floats) -> None:
    for pair in range(low, high):
        q[pair] = action_value(rows, pair, discount, values)
