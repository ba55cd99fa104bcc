"""Find pairs with the same distribution of next states, so that each expectation is computed once.

In inventory and savings problems the next state depends only on a post-decision state, such as the stock
after ordering (Powell, Approximate Dynamic Programming, chapter 4), and millions of pairs share a few
thousand rows.
"""

import math
from typing import NamedTuple

import numpy as np

from mdpkit.jit import in_parallel, inline, kernel, vectorized
from mdpkit.model.arrays import Floats, Indices
from mdpkit.model.transitions import Transitions, expectation
from mdpkit.planning.backup import Part, widened

LEAST_TRANSITIONS = 50_000
SHARING = 4  # the fewest pairs to a distinct row that repay the search


class PostDecisionStates(NamedTuple):
    """Pair `i` has the row of pair `examples[row_of[i]]`. Only the positions in `used` occur."""

    row_of: Indices
    examples: Indices
    used: Indices


def post_decision_states(rows: Transitions) -> PostDecisionStates | None:
    """The distinct rows, or None if too few are repeated to be worth it."""
    pairs, transitions = len(rows.rewards), len(rows.weights)
    if transitions < max(LEAST_TRANSITIONS, 3 * pairs) or pairs < SHARING * len(rows.first_pair):
        return None
    # Among m random pairs about m^2 / 2d repeat another, if there are d distinct rows.
    sample = np.empty(min(pairs, 4 * math.isqrt(pairs)))
    _sample(rows, sample)
    if len(sample) - len(set(sample.tolist())) < 8 * SHARING:
        return None
    row_of, examples = np.empty(pairs, np.uint32), np.empty(pairs // SHARING, np.uint32)
    successors, table = np.zeros(len(examples), np.uint32), np.zeros(2 * len(examples), np.uint32)
    spans = in_parallel(_number_rows, pairs, transitions, rows, row_of, examples, successors, table)
    if any(end < 0 for _, end in spans):
        return None
    return PostDecisionStates(
        row_of, examples, np.concatenate([np.arange(*span, dtype=np.uint32) for span in spans])
    )


@kernel
def _sample(rows: Transitions, fingerprints: Floats) -> None:
    stride, seed = len(rows.rewards) // len(fingerprints), 1
    for at in range(len(fingerprints)):
        seed = seed * 48271 % 2147483647
        fingerprints[at] = _fingerprint(rows, at * stride + seed % stride)


@kernel
def _number_rows(
    low: int,
    high: int,
    rows: Transitions,
    row_of: Indices,
    examples: Indices,
    successors: Indices,
    table: Indices,
) -> tuple[int, int]:
    """Each thread has its own stretch of `examples` and of the hash table. Returns the part of
    `examples` that it filled, ending at -1 if that overflowed."""
    first, limit = low // SHARING, high // SHARING
    row = end = first
    for pair in range(low, high):
        # Rows tend to recur in the same order, which saves most of the hashing.
        before, row = row, successors[row] + 0
        if not (first <= row < end and _same(rows, pair, examples[row])):
            slot = 2 * first + int(_fingerprint(rows, pair)) % (2 * (limit - first))
            while table[slot] and not _same(rows, pair, examples[table[slot] - 1]):
                slot = slot + 1 if slot + 1 < 2 * limit else 2 * first
            if not table[slot]:
                if end == limit:
                    return first, -1
                examples[end], table[slot] = pair, end + 1
                end += 1
            row = successors[before] = table[slot] - 1
        row_of[pair] = row
    return first, end


@inline
def _fingerprint(rows: Transitions, pair: int) -> float:
    total = 0.0
    for entry in range(rows.first_transition[pair], rows.first_transition[pair + 1]):
        scrambled = (rows.next_states[entry] + 1) * 1_103_515_245 % 2**31
        total += rows.weights[entry] * (scrambled * scrambled >> 12)
    return total


@vectorized
def _same(rows: Transitions, pair: int, other: int) -> bool:
    begin, end = rows.first_transition[pair], rows.first_transition[pair + 1]
    twin = rows.first_transition[other]
    if end - begin != rows.first_transition[other + 1] - twin:
        return False
    same = True
    for entry in range(begin, end):
        same &= rows.next_states[entry] == rows.next_states[twin + (entry - begin)]
        same &= rows.weights[entry] == rows.weights[twin + (entry - begin)]
    return same


@kernel
def expect(
    low: int, high: int, rows: Transitions, shared: PostDecisionStates, values: Floats, expected: Floats
) -> None:
    for row in shared.used[low:high]:
        expected[row] = expectation(rows, shared.examples[row], values)


@kernel
def back_up_shared(
    low: int,
    high: int,
    rows: Transitions,
    discount: float,
    sign: float,
    row_of: Indices,
    expected: Floats,
    values: Floats,
    out: Floats,
    choices: Indices,
) -> Part:
    extremes, switches, discount = (math.inf, -math.inf, 0.0), 0, sign * discount
    for state in range(max(low, 0), high):
        best, choice = -math.inf, rows.first_pair[state]
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            q = rows.rewards[pair] + discount * expected[row_of[pair]]
            if q > best:
                best, choice = q, pair
        switches += choice != choices[state]
        out[state], choices[state] = sign * best + 0.0, choice
        extremes = widened(extremes, values[state], sign * best)
    return extremes[0], extremes[1], extremes[2], switches
