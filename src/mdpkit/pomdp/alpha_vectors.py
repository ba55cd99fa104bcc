"""The lower bound: alpha vectors, improved by point-based backups.

An alpha vector holds the value, from each state, of one conditional plan. So b . alpha is at most
V*(b), for every belief b. A backup at b makes the best plan that takes one action and goes on, after
each observation o, with a plan alpha_o that is already known:

    alpha(s) = r(s, a) + discount * sum over s', o of P(s' | s, a) O(o | a, s') alpha_o(s')
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mdpkit.jit import inline, kernel
from mdpkit.model.arrays import Floats, Indices, Integers
from mdpkit.model.pomdp_arrays import POMDPArrays
from mdpkit.pomdp.beliefs import (
    Beliefs,
    Branches,
    branch,
    chosen_beliefs,
    column_means,
    copy_belief,
    mean,
    position_of_max,
    room_for_beliefs,
    room_for_branches,
)


class AlphaVectors(NamedTuple):
    """Alpha vectors, each with its first action and a *witness*: a belief at which it is needed."""

    used: Integers  # one number: how many vectors there are
    table: Floats  # [state, plan], so that a sparse belief reads a few contiguous rows
    actions: Indices
    witnesses: Beliefs
    serials: Integers  # which stay with a plan through pruning
    links: Integers  # [plan, observation]: the serial number of the plan that it goes on with
    # Taken off each new plan. At discount 1 it makes the shorter of two equal plans the better, without
    # which a policy could put off its reward for ever, at no loss that any one step would show.
    perturbation: float
    # Work space.
    scores: Floats  # by plan
    sequels: Integers  # by action and observation, the plan to go on with
    future: Floats  # by state


def alphas_from(dynamics: POMDPArrays, vectors: Floats, actions: Integers, start: Beliefs) -> AlphaVectors:
    """Alpha vectors from the rows of `vectors`, with room for more."""
    witnesses = chosen_beliefs(start, np.zeros(len(actions), np.int64))
    return _with_room(dynamics, vectors.T, actions, np.arange(len(actions)), witnesses, len(actions) + 64)


def _with_room(
    dynamics: POMDPArrays,
    table: Floats,
    actions: Integers | Indices,
    kept: Integers,
    witnesses: Beliefs,
    room: int,
) -> AlphaVectors:
    """Alpha vectors from the `kept` columns of a table."""
    count, room = len(kept), room | 15  # rows a power of two apart would collide in the cache
    alphas = AlphaVectors(
        used=np.array([count]),
        table=np.empty((dynamics.states, room + 9)),
        actions=np.zeros(room, np.uint32),
        witnesses=witnesses,
        serials=np.arange(room),
        links=np.repeat(np.arange(room)[:, None], dynamics.observations, axis=1),
        perturbation=0.0,
        scores=np.zeros(room),
        sequels=np.zeros(dynamics.actions * dynamics.observations, np.int64),
        future=np.zeros(dynamics.states),
    )
    alphas.actions[:count] = actions[kept]
    for state in range(0, dynamics.states, 64):  # in blocks, to need no third table
        alphas.table[state : state + 64, :count] = table[state : state + 64].take(kept, axis=1)
    return alphas


@inline
def best_alpha(alphas: AlphaVectors, beliefs: Beliefs, index: int) -> tuple[float, int]:
    """The lower bound at a belief, and the plan that gives it."""
    column_means(beliefs, index, alphas.table, alphas.used[0], alphas.scores)
    alpha = position_of_max(alphas.scores, alphas.used[0])
    return alphas.scores[alpha], alpha


@inline
def back_up(
    dynamics: POMDPArrays,
    alphas: AlphaVectors,
    beliefs: Beliefs,
    index: int,
    ceilings: Floats,
    to_beat: float,
    branches: Branches,
) -> int:
    """Add the best new plan for a belief, if it is worth more than `to_beat`. Returns the entries read.

    `ceilings` bounds each action's value from above, which spares hopeless actions. It is used up.
    """
    best, choice, entries = to_beat, -1, 0
    while True:
        action = position_of_max(ceilings, dynamics.actions)
        if not ceilings[action] > best:
            break
        ceilings[action] = -math.inf
        count = branch(dynamics, beliefs, index, action, branches)
        value, row = (
            mean(beliefs, index, dynamics.rewards, action * dynamics.states),
            action * dynamics.observations,
        )
        for observation in range(dynamics.observations):
            alphas.sequels[row + observation] = -1
        for child in range(count):
            ahead, alpha = best_alpha(alphas, branches.beliefs, child)
            alphas.sequels[row + branches.observations[child]] = alpha
            value += dynamics.discount * branches.probabilities[child] * ahead
        # Any plan will do after an observation that is impossible from here.
        usual = alphas.sequels[row + branches.observations[position_of_max(branches.probabilities, count)]]
        for observation in range(dynamics.observations):
            if alphas.sequels[row + observation] < 0:
                alphas.sequels[row + observation] = max(usual, 0)
        entries += branches.beliefs.first[count] + 4 * count
        if value - alphas.perturbation > best:
            best, choice = value - alphas.perturbation, action
    if choice >= 0:
        copy_belief(beliefs, index, alphas.witnesses, alphas.used[0])
        _add_alpha(dynamics, alphas, choice)
    return entries


@inline
def _add_alpha(dynamics: POMDPArrays, alphas: AlphaVectors, action: int) -> None:
    new, base, row = alphas.used[0], action * dynamics.states, action * dynamics.observations
    for state in range(dynamics.states):
        total = 0.0
        for observed_at in range(
            dynamics.first_observed[base + state], dynamics.first_observed[base + state + 1]
        ):
            sequel = alphas.sequels[row + dynamics.observed[observed_at]]
            total += dynamics.observed_probabilities[observed_at] * alphas.table[state, sequel]
        alphas.future[state] = total
    for state in range(dynamics.states):
        total = 0.0
        for move in range(dynamics.first_move[base + state], dynamics.first_move[base + state + 1]):
            total += dynamics.move_probabilities[move] * alphas.future[dynamics.next_states[move]]
        alphas.table[state, new] = (
            dynamics.rewards[base + state] + dynamics.discount * total - alphas.perturbation
        )
    for observation in range(dynamics.observations):
        alphas.links[new, observation] = alphas.serials[alphas.sequels[row + observation]]
    alphas.actions[new] = action
    alphas.used[0] = new + 1  # last, so that Ctrl-C never leaves half a plan in use


def pruned(dynamics: POMDPArrays, alphas: AlphaVectors, start: Beliefs, spare: int) -> AlphaVectors:
    """A copy of the vectors that are best at the start or at some witness, with room for `spare` more."""
    count = int(alphas.used[0])
    winners = np.append(best_alphas(alphas, alphas.witnesses, count), best_alphas(alphas, start, 1))
    kept = np.unique(winners)
    if (
        alphas.perturbation
    ):  # the plans that end the waiting may be best only where the state is all but known
        kept = np.union1d(kept, alphas.table[:, :count].argmax(axis=1))
    # A vector keeps its witness if it is still best there, and otherwise takes one at which it is.
    log_step = np.arange(count)
    log_step[winners[:-1]] = np.arange(count)
    own = np.flatnonzero(winners[:-1] == np.arange(count))
    log_step[own] = own
    witnesses = chosen_beliefs(alphas.witnesses, log_step[kept])
    fewer = _with_room(dynamics, alphas.table, alphas.actions, kept, witnesses, len(kept) * 3 // 2 + spare)
    fewer.serials[:] += alphas.serials[count - 1] + 1
    fewer.serials[: len(kept)], fewer.links[: len(kept)] = alphas.serials[kept], alphas.links[kept]
    return fewer


def best_alphas(alphas: AlphaVectors, beliefs: Beliefs, count: int) -> Integers:
    """The best plan at each of the first `count` beliefs."""
    winners = np.empty(count, np.int64)
    _best_alphas.sized(int(beliefs.first[count]) * int(alphas.used[0]))(alphas, beliefs, winners)
    return winners


@kernel
def _best_alphas(alphas: AlphaVectors, beliefs: Beliefs, winners: Integers) -> None:
    for index in range(len(winners)):
        winners[index] = best_alpha(alphas, beliefs, index)[1]


def backed_up_at(dynamics: POMDPArrays, vectors: Floats, beliefs: Beliefs) -> tuple[Floats, Integers]:
    """The distinct vectors, and their actions, that are best at some beliefs with one more step to go."""
    count, states = len(beliefs.first) - 1, dynamics.states
    witnesses = room_for_beliefs(len(vectors) + 1, states)
    every = np.arange(len(vectors))
    alphas = _with_room(dynamics, vectors.T, np.zeros_like(every), every, witnesses, len(vectors) + 1)
    found, actions = np.empty((count, states)), np.empty(count, np.int64)
    run = _back_up_each.sized(count * len(vectors) * len(dynamics.observed))
    run(dynamics, alphas, beliefs, np.empty(dynamics.actions), room_for_branches(dynamics), found, actions)
    distinct = list({vector.tobytes(): row for row, vector in enumerate(found)}.values())
    return found[distinct], actions[distinct]


@kernel
def _back_up_each(
    dynamics: POMDPArrays,
    alphas: AlphaVectors,
    beliefs: Beliefs,
    ceilings: Floats,
    branches: Branches,
    found: Floats,
    actions: Integers,
) -> None:
    new = alphas.used[0]
    for index in range(len(actions)):
        for action in range(dynamics.actions):
            ceilings[action] = math.inf
        back_up(dynamics, alphas, beliefs, index, ceilings, -math.inf, branches)
        for state in range(dynamics.states):
            found[index, state] = alphas.table[state, new]
        actions[index], alphas.used[0] = alphas.actions[new], new
