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
from mdpkit.model.pomdp_dynamics import Dynamics
from mdpkit.model.types import Floats, Indices, Integers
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


class Plans(NamedTuple):
    """Alpha vectors, each with its first action and a *witness*: a belief at which it is needed."""

    used: Integers  # one number: how many plans there are
    table: Floats  # [state, plan], so that a sparse belief reads a few contiguous rows
    actions: Indices
    witnesses: Beliefs
    serials: Integers  # which stay with a plan through pruning
    links: Integers  # [plan, observation]: the serial number of the plan that it goes on with
    # Taken off each new plan. At discount 1 it makes the shorter of two equal plans the better, without
    # which a policy could put off its reward for ever, at no loss that any one step would show.
    toll: float
    # Work space.
    scores: Floats  # by plan
    sequels: Integers  # by action and observation, the plan to go on with
    future: Floats  # by state


def plans_from(dynamics: Dynamics, vectors: Floats, actions: Integers, start: Beliefs) -> Plans:
    """Plans from the rows of `vectors`, with room for more."""
    witnesses = chosen_beliefs(start, np.zeros(len(actions), np.int64))
    return _with_room(dynamics, vectors.T, actions, np.arange(len(actions)), witnesses, len(actions) + 64)


def _with_room(
    dynamics: Dynamics,
    table: Floats,
    actions: Integers | Indices,
    kept: Integers,
    witnesses: Beliefs,
    room: int,
) -> Plans:
    """Plans from the `kept` columns of a table."""
    count, room = len(kept), room | 15  # rows a power of two apart would collide in the cache
    plans = Plans(
        used=np.array([count]),
        table=np.empty((dynamics.states, room + 9)),
        actions=np.zeros(room, np.uint32),
        witnesses=witnesses,
        serials=np.arange(room),
        links=np.repeat(np.arange(room)[:, None], dynamics.observations, axis=1),
        toll=0.0,
        scores=np.zeros(room),
        sequels=np.zeros(dynamics.actions * dynamics.observations, np.int64),
        future=np.zeros(dynamics.states),
    )
    plans.actions[:count] = actions[kept]
    for state in range(0, dynamics.states, 64):  # in blocks, to need no third table
        plans.table[state : state + 64, :count] = table[state : state + 64].take(kept, axis=1)
    return plans


@inline
def best_plan(plans: Plans, beliefs: Beliefs, index: int) -> tuple[float, int]:
    """The lower bound at a belief, and the plan that gives it."""
    column_means(beliefs, index, plans.table, plans.used[0], plans.scores)
    plan = position_of_max(plans.scores, plans.used[0])
    return plans.scores[plan], plan


@inline
def back_up(
    dynamics: Dynamics,
    plans: Plans,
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
            plans.sequels[row + observation] = -1
        for child in range(count):
            ahead, plan = best_plan(plans, branches.beliefs, child)
            plans.sequels[row + branches.observations[child]] = plan
            value += dynamics.discount * branches.chances[child] * ahead
        # Any plan will do after an observation that is impossible from here.
        usual = plans.sequels[row + branches.observations[position_of_max(branches.chances, count)]]
        for observation in range(dynamics.observations):
            if plans.sequels[row + observation] < 0:
                plans.sequels[row + observation] = max(usual, 0)
        entries += branches.beliefs.first[count] + 4 * count
        if value - plans.toll > best:
            best, choice = value - plans.toll, action
    if choice >= 0:
        copy_belief(beliefs, index, plans.witnesses, plans.used[0])
        _add_plan(dynamics, plans, choice)
    return entries


@inline
def _add_plan(dynamics: Dynamics, plans: Plans, action: int) -> None:
    new, base, row = plans.used[0], action * dynamics.states, action * dynamics.observations
    for state in range(dynamics.states):
        total = 0.0
        for signal in range(dynamics.first_signal[base + state], dynamics.first_signal[base + state + 1]):
            sequel = plans.sequels[row + dynamics.signals[signal]]
            total += dynamics.signal_chances[signal] * plans.table[state, sequel]
        plans.future[state] = total
    for state in range(dynamics.states):
        total = 0.0
        for move in range(dynamics.first_move[base + state], dynamics.first_move[base + state + 1]):
            total += dynamics.move_chances[move] * plans.future[dynamics.next_states[move]]
        plans.table[state, new] = dynamics.rewards[base + state] + dynamics.discount * total - plans.toll
    for observation in range(dynamics.observations):
        plans.links[new, observation] = plans.serials[plans.sequels[row + observation]]
    plans.actions[new] = action
    plans.used[0] = new + 1  # last, so that Ctrl-C never leaves half a plan in use


def pruned(dynamics: Dynamics, plans: Plans, start: Beliefs, spare: int) -> Plans:
    """A copy of the plans that are best at the start or at some witness, with room for `spare` more."""
    count = int(plans.used[0])
    winners = np.append(best_plans(plans, plans.witnesses, count), best_plans(plans, start, 1))
    kept = np.unique(winners)
    if plans.toll:  # the plans that end the waiting may be best only where the state is all but known
        kept = np.union1d(kept, plans.table[:, :count].argmax(axis=1))
    # A plan keeps its witness if it is still best there, and otherwise takes one at which it is.
    witness = np.arange(count)
    witness[winners[:-1]] = np.arange(count)
    own = np.flatnonzero(winners[:-1] == np.arange(count))
    witness[own] = own
    witnesses = chosen_beliefs(plans.witnesses, witness[kept])
    fewer = _with_room(dynamics, plans.table, plans.actions, kept, witnesses, len(kept) * 3 // 2 + spare)
    fewer.serials[:] += plans.serials[count - 1] + 1
    fewer.serials[: len(kept)], fewer.links[: len(kept)] = plans.serials[kept], plans.links[kept]
    return fewer


def best_plans(plans: Plans, beliefs: Beliefs, count: int) -> Integers:
    """The best plan at each of the first `count` beliefs."""
    winners = np.empty(count, np.int64)
    _best_plans.sized(int(beliefs.first[count]) * int(plans.used[0]))(plans, beliefs, winners)
    return winners


@kernel
def _best_plans(plans: Plans, beliefs: Beliefs, winners: Integers) -> None:
    for index in range(len(winners)):
        winners[index] = best_plan(plans, beliefs, index)[1]


def backed_up_at(dynamics: Dynamics, vectors: Floats, beliefs: Beliefs) -> tuple[Floats, Integers]:
    """The distinct vectors, and their actions, that are best at some beliefs with one more step to go."""
    count, states = len(beliefs.first) - 1, dynamics.states
    witnesses = room_for_beliefs(len(vectors) + 1, states)
    every = np.arange(len(vectors))
    plans = _with_room(dynamics, vectors.T, np.zeros_like(every), every, witnesses, len(vectors) + 1)
    found, actions = np.empty((count, states)), np.empty(count, np.int64)
    run = _back_up_each.sized(count * len(vectors) * len(dynamics.signals))
    run(dynamics, plans, beliefs, np.empty(dynamics.actions), room_for_branches(dynamics), found, actions)
    distinct = list({vector.tobytes(): row for row, vector in enumerate(found)}.values())
    return found[distinct], actions[distinct]


@kernel
def _back_up_each(
    dynamics: Dynamics,
    plans: Plans,
    beliefs: Beliefs,
    ceilings: Floats,
    branches: Branches,
    found: Floats,
    actions: Integers,
) -> None:
    new = plans.used[0]
    for index in range(len(actions)):
        for action in range(dynamics.actions):
            ceilings[action] = math.inf
        back_up(dynamics, plans, beliefs, index, ceilings, -math.inf, branches)
        for state in range(dynamics.states):
            found[index, state] = plans.table[state, new]
        actions[index], plans.used[0] = plans.actions[new], new
