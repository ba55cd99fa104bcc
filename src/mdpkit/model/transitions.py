"""Assemble a model from a list of transitions, for the sources that produce one."""

from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP, NO_ACTION, start_distribution
from mdpkit.model.names import Names
from mdpkit.model.types import MAX_TRANSITIONS, Flags, Floats, Integers
from mdpkit.model.validation import row_sums


def from_transitions(
    states: Names,
    actions: Names,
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
    key = state.astype(np.int64) * len(actions) + action
    if (key[1:] < key[:-1]).any():
        order = stable_order(key)
        key, next_state, probability, reward = (
            key[order],
            next_state[order],
            probability[order],
            reward[order],
        )
        ends = None if ends is None else ends[order]

    first = np.flatnonzero(np.concatenate(([True], key[1:] != key[:-1], [True])))
    pair_states, pair_actions = np.divmod(key[first[:-1]], len(actions))
    rewards, varies = _expected_rewards(reward, probability, first)

    pair_counts = np.bincount(pair_states, minlength=len(states))
    terminals = np.flatnonzero(pair_counts == 0)
    at = np.searchsorted(pair_states, terminals)
    if ends is not None and terminal_values is None:
        ends = ends & (pair_counts > 0)[next_state]  # a terminal state ends the episode by itself
    return MDP(
        states=states,
        actions=actions,
        first_pair=np.concatenate(([0], np.maximum(pair_counts, 1).cumsum())).astype(np.uint32),
        pair_actions=np.insert(pair_actions.astype(np.int32), at, NO_ACTION),
        rewards=np.insert(rewards, at, 0.0 if terminal_values is None else terminal_values[terminals]),
        first_transition=np.insert(first.astype(np.uint32), at, first[at]),
        next_states=next_state.astype(np.uint32),
        probabilities=probability,
        transition_rewards=reward if varies else None,
        ends=ends,
        given_start=start_distribution(start, states),
        **fields,
    )


def stable_order(key: Integers) -> Integers:
    """The order that sorts keys of 0 or more, keeping equal ones as they stand."""
    bits = len(key).bit_length()
    if int(key.max()).bit_length() + bits > 63:
        return np.argsort(key, kind="stable")
    packed = key.astype(np.int64) << bits | np.arange(len(key))
    packed.sort()  # several times faster than argsort
    packed &= (1 << bits) - 1
    return packed


def _expected_rewards(reward: Floats, probability: Floats, first: Integers) -> tuple[Floats, bool]:
    """Each pair's mean reward, exact if its transitions agree, and whether any pair's do not."""
    differs = np.empty(len(reward), dtype=bool)
    np.not_equal(reward[1:], reward[:-1], out=differs[1:])
    differs[first[:-1]] = False
    if not differs.any():
        return reward[first[:-1]], False
    with np.errstate(all="ignore"):  # validation names whatever is not finite
        totals = row_sums(probability, first)
        means = row_sums(probability * reward, first) / totals
    averaged = np.logical_or.reduceat(differs, first[:-1]) & (totals > 0)
    return np.where(averaged, means, reward[first[:-1]]), True
