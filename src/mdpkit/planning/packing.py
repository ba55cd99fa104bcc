"""Keep the rows of one policy side by side, so that sweeping them does not wait for memory."""

from typing import NamedTuple

import numpy as np

from mdpkit.jit import inline
from mdpkit.model.rows import Rows
from mdpkit.model.types import Floats, Indices
from mdpkit.planning.graph import UNSET

LEAST_TRANSITIONS = 100_000  # a smaller model is in the cache anyway
WIDEST = 64  # a longer row is read at full speed where it is


class Packed(NamedTuple):
    """Each state has `width` places for a copy of the row of `pairs[state]`. The width is 0 if unused."""

    width: int
    pairs: Indices
    rewards: Floats
    next_states: Indices
    weights: Floats


def room_to_pack(rows: Rows) -> Packed:
    states, transitions = len(rows.first_pair) - 1, len(rows.weights)
    worthwhile = transitions >= LEAST_TRANSITIONS and len(rows.rewards) >= 3 * states
    width = int(np.diff(rows.first_transition).max()) if worthwhile else 0
    if not 0 < width <= min(WIDEST, transitions / states / 2):
        width = states = 0
    pairs, size = np.full(states, UNSET, np.uint32), states * width
    return Packed(width, pairs, np.empty(states), np.empty(size, np.uint32), np.empty(size))


@inline
def packed_value(packed: Packed, rows: Rows, state: int, pair: int, discount: float, values: Floats) -> float:
    """The pair's Q-value, from a copy of its row that is made if the state held another."""
    next_states = packed.next_states[state * packed.width : (state + 1) * packed.width]
    weights = packed.weights[state * packed.width : (state + 1) * packed.width]
    if packed.pairs[state] != pair:
        packed.pairs[state], packed.rewards[state] = pair, rows.rewards[pair]
        for place in range(len(weights)):
            entry = rows.first_transition[pair] + place
            if entry < rows.first_transition[pair + 1]:
                next_states[place], weights[place] = rows.next_states[entry], rows.weights[entry]
            else:
                next_states[place], weights[place] = state, 0.0
    total = 0.0
    for place in range(len(weights)):
        total += weights[place] * values[next_states[place]]
    return packed.rewards[state] + discount * total  # type: ignore[no-any-return]
