"""Trials: walk down from the start belief, then back up both bounds on the way home.

A *guided* trial (as in HSVI; Smith and Simmons, 2004) takes the action with the best upper bound, and
an observation under which much of the gap remains. It alone lowers the upper bound. A *sampled* trial
acts out an episode, and so spends the lower bound's backups where a good policy goes.
"""

from __future__ import annotations

import os
from typing import NamedTuple

import numpy as np

from mdpkit.jit import inline, kernel
from mdpkit.model.pomdp_dynamics import Dynamics
from mdpkit.model.types import Floats, Integers
from mdpkit.pomdp.beliefs import (
    Beliefs,
    Branches,
    branch,
    column_means,
    copy_belief,
    has_room,
    position_of_max,
    size,
    with_room,
)
from mdpkit.pomdp.lower import Plans, back_up, best_plan
from mdpkit.pomdp.upper import Graph, has_room_for_a_node, node_of, tighten

EXPLORE = float(os.environ.get("EXPLORE", 0.1))
POWER = float(os.environ.get("POWER", 1))
DEPTH, RETURNING, TRIALS, BACKUPS = range(4)


class Trial(NamedTuple):
    """A trial under way, which can be put down and taken up at any step."""

    guided: bool
    counts: Integers  # its DEPTH, whether it is RETURNING, and the TRIALS and BACKUPS so far
    path: Beliefs  # by depth, from the start belief
    # Work space.
    ceilings: Floats  # by action
    weights: Floats  # by branch


class Effort(NamedTuple):
    """How hard trials should try."""

    work: int  # when to return, in nanoseconds or so
    depth: int
    gap: float  # what may be left at the start; a belief t steps down may be left with gap / discount^t
    margin: float  # the least gain that is worth a new plan


def new_trial(dynamics: Dynamics, start: Beliefs, guided: bool) -> Trial:
    path = Beliefs(*map(np.copy, start))
    return Trial(
        guided, np.zeros(4, np.int64), path, np.zeros(dynamics.actions), np.zeros(dynamics.observations)
    )


def with_room_for_a_step(trial: Trial, states: int) -> Trial:
    return trial._replace(path=with_room(trial.path, int(trial.counts[DEPTH]) + 1, states))


@kernel
def search(
    dynamics: Dynamics,
    plans: Plans,
    graph: Graph,
    trial: Trial,
    effort: Effort,
    branches: Branches,
    rng: np.random.Generator,
) -> int:
    """Go on with trials until the work is done or some array is full. Returns the work done."""
    counts, path, work = trial.counts, trial.path, 0
    while work < effort.work and _has_room(dynamics, plans, graph, trial):
        depth, action, node, entries = counts[DEPTH], 0, 0, 0
        if trial.guided:
            node = node_of(graph, path, depth)
            action, spent = tighten(dynamics, graph, node, branches)
            work += spent
            for other in range(dynamics.actions):
                trial.ceilings[other] = graph.q[node, other]
        else:
            column_means(path, depth, graph.informed.q, dynamics.actions, trial.ceilings)

        if counts[RETURNING]:
            known = plans.count[0]
            entries = back_up(dynamics, plans, path, depth, trial.ceilings, effort.margin, branches)
            work += 15 * dynamics.states * (plans.count[0] - known)
            counts[BACKUPS] += 1
            counts[TRIALS] += depth == 0
            counts[DEPTH], counts[RETURNING] = max(depth - 1, 0), depth > 0
        else:
            if not trial.guided:
                action, entries = _episode_action(dynamics, plans, trial, rng), size(path, depth)
            count = 0
            if depth < effort.depth and trial.guided:
                # The node's own belief, whose branches are those of its edges.
                count = branch(dynamics, graph.points.beliefs, node, action, branches)
            elif depth < effort.depth:
                count = branch(dynamics, path, depth, action, branches)
            allowed = effort.gap / max(dynamics.discount ** (depth + 1), 1e-100)
            for child in range(count):
                excess = 1.0
                if trial.guided:
                    upper = graph.edge_bounds[graph.first_edge[node, action] + child]
                    excess = max(upper - best_plan(plans, branches.beliefs, child)[0] - allowed, 0.0)
                    entries += size(branches.beliefs, child) + 4
                trial.weights[child] = (branches.chances[child] * excess) ** (POWER if trial.guided else 1.0)
            chosen = _draw(trial.weights, count, rng)
            if chosen >= 0:
                copy_belief(branches.beliefs, chosen, path, depth + 1)
                counts[DEPTH] = depth + 1
            else:
                counts[RETURNING] = True
        work += 100 + entries * (12 + plans.count[0] // 8)
    return work


@inline
def _has_room(dynamics: Dynamics, plans: Plans, graph: Graph, trial: Trial) -> bool:
    return bool(
        plans.count[0] < len(plans.actions)
        and has_room(plans.witnesses, plans.count[0], dynamics.states)
        and has_room(trial.path, trial.counts[DEPTH] + 1, dynamics.states)
        and has_room_for_a_node(graph)
    )


@inline
def _episode_action(dynamics: Dynamics, plans: Plans, trial: Trial, rng: np.random.Generator) -> int:
    """Episodes take turns to follow the best plan and the informed bound, with a few actions at random."""
    if rng.random() < EXPLORE:
        return int(rng.random() * dynamics.actions)
    if trial.counts[TRIALS] % 2:
        return plans.actions[best_plan(plans, trial.path, trial.counts[DEPTH])[1]] + 0  # type: ignore[no-any-return]
    return position_of_max(trial.ceilings, dynamics.actions)


@inline
def _draw(weights: Floats, count: int, rng: np.random.Generator) -> int:
    """A position, in proportion to its weight, or -1 if all are 0."""
    total = 0.0
    for position in range(count):
        total += weights[position]
    point = rng.random() * total
    for position in range(count):
        point -= weights[position]
        if point < 0:
            return position
    return -1
