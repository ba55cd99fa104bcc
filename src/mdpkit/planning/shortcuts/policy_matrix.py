"""Keep one policy's matrix P_π side by side in memory, so that T_π does not wait for its rows."""

import math
from typing import NamedTuple

import numpy as np

from mdpkit.jit import inline, kernel
from mdpkit.model.arrays import Floats, Indices
from mdpkit.model.graph import UNSET
from mdpkit.model.transitions import Transitions
from mdpkit.planning.backup import Part, action_value, widened

LEAST_TRANSITIONS = 100_000  # a smaller model is in the cache anyway
MAX_SHARE, MAX_BYTES = 8, 100e6  # a larger copy is made only if it is at most this part of the model
WIDEST = 64  # a longer row is read at full speed where it is


class PolicyMatrix(NamedTuple):
    """Each state has `width` places for a copy of the row of `pairs[state]`. The width is 0 if unused."""

    width: int
    pairs: Indices
    rewards: Floats
    next_states: Indices
    weights: Floats


NO_POLICY_MATRIX = PolicyMatrix(0, *(np.empty(0, kind) for kind in (np.uint32, float, np.uint32, float)))


def room_for_policy_matrix(rows: Transitions) -> PolicyMatrix:
    states, transitions = len(rows.first_pair) - 1, len(rows.weights)
    worthwhile = transitions >= LEAST_TRANSITIONS and len(rows.rewards) >= 3 * states
    width = int(_longest(rows.first_transition)) if worthwhile else 0
    affordable = max(transitions / MAX_SHARE, min(transitions / 2, MAX_BYTES / 12))
    if not (0 < width <= WIDEST and states * width <= affordable):
        return NO_POLICY_MATRIX
    pairs, size = np.full(states, UNSET, np.uint32), states * width
    return PolicyMatrix(width, pairs, np.empty(states), np.empty(size, np.uint32), np.empty(size))


@kernel
def _longest(first: Indices) -> int:
    longest = first[0]
    for row in range(len(first) - 1):
        longest = max(longest, np.uint32(first[row + 1] - first[row]))
    return longest  # type: ignore[no-any-return]


@inline
def policy_value(
    matrix: PolicyMatrix, rows: Transitions, state: int, pair: int, discount: float, values: Floats
) -> float:
    """The pair's Q-value, from a copy of its row that is made if the state held another."""
    if not matrix.width:
        return action_value(rows, pair, discount, values)
    begin = np.uint64(state * matrix.width)
    end = begin + np.uint64(matrix.width)
    if matrix.pairs[state] != pair:
        matrix.pairs[state], matrix.rewards[state] = pair, rows.rewards[pair]
        entry = rows.first_transition[pair] + 0
        for place in range(begin, end):
            if entry < rows.first_transition[pair + 1]:
                matrix.next_states[place] = rows.next_states[entry]
                matrix.weights[place] = rows.weights[entry]
            else:
                matrix.next_states[place], matrix.weights[place] = state, 0.0
            entry += 1
    total = 0.0
    for place in range(begin, end):
        total += matrix.weights[place] * values[matrix.next_states[place]]
    return matrix.rewards[state] + discount * total  # type: ignore[no-any-return]


@kernel
def back_up_policy(
    low: int,
    high: int,
    rows: Transitions,
    discount: float,
    sign: float,
    matrix: PolicyMatrix,
    values: Floats,
    out: Floats,
    choices: Indices,
) -> Part:
    extremes = math.inf, -math.inf, 0.0
    for state in range(max(low, 0), high):
        out[state] = new = (
            sign * policy_value(matrix, rows, state, choices[state], sign * discount, values) + 0.0
        )
        extremes = widened(extremes, values[state], new)
    return extremes[0], extremes[1], extremes[2], 0
