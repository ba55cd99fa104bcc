"""A model's numbers without its names, in the form that kernels take."""

from typing import NamedTuple

from mdpkit.jit import inline
from mdpkit.model.arrays import Floats, Indices


class Transitions(NamedTuple):
    """One sparse row for each pair, laid out as in `MDP`. A row's weights sum to at most 1."""

    first_pair: Indices
    first_transition: Indices
    next_states: Indices
    weights: Floats
    rewards: Floats


@inline
def expectation(rows: Transitions, pair: int, values: Floats) -> float:
    """The expected value of the next state."""
    low, high = rows.first_transition[pair] + 0, rows.first_transition[pair + 1] + 0
    total = 0.0
    for step in range(4):  # unrolled when compiled, so that a short row pays for no loop
        if low + step == high:
            return total
        total += rows.weights[low + step] * values[rows.next_states[low + step]]
    for entry in range(low + 4, high):
        total += rows.weights[entry] * values[rows.next_states[entry]]
    return total
