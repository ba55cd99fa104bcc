"""A POMDP's numbers without its names, in the form that kernels take."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpkit.model.arrays import Floats, Indices, Integers, owners, read_only, row_sums, starts
from mdpkit.model.mdp import MDP


class POMDPArrays(NamedTuple):
    """Transitions, observations and rewards, each with a row `action * states + state`.

    The moves are the transitions after which the episode goes on, so a row of them sums to at most 1.
    Rewards are to be maximised, and include the discounted value of any terminal state reached.
    """

    states: int
    actions: int
    observations: int
    discount: float  # 1 if the model has none
    first_move: Indices
    next_states: Indices
    move_probabilities: Floats
    first_observed: Indices
    observed: Indices
    observed_probabilities: Floats
    rewards: Floats


def arrays_of(
    mdp: MDP, observations: int, first_observed: Indices, observed: Indices, probabilities: Floats
) -> POMDPArrays:
    rows = mdp.transitions
    states, actions = len(mdp.states), len(mdp.actions)
    discount = 1.0 if mdp.discount is None else mdp.discount
    terminal_values = rows.rewards[mdp.first_pair[:-1]] * mdp.terminal
    final = row_sums(rows.weights * terminal_values[mdp.next_states], mdp.first_transition)
    going_on = np.flatnonzero((rows.weights > 0) & ~mdp.terminal[mdp.next_states])
    pairs = owners(mdp.first_transition)[going_on]
    keys = mdp.pair_actions[pairs].astype(np.int64) * states + mdp.pair_states[pairs]
    moves = going_on[np.argsort(keys, kind="stable")]
    return POMDPArrays(
        states,
        actions,
        observations,
        discount,
        first_move=read_only(starts(np.bincount(keys, minlength=states * actions))),
        next_states=read_only(mdp.next_states[moves]),
        move_probabilities=read_only(rows.weights[moves]),
        first_observed=first_observed,
        observed=observed,
        observed_probabilities=probabilities,
        rewards=read_only(reward_table(mdp, rows.rewards + discount * final).ravel()),
    )


def reward_table(mdp: MDP, by_pair: Floats) -> Floats:
    """Numbers held by pair, as an (actions, states) table."""
    return np.ascontiguousarray(mdp.by_state_and_action(by_pair, np.nan).T)


def arrival_rows(mdp: MDP) -> Integers:
    """For each transition, the sensor's row that it leads to."""
    actions = mdp.pair_actions[owners(mdp.first_transition)].astype(np.int64)
    return actions * len(mdp.states) + mdp.next_states
