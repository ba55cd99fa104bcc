"""Bounds from fully observed problems, which the MDP solver provides."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mdpkit.errors import ModelError, NotConverged
from mdpkit.model.arrays import Floats, Integers, owners, starts
from mdpkit.model.mdp import MDP
from mdpkit.model.pomdp import POMDP
from mdpkit.model.pomdp_arrays import POMDPArrays
from mdpkit.model.spaces import Space
from mdpkit.model.transitions import Transitions
from mdpkit.planning.backup import action_values
from mdpkit.planning.driver import Iterate, drive
from mdpkit.planning.results import Solution
from mdpkit.planning.solving import default_iterates

MAX_ROUNDS = 300  # of the MDP solver. Its bound holds wherever it stops.


def one_step(dynamics: POMDPArrays, values: Floats) -> Floats:
    """The value of each action in each state, as an (actions, states) table, given the values ahead."""
    first = dynamics.first_move
    rows = Transitions(first[:0], first, dynamics.next_states, dynamics.move_probabilities, dynamics.rewards)
    return action_values(rows, dynamics.discount, values).reshape(dynamics.actions, dynamics.states)


def qmdp_vectors(model: POMDP, tol: float | None) -> Floats:
    """For each action, an upper bound on its value to an agent who sees the state from then on."""
    if model.discount is None:
        raise ModelError("the model has no discount; give one, or a horizon")
    try:
        solution = _solved(model.mdp, tol)
    except ModelError as error:
        raise ModelError(f"even if the state were visible: {error}") from None
    return one_step(model.dynamics, model.mdp.sign * solution.values + solution.error_bound)


def blind_vectors(dynamics: POMDPArrays, tol: float | None) -> tuple[Floats, Integers]:
    """Lower bounds on the values of plans that ignore what is observed, and their first actions.

    The plans repeat one action for ever. At discount 1 that may never end, so there are also plans
    that take one action and then act at random.
    """
    vectors, actions = [], []
    for action in range(dynamics.actions):
        if (values := _blind_values(dynamics, range(action, action + 1), tol)) is not None:
            vectors.append(values)
            actions.append(action)
    if (
        dynamics.discount == 1
        and (values := _blind_values(dynamics, range(dynamics.actions), tol)) is not None
    ):
        vectors.extend(one_step(dynamics, values))
        actions.extend(range(dynamics.actions))
    if not vectors:
        raise ModelError(
            "neither repeating one action nor acting at random has a finite total reward at discount 1; "
            "give a horizon, or a discount below 1"
        )
    return np.array(vectors), np.array(actions)


def _blind_values(dynamics: POMDPArrays, actions: range, tol: float | None) -> Floats | None:
    """A lower bound on the value of choosing evenly among some actions, or None if it is not finite."""
    states = dynamics.states
    first = dynamics.first_move[actions.start * states : actions.stop * states + 1]
    sources, moves = owners(first) % states, slice(first[0], first[-1])
    probabilities = dynamics.move_probabilities[moves] / len(actions)
    lost = 1 - np.bincount(sources, probabilities, states)
    ending = np.flatnonzero(lost > 1e-14 * (1 + np.bincount(sources, minlength=states)))
    sources = np.concatenate((sources, ending))
    order = np.argsort(sources, kind="stable")
    chain = MDP(
        states=Space(range(states)),
        actions=Space(range(1), "action"),
        first_pair=np.arange(states + 1, dtype=np.uint32),
        pair_actions=np.zeros(states, np.int32),
        rewards=dynamics.rewards.reshape(-1, states)[actions.start : actions.stop].mean(axis=0),
        first_transition=starts(np.bincount(sources, minlength=states)),
        next_states=np.concatenate((dynamics.next_states[moves], ending)).astype(np.uint32)[order],
        probabilities=np.concatenate((probabilities, lost[ending]), dtype=np.float64)[order],
        ends=order >= len(probabilities),
        discount=dynamics.discount,
    )
    try:
        solution = _solved(chain, tol)
    except ModelError:
        return None
    return solution.values - solution.error_bound


def _first_few(iterates: Iterator[Iterate[Solution]]) -> Iterator[Iterate[Solution]]:
    for count, iterate in enumerate(iterates):
        yield iterate
        if count >= MAX_ROUNDS and iterate.error_bound < np.inf:
            return


def _solved(mdp: MDP, tol: float | None) -> Solution:
    iterates = default_iterates(mdp, None if tol is None else tol / 4)
    try:
        solution = drive(_first_few(iterates))
    except NotConverged as stalled:
        solution = stalled.solution
    if not solution.error_bound < np.inf:
        raise ModelError("no finite bound on the values can be proven; give a horizon, or a smaller discount")
    return solution
