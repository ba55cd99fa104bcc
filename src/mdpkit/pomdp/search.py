"""Trials: walk down from the start belief, then back up both bounds on the way home.

A *guided* trial (as in HSVI; Smith and Simmons, 2004) takes the action with the best upper bound, and
an observation under which much of the gap remains. It alone lowers the upper bound. A *sampled* trial
acts out an episode, and so spends the lower bound's backups where a good policy goes.
"""

from __future__ import annotations

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from mdpkit.jit import inline, kernel
from mdpkit.model.arrays import Floats, Integers
from mdpkit.model.pomdp_arrays import POMDPArrays
from mdpkit.pomdp.alpha_vectors import AlphaVectors, back_up, best_alpha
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
from mdpkit.pomdp.upper_bound import BeliefGraph, has_room_for_a_node, node_of, tighten

DEPTH, RETURNING, TRIALS, BACKUPS = range(4)


class Trial(NamedTuple):
    """A trial under way, which can be put down and taken up at any step."""

    guided: bool
    counts: Integers  # its DEPTH, whether it is RETURNING, and the TRIALS and BACKUPS so far
    path: Beliefs  # by depth, from the start belief
    allowance: Floats  # one number: the gap that a guided trial may leave at its present depth
    # Work space.
    ceilings: Floats  # by action
    weights: Floats  # by branch


class Effort(NamedTuple):
    """How hard trials should try."""

    work: int  # when to return, in nanoseconds or so
    depth: int
    target: float  # the gap at the start at which to return
    margin: float  # the least gain that is worth a new plan
    aim: float  # the part of the gap at the start that a guided trial sets out to leave
    explore: float  # the probability of a random action in a sampled trial


def new_trial(dynamics: POMDPArrays, start: Beliefs, guided: bool) -> Trial:
    spaces = map(np.zeros, (1, dynamics.actions, dynamics.observations))
    return Trial(guided, np.zeros(4, np.int64), deepcopy(start), *spaces)


def with_room_for_a_step(trial: Trial, states: int) -> Trial:
    return trial._replace(path=with_room(trial.path, int(trial.counts[DEPTH]) + 1, states))


@kernel
def search(
    dynamics: POMDPArrays,
    alphas: AlphaVectors,
    graph: BeliefGraph,
    trial: Trial,
    effort: Effort,
    branches: Branches,
    rng: np.random.Generator,
) -> int:
    """Go on with trials until the work is done or some array is full. Returns the work done."""
    counts, path, ceilings, work = trial.counts, trial.path, trial.ceilings, 0
    while (
        work < effort.work
        and alphas.used[0] < len(alphas.actions)
        and has_room(alphas.witnesses, alphas.used[0], dynamics.states)
        and has_room(path, counts[DEPTH] + 1, dynamics.states)
        and has_room_for_a_node(graph)
    ):
        depth, action, node = counts[DEPTH], 0, 0
        if trial.guided:
            node = node_of(graph, path, depth)
            action, spent = tighten(dynamics, graph, node, branches)
            work += spent
            for other in range(dynamics.actions):
                ceilings[other] = graph.q[node, other]
        else:
            column_means(path, depth, graph.informed.q, dynamics.actions, ceilings)
        value, alpha = best_alpha(alphas, path, depth)
        entries = size(path, depth)  # of beliefs at which the vectors are scored

        if counts[RETURNING]:
            known = alphas.used[0]
            entries += back_up(dynamics, alphas, path, depth, ceilings, value + effort.margin, branches)
            work += 20 * dynamics.states * (alphas.used[0] - known)
            counts[BACKUPS] += 1
            counts[TRIALS] += depth == 0
            counts[DEPTH], counts[RETURNING] = max(depth - 1, 0), depth > 0
        else:
            if not trial.guided:
                # Episodes take turns to follow the best plan and the informed bound.
                action = (
                    alphas.actions[alpha] if counts[TRIALS] % 2 else position_of_max(ceilings, len(ceilings))
                )
                if rng.random() < effort.explore:
                    action = int(rng.random() * dynamics.actions)
            elif depth == 0:
                if ceilings[action] - value <= effort.target:
                    break
                trial.allowance[0] = effort.aim * (ceilings[action] - value)
            trial.allowance[0] = min(trial.allowance[0], 1e200) / max(dynamics.discount, 1e-100)
            # A guided trial branches from its node's own belief, whose branches are those of the edges.
            source, index = (graph.points.beliefs, node) if trial.guided else (path, depth)
            count = branch(dynamics, source, index, action, branches) if depth < effort.depth else 0
            for child in range(count):
                trial.weights[child] = branches.probabilities[child]
                if trial.guided:
                    upper = graph.edge_bounds[graph.first_edge[node, action] + child]
                    gap = upper - best_alpha(alphas, branches.beliefs, child)[0]
                    trial.weights[child] *= max(gap - trial.allowance[0], 0.0)
                    entries += size(branches.beliefs, child) + 4
            chosen = _draw(trial.weights, count, rng.random())
            if chosen >= 0:
                copy_belief(branches.beliefs, chosen, path, depth + 1)
            counts[DEPTH], counts[RETURNING] = depth + (chosen >= 0), chosen < 0
        work += 300 + entries * (12 + alphas.used[0] // 8)
    return work


@inline
def _draw(weights: Floats, count: int, uniform: float) -> int:
    """A position, in proportion to its weight, or -1 if all are 0."""
    total = 0.0
    for position in range(count):
        total += weights[position]
    point = uniform * total
    for position in range(count):
        point -= weights[position]
        if point < 0:
            return position
    return -1
