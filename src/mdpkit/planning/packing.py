"""Keep the rows of one policy side by side, so that sweeping them does not wait for memory."""

from typing import NamedTuple

import numpy as np

from mdpkit.jit import inline, kernel
from mdpkit.model.rows import Rows, expectation
from mdpkit.model.types import Floats, Indices
from mdpkit.planning.graph import UNSET

LEAST_TRANSITIONS = 100_000  # a smaller model is in the cache anyway
MOST_SHARE, MOST_BYTES = 8, 100e6  # a larger copy is made only if it is at most this part of the model
WIDEST = 64  # a longer row is read at full speed where it is


class Packed(NamedTuple):
    """Each state has `width` places for a copy of the row of `pairs[state]`. The width is 0 if unused."""

    width: int
    pairs: Indices
    rewards: Floats
    next_states: Indices
    weights: Floats


UNPACKED = Packed(0, *(np.empty(0, kind) for kind in (np.uint32, float, np.uint32, float)))


def room_to_pack(rows: Rows) -> Packed:
    states, transitions = len(rows.first_pair) - 1, len(rows.weights)
    worthwhile = transitions >= LEAST_TRANSITIONS and len(rows.rewards) >= 3 * states
    width = int(_longest(rows.first_transition)) if worthwhile else 0
    affordable = max(transitions / MOST_SHARE, min(transitions / 2, MOST_BYTES / 12))
    if not (0 < width <= WIDEST and states * width <= affordable):
        return UNPACKED
    pairs, size = np.full(states, UNSET, np.uint32), states * width
    return Packed(width, pairs, np.empty(states), np.empty(size, np.uint32), np.empty(size))


@kernel
def _longest(first: Indices) -> int:
    longest = first[0]
    for row in range(len(first) - 1):
        longest = max(longest, np.uint32(first[row + 1] - first[row]))
    return longest  # type: ignore[no-any-return]


@inline
def packed_value(packed: Packed, rows: Rows, state: int, pair: int, discount: float, values: Floats) -> float:
    """The pair's Q-value, from a copy of its row that is made if the state held another."""
    if not packed.width:
        return rows.rewards[pair] + discount * expectation(rows, pair, values)  # type: ignore[no-any-return]
    begin = np.uint64(state * packed.width)
    end = begin + np.uint64(packed.width)
    if packed.pairs[state] != pair:
        packed.pairs[state], packed.rewards[state] = pair, rows.rewards[pair]
        entry = rows.first_transition[pair] + 0
        for place in range(begin, end):
            if entry < rows.first_transition[pair + 1]:
                packed.next_states[place] = rows.next_states[entry]
                packed.weights[place] = rows.weights[entry]
            else:
                packed.next_states[place], packed.weights[place] = state, 0.0
            entry += 1
    total = 0.0
    for place in range(begin, end):
        total += packed.weights[place] * values[packed.next_states[place]]
    return packed.rewards[state] + discount * total  # type: ignore[no-any-return]
