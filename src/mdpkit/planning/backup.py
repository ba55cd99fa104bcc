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
from mdpkit.model.types import Floats, Indices, read_only
from mdpkit.planning.graph import UNSET
from mdpkit.planning.leads import Leaders, Leads
from mdpkit.planning.packing import UNPACKED, Packed, packed_value, room_to_pack
from mdpkit.planning.sharing import Shared, shared_rows


class Change(NamedTuple):
    """What a sweep did."""

    low: float  # the least and greatest of new - old values
    high: float
    size: float  # the greatest magnitude among the old and new values
    switches: int  # states whose chosen pair changed


@inline
def larger(one: float, other: float) -> float:
    """One instruction when compiled, where `max` also looks for NaN."""
    return one if one > other else other


@inline
def smaller(one: float, other: float) -> float:
    return one if one < other else other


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
        best, choice = larger(q, best), pair if q > best else choice
    return best, choice


class Bellman:
    """The operator T of one model, for repeated use. It skips what cannot change the result.

    Pass `can_end=False` only if every row sums to 1.
    """

    def __init__(self, rows: Rows, discount: float, can_end: bool = True) -> None:
        self.rows, self.discount, self.can_end = rows, discount, can_end
        self.states = len(rows.first_pair) - 1
        self.shared = shared_rows(rows)
        self.expected = np.empty(0 if self.shared is None else len(self.shared.examples))
        self.work = len(rows.weights if self.shared is None else rows.rewards) + len(rows.rewards)
        self.policy_work = self.states * (2 + len(rows.weights) // len(rows.rewards))
        self.leads = Leads(rows, can_end, wanted=self.shared is None)
        self._packed: Packed | None = None

    def backup(self, values: Floats, out: Floats, choices: Indices) -> Change:
        """Write T `values` to `out`, and each state's greedy pair to `choices`."""
        rows, shared = self.rows, self.shared
        # The first backup of most methods needs no expectations.
        discount = self.discount if values[0] or values.any() else 0.0
        if shared is not None and discount:
            work = len(shared.used) * len(rows.weights) // len(rows.rewards)
            in_parallel(_expectations, len(shared.used), work, rows, shared, values, self.expected)
        row_of = choices[:0] if shared is None else shared.row_of
        shortcuts = row_of, self.expected, self.leads.at(values), self._packed or UNPACKED
        arguments = rows, discount, *shortcuts, values, out, choices
        return _combined(in_parallel(_backup, self.states, self.work, *arguments))

    def follow(self, values: Floats, out: Floats, choices: Indices) -> Change:
        """Write to `out` the backup of `values` under the policy that takes the pairs in `choices`."""
        self._packed = self._packed or room_to_pack(self.rows)
        arguments = self.rows, self.discount, self._packed, values, out, choices
        return _combined(in_parallel(_follow, self.states, self.policy_work, *arguments))

    def reprice(self, rewards: Floats) -> None:
        """Change the rewards, by the same amount for all pairs of a state."""
        self.rows = self.rows._replace(rewards=read_only(rewards))
        if self._packed:
            self._packed.pairs.fill(UNSET)


def action_values(rows: Rows, discount: float, values: Floats) -> Floats:
    """Q for every pair."""
    q = np.empty(len(rows.rewards))
    in_parallel(_action_values, len(q), len(rows.weights), rows, discount, values, q)
    return q


def _combined(parts: list[tuple[float, float, float, int]]) -> Change:
    if len(parts) == 1:
        return Change(*parts[0])
    lows, highs, sizes, switches = zip(*parts, strict=True)
    return Change(min(lows), max(highs), max(sizes), sum(switches))


@inline
def _ranked(best: float, second: float, choice: int, q: float, pair: int) -> tuple[float, float, int]:
    return larger(q, best), larger(second, smaller(q, best)), pair if q > best else choice


@inline
def _widened(
    least: float, greatest: float, size: float, old: float, new: float
) -> tuple[float, float, float]:
    return smaller(new - old, least), larger(new - old, greatest), larger(larger(abs(old), abs(new)), size)


@kernel
def _backup(
    low: int,
    high: int,
    rows: Rows,
    discount: float,
    row_of: Indices,
    expected: Floats,
    leaders: Leaders,
    packed: Packed,
    values: Floats,
    out: Floats,
    choices: Indices,
) -> tuple[float, float, float, int]:
    least, greatest, size, switches = math.inf, -math.inf, 0.0, 0
    plain = discount != 0 and len(row_of) == 0 and len(leaders.pairs) == 0
    for state in range(max(low, 0), high):  # the compiler need then not test for negative indices
        first, last = rows.first_pair[state], rows.first_pair[state + 1]
        best, second, choice = -math.inf, -math.inf, first
        if plain:
            best, choice = best_action(rows, state, discount, values)
        elif discount == 0:
            for pair in range(first, last):
                best, second, choice = _ranked(best, second, choice, rows.rewards[pair], pair)
        elif len(row_of):
            for pair in range(first, last):
                q = rows.rewards[pair] + discount * expected[row_of[pair]]
                if q > best:
                    best, choice = q, pair
        elif len(leaders.pairs) and leaders.drift < leaders.safe_until[state]:
            choice = leaders.pairs[state]
            best = packed_value(packed, rows, state, choice, discount, values)
        else:
            for pair in range(first, last):
                q = action_value(rows, pair, discount, values)
                best, second, choice = _ranked(best, second, choice, q, pair)
        if len(leaders.pairs) and leaders.drift >= leaders.safe_until[state]:
            leaders.pairs[state], leaders.safe_until[state] = choice, leaders.drift + (best - second)
        switches += choice != choices[state]
        least, greatest, size = _widened(least, greatest, size, values[state], best)
        out[state], choices[state] = best, choice
    return least, greatest, size, switches


@kernel
def _follow(
    low: int,
    high: int,
    rows: Rows,
    discount: float,
    packed: Packed,
    values: Floats,
    out: Floats,
    choices: Indices,
) -> tuple[float, float, float, int]:
    least, greatest, size = math.inf, -math.inf, 0.0
    for state in range(max(low, 0), high):
        out[state] = new = packed_value(packed, rows, state, choices[state], discount, values)
        least, greatest, size = _widened(least, greatest, size, values[state], new)
    return least, greatest, size, 0


@kernel
def _expectations(low: int, high: int, rows: Rows, shared: Shared, values: Floats, expected: Floats) -> None:
    for row in shared.used[low:high]:
        expected[row] = expectation(rows, shared.examples[row], values)


@kernel
def _action_values(low: int, high: int, rows: Rows, discount: float, values: Floats, q: Floats) -> None:
    for pair in range(low, high):
        q[pair] = action_value(rows, pair, discount, values)
