"""Assemble a model from a list of transitions, for the sources that produce one."""

from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.jit import kernel
from mdpkit.model.arrays import MAX_TRANSITIONS, Flags, Floats, Indices, Integers, read_only, taken
from mdpkit.model.mdp import MDP, NO_ACTION
from mdpkit.model.parsing import start_distribution
from mdpkit.model.spaces import Space

UNSORTED = -1


class _Listed(NamedTuple):
    state: Integers
    action: Integers
    next_state: Integers
    probability: Floats
    reward: Floats


class _Grouped(NamedTuple):
    first_pair: Indices
    pair_actions: Integers
    rewards: Floats
    first_transition: Indices


def from_transitions(
    states: Space,
    actions: Space,
    *,
    state: Integers,
    action: Integers,
    next_state: Integers,
    probability: Floats,
    reward: Floats,
    ends: Flags | None = None,
    terminal_values: Floats | None = None,
    start: Any = None,
    **fields: Any,
) -> MDP:
    """A model from parallel arrays with one entry a transition, in any order, which it takes over.

    A state with no transitions is terminal, and worth its entry in `terminal_values`, or 0.
    `fields` go to `MDP`: `discount`, `minimize`, `layout` and `notes`.
    """
    if not 0 < len(state) <= MAX_TRANSITIONS:
        raise ModelError(f"the model has {len(state):,} transitions; it needs from 1 to {MAX_TRANSITIONS:,}")
    for positions, names in ((state, states), (action, actions), (next_state, states)):
        for extreme in (positions.min(), positions.max()):
            if not 0 <= extreme < len(names):
                raise ModelError(
                    f"{names.kind} {extreme} is out of range: there are {len(names)} {names.kind}s"
                )
    columns: list[Any] = [np.ascontiguousarray(each, np.int32) for each in (state, action, next_state)]
    columns += [np.ascontiguousarray(each, np.float64) for each in (probability, reward)]
    listed = _Listed._make(map(read_only, columns))
    if (pairs := _count_pairs(listed, len(states))) == UNSORTED:
        order = stable_order(listed.state * np.int64(len(actions)) + listed.action)
        listed = _Listed._make(read_only(taken(column, order)) for column in listed)
        ends = None if ends is None else ends[order]
        pairs = _count_pairs(listed, len(states))

    grouped = _Grouped(
        np.zeros(len(states) + 1, np.uint32),
        np.full(pairs, NO_ACTION, np.int32),
        np.zeros(pairs),
        np.zeros(pairs + 1, np.uint32),
    )
    rewards_vary = _group(listed, grouped)
    if terminal_values is not None or ends is not None:
        terminal = grouped.pair_actions[grouped.first_pair[:-1]] == NO_ACTION
        if terminal_values is not None:
            grouped.rewards[grouped.first_pair[:-1][terminal]] = terminal_values[terminal]
        elif ends is not None:
            ends = ends & ~terminal[listed.next_state]  # a terminal state ends the episode by itself
    return MDP(
        states=states,
        actions=actions,
        **grouped._asdict(),
        next_states=listed.next_state.view(np.uint32),
        probabilities=listed.probability,
        transition_rewards=listed.reward if rewards_vary else None,
        ends=ends,
        given_start=start_distribution(start, states),
        **fields,
    )


def stable_order(key: Integers) -> Integers:
    """The order that sorts keys of 0 or more, keeping equal ones as they stand."""
    bits = len(key).bit_length()
    if int(key.max()).bit_length() + bits > 63:
        return np.argsort(key, kind="stable")
    packed = np.left_shift(key, bits, dtype=np.int64)
    packed |= np.arange(len(key), dtype=np.uint32)
    packed.sort()  # several times faster than argsort
    packed &= (1 << bits) - 1
    return packed


@kernel
def _count_pairs(listed: _Listed, state_count: int) -> int:
    """Counting one for each terminal state, if the transitions are sorted by state and action."""
    state, action, pairs, ordered = listed.state, listed.action, state_count, True
    for row in range(1, len(state)):
        same = state[row] == state[row - 1]
        pairs += same & (action[row] != action[row - 1])
        ordered &= (state[row] > state[row - 1]) | (same & (action[row] >= action[row - 1]))
    return pairs if ordered else UNSORTED


@kernel
def _group(listed: _Listed, out: _Grouped) -> bool:
    """A pair's mean reward is exact if its transitions agree. Returns whether any pair's do not."""
    states, actions, _, probabilities, rewards = listed
    row, pair, vary = 0, 0, False
    for state in range(len(out.first_pair) - 1):
        if row == len(states) or states[row] != state:
            pair += 1
            out.first_transition[pair] = row
        while row < len(states) and states[row] == state:
            first, mean, total, agree = row, 0.0, 0.0, True
            while row < len(states) and states[row] == state and actions[row] == actions[first]:
                mean, total = mean + probabilities[row] * rewards[row], total + probabilities[row]
                agree &= rewards[row] == rewards[first]
                row += 1
            out.pair_actions[pair] = actions[first]
            out.rewards[pair] = rewards[first] if agree or total == 0 else mean / total
            pair, vary = pair + 1, vary or not agree
            out.first_transition[pair] = row
        out.first_pair[state + 1] = pair
    return vary
