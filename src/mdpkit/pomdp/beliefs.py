"""Sparse beliefs for kernels, and Bayes' rule on them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpkit.jit import inline, kernel, vectorized
from mdpkit.model.arrays import Floats, Indices, Integers, spans, starts
from mdpkit.model.pomdp_arrays import POMDPArrays


class Beliefs(NamedTuple):
    """A list of beliefs. Number `i` has the entries from `first[i]` up to `first[i + 1]`, none of them 0."""

    first: Indices
    states: Indices
    probabilities: Floats


class Branches(NamedTuple):
    """Where one action leads from one belief: a branch for each observation that is possible."""

    beliefs: Beliefs
    observations: Indices
    probabilities: Floats
    # Work space, all zero between calls.
    predicted: Floats  # by state
    reached: Indices
    cursors: Indices  # by observation


def room_for_beliefs(count: int, entries: int) -> Beliefs:
    return Beliefs(np.zeros(count + 1, np.uint32), np.zeros(entries, np.uint32), np.zeros(entries))


def sparse_beliefs(dense: Floats) -> Beliefs:
    """The rows of a matrix."""
    rows, states = np.nonzero(dense)
    return Beliefs(starts(np.count_nonzero(dense, axis=1)), states.astype(np.uint32), dense[rows, states])


def dense_belief(beliefs: Beliefs, index: int, states: int) -> Floats:
    dense, entries = np.zeros(states), slice(beliefs.first[index], beliefs.first[index + 1])
    dense[np.asarray(beliefs.states[entries])] = beliefs.probabilities[entries]
    return dense


def chosen_beliefs(beliefs: Beliefs, chosen: Integers) -> Beliefs:
    lengths = beliefs.first[chosen + 1] - beliefs.first[chosen]
    entries = spans(beliefs.first[chosen], lengths)
    return Beliefs(starts(lengths), beliefs.states[entries], beliefs.probabilities[entries])


def with_room(beliefs: Beliefs, used: int, states: int) -> Beliefs:
    """The same first `used` beliefs, with room for at least one more over so many states."""
    entries = int(beliefs.first[used]) + states
    return Beliefs(
        grown(beliefs.first, used + 2), grown(beliefs.states, entries), grown(beliefs.probabilities, entries)
    )


def grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """The array if it is this long, or else a copy twice as long as needed, padded with zeros."""
    if len(array) >= length:
        return array
    larger = np.zeros((2 * length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def room_for_branches(dynamics: POMDPArrays) -> Branches:
    states, observations = dynamics.states, dynamics.observations
    observed = int(np.diff(dynamics.first_observed[::states]).max())
    return Branches(
        room_for_beliefs(observations, observed),
        np.zeros(observations, np.uint32),
        np.zeros(observations),
        predicted=np.zeros(states),
        reached=np.zeros(states, np.uint32),
        cursors=np.zeros(observations, np.uint32),
    )


@inline
def has_room(beliefs: Beliefs, used: int, states: int) -> bool:
    return used + 2 <= len(beliefs.first) and beliefs.first[used] + states <= len(beliefs.states)


@inline
def size(beliefs: Beliefs, index: int) -> int:
    """How many states a belief holds possible."""
    return beliefs.first[index + 1] + 0 - beliefs.first[index]  # type: ignore[no-any-return]


@inline
def copy_belief(source: Beliefs, index: int, target: Beliefs, slot: int) -> None:
    """Put a belief in a slot of another list, which then ends there."""
    end = target.first[slot] + 0  # adding makes it signed
    for entry in range(source.first[index], source.first[index + 1]):
        target.states[end], target.probabilities[end] = source.states[entry], source.probabilities[entry]
        end += 1
    target.first[slot + 1] = end


@inline
def mean(beliefs: Beliefs, index: int, values: Floats, offset: int) -> float:
    """The expectation of `values[offset + state]` under a belief."""
    total = 0.0
    for entry in range(beliefs.first[index], beliefs.first[index + 1]):
        total += beliefs.probabilities[entry] * values[offset + beliefs.states[entry]]
    return total


@vectorized
def column_means(beliefs: Beliefs, index: int, table: Floats, columns: int, out: Floats) -> None:
    """The expectations of the first columns of `table[state, column]` under a belief."""
    states, probabilities = beliefs.states, beliefs.probabilities
    entry, end = beliefs.first[index] + 0, beliefs.first[index + 1] + 0
    for column in range(columns):
        out[column] = 0.0
    while entry + 4 <= end:  # four states at once, for a quarter of the traffic to `out`
        p, q, r, s = (
            probabilities[entry],
            probabilities[entry + 1],
            probabilities[entry + 2],
            probabilities[entry + 3],
        )
        a, b = table[states[entry]], table[states[entry + 1]]
        c, d = table[states[entry + 2]], table[states[entry + 3]]
        for column in range(columns):
            out[column] += p * a[column] + q * b[column] + r * c[column] + s * d[column]
        entry += 4
    for last in range(entry, end):
        p, a = probabilities[last], table[states[last]]
        for column in range(columns):
            out[column] += p * a[column]


@inline
def position_of_max(numbers: Floats, count: int) -> int:
    best, top = 0, numbers[0]
    for position in range(1, count):
        if numbers[position] > top:
            best, top = position, numbers[position]
    return best


@inline
def branch(dynamics: POMDPArrays, beliefs: Beliefs, index: int, action: int, out: Branches) -> int:
    """Work out every belief that can follow an action, and return how many there are."""
    base, reached = action * dynamics.states, 0
    for entry in range(beliefs.first[index], beliefs.first[index + 1]):
        row, probability = base + beliefs.states[entry], beliefs.probabilities[entry]
        for move in range(dynamics.first_move[row], dynamics.first_move[row + 1]):
            state, flow = dynamics.next_states[move], probability * dynamics.move_probabilities[move]
            if out.predicted[state] == 0 and flow > 0:
                out.reached[reached] = state
                reached += 1
            out.predicted[state] += flow

    # A counting sort of (state, observation) by observation.
    for position in range(reached):
        state = out.reached[position]
        for observed_at in range(
            dynamics.first_observed[base + state], dynamics.first_observed[base + state + 1]
        ):
            out.cursors[dynamics.observed[observed_at]] += (
                out.predicted[state] * dynamics.observed_probabilities[observed_at] > 0
            )
    count, end, after = 0, 0, out.beliefs
    for observation in range(dynamics.observations):
        length = out.cursors[observation]
        if length:
            out.observations[count], out.cursors[observation] = observation, end
            count, end = count + 1, end + length
            after.first[count] = end
    for position in range(reached):
        state = out.reached[position]
        for observed_at in range(
            dynamics.first_observed[base + state], dynamics.first_observed[base + state + 1]
        ):
            joint = out.predicted[state] * dynamics.observed_probabilities[observed_at]
            if joint > 0:
                slot = out.cursors[dynamics.observed[observed_at]]
                after.states[slot], after.probabilities[slot] = state, joint
                out.cursors[dynamics.observed[observed_at]] = slot + 1
        out.predicted[state] = 0.0

    for child in range(count):
        total = 0.0
        for entry in range(after.first[child], after.first[child + 1]):
            total += after.probabilities[entry]
        for entry in range(after.first[child], after.first[child + 1]):
            after.probabilities[entry] /= total
        out.probabilities[child], out.cursors[out.observations[child]] = total, 0
    return count


_branch = kernel(branch)


def is_tiny(dynamics: POMDPArrays) -> bool:
    """Whether a model is about as small as the tiger, and so rarely worth the compiler's time."""
    return dynamics.states * dynamics.actions * dynamics.observations <= 24


def following(dynamics: POMDPArrays, belief: Floats, action: int) -> Iterator[tuple[int, float, Floats]]:
    """Each observation that can follow an action, with its probability and the belief that it leads to."""
    out = room_for_branches(dynamics)
    run = _branch.interpreted if is_tiny(dynamics) else _branch.sized(len(belief))
    count = run(dynamics, sparse_beliefs(belief[None]), 0, action, out)
    for child in range(count):
        after = dense_belief(out.beliefs, child, dynamics.states)
        yield int(out.observations[child]), float(out.probabilities[child]), after
