"""A model's numbers without its names, in the form that kernels take."""

from typing import NamedTuple

from mdpkit.jit import inline
from mdpkit.model.types import Floats, Indices


class Rows(NamedTuple):
    """One sparse row for each pair, laid out as in `MDP`. A row's weights sum to at most 1."""

    first_pair: Indices
    first_transition: Indices
    next_states: Indices
    weights: Floats
    rewards: Floats


@inline
def expectation(rows: Rows, pair: int, values: Floats) -> float:
    """The expected value of the next state."""
    low, high = rows.first_transition[pair], rows.first_transition[pair + 1]
    total = 0.0
    for entry in range(low, high):
        total += rows.weights[entry] * values[rows.next_states[entry]]
    return total
