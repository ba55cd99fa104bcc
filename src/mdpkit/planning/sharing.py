"""Find pairs with the same distribution of next states, so that each expectation is computed once.

In inventory and savings problems the next state depends only on a post-decision state, such as the
stock after ordering, and millions of pairs share a few thousand rows.
"""

import math
from typing import NamedTuple

import numpy as np

from mdpkit.jit import in_parallel, inline, kernel, vectorized
from mdpkit.model.rows import Rows
from mdpkit.model.types import Floats, Indices

LEAST_TRANSITIONS = 50_000
SHARING = 4  # the fewest pairs to a distinct row that repay the search


class Shared(NamedTuple):
    """Pair `i` has the row of pair `examples[row_of[i]]`. Only the positions in `used` occur."""

    row_of: Indices
    examples: Indices
    used: Indices


def shared_rows(rows: Rows) -> Shared | None:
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
    return Shared(row_of, examples, np.concatenate([np.arange(*span, dtype=np.uint32) for span in spans]))


@kernel
def _sample(rows: Rows, fingerprints: Floats) -> None:
    stride, seed = len(rows.rewards) // len(fingerprints), 1
    for at in range(len(fingerprints)):
        seed = seed * 48271 % 2147483647
        fingerprints[at] = _fingerprint(rows, at * stride + seed % stride)


@kernel
def _number_rows(
    low: int, high: int, rows: Rows, row_of: Indices, examples: Indices, successors: Indices, table: Indices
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
def _fingerprint(rows: Rows, pair: int) -> float:
    total = 0.0
    for entry in range(rows.first_transition[pair], rows.first_transition[pair + 1]):
        scrambled = (rows.next_states[entry] + 1) * 1_103_515_245 % 2**31
        total += rows.weights[entry] * (scrambled * scrambled >> 12)
    return total


@vectorized
def _same(rows: Rows, pair: int, other: int) -> bool:
    begin, end = rows.first_transition[pair], rows.first_transition[pair + 1]
    twin = rows.first_transition[other]
    if end - begin != rows.first_transition[other + 1] - twin:
        return False
    same = True
    for entry in range(begin, end):
        same &= rows.next_states[entry] == rows.next_states[twin + (entry - begin)]
        same &= rows.weights[entry] == rows.weights[twin + (entry - begin)]
    return same
