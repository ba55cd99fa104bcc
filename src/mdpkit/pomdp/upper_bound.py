"""The upper bound: a graph of the beliefs that the search has met, with a bound on each action's value.

    Q(b, a) <= r(b, a) + discount * sum over o of P(o | b, a) upper(b after a and o)

A belief that is met again, by whatever path, is the same node. An *edge* remembers the bound at the
belief after one action and observation, and is brought up to date only while its action looks best.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpkit.jit import inline
from mdpkit.model.arrays import Floats, Indices, Integers
from mdpkit.model.pomdp_arrays import POMDPArrays
from mdpkit.pomdp.beliefs import (
    Beliefs,
    Branches,
    branch,
    column_means,
    copy_belief,
    grown,
    has_room,
    mean,
    position_of_max,
    size,
)
from mdpkit.pomdp.informed import Informed
from mdpkit.pomdp.interpolation import (
    Points,
    interpolate,
    lead_with_likeliest,
    no_points,
    record,
    with_room_for_a_point,
)

NODES, EDGES = range(2)
BUCKETS = 1_048_573  # a prime
ALIKE = 1e-11  # beliefs whose probabilities differ by less than this fraction share a node


class BeliefGraph(NamedTuple):
    informed: Informed
    points: Points  # one for each node; node 0 and edge 0 stand for none
    counts: Integers  # of NODES and EDGES
    q: Floats  # [node, action]
    first_edge: Indices  # [node, action], in the order of the branches
    edge_bounds: Floats
    edge_times: Integers
    # A hash table of the nodes.
    salt: Floats  # by state
    buckets: Indices
    same_bucket: Indices
    # Work space.
    sums: Floats  # by observation and action
    fresh: Indices  # by action


def empty_graph(dynamics: POMDPArrays, informed: Informed) -> BeliefGraph:
    return BeliefGraph(
        informed,
        no_points(informed.q.max(axis=1)),
        counts=np.ones(2, np.int64),
        q=np.zeros((0, dynamics.actions)),
        first_edge=np.zeros((0, dynamics.actions), np.uint32),
        edge_bounds=np.zeros(0),
        edge_times=np.zeros(0, np.int64),
        salt=np.random.default_rng(0).random(dynamics.states) * 2.0**32,
        buckets=np.zeros(BUCKETS, np.uint32),
        same_bucket=np.zeros(0, np.uint32),
        sums=np.zeros(dynamics.observations * dynamics.actions),
        fresh=np.zeros(dynamics.actions, np.uint32),
    )


def with_room_for_a_node(graph: BeliefGraph) -> BeliefGraph:
    nodes, edges = graph.counts.tolist()
    return graph._replace(
        points=with_room_for_a_point(graph.points, nodes),
        q=grown(graph.q, nodes + 1),
        first_edge=grown(graph.first_edge, nodes + 1),
        same_bucket=grown(graph.same_bucket, nodes + 1),
        edge_bounds=grown(graph.edge_bounds, edges + len(graph.sums)),
        edge_times=grown(graph.edge_times, edges + len(graph.sums)),
    )


@inline
def has_room_for_a_node(graph: BeliefGraph) -> bool:
    return bool(
        graph.counts[NODES] < len(graph.q)
        and graph.counts[EDGES] + len(graph.sums) <= len(graph.edge_bounds)
        and has_room(graph.points.beliefs, graph.counts[NODES], len(graph.salt))
    )


@inline
def node_of(graph: BeliefGraph, beliefs: Beliefs, index: int) -> int:
    """The node of a belief, which is added if it is new."""
    bucket = int(mean(beliefs, index, graph.salt, 0)) % len(graph.buckets)
    node, spread, known = graph.buckets[bucket] + 0, graph.points.spread, graph.points.beliefs
    for entry in range(beliefs.first[index], beliefs.first[index + 1]):
        spread[beliefs.states[entry]] = beliefs.probabilities[entry]
    while node:
        alike = size(known, node) == size(beliefs, index)
        for entry in range(known.first[node], known.first[node + 1]):
            alike &= (
                abs(spread[known.states[entry]] - known.probabilities[entry])
                <= ALIKE * known.probabilities[entry]
            )
        if alike:
            break
        node = graph.same_bucket[node] + 0
    for entry in range(beliefs.first[index], beliefs.first[index + 1]):
        spread[beliefs.states[entry]] = 0.0
    if not node:
        node = graph.counts[NODES]
        copy_belief(beliefs, index, known, node)
        lead_with_likeliest(known, node)
        column_means(known, node, graph.informed.q, len(graph.fresh), graph.q[node])
        graph.same_bucket[node], graph.buckets[bucket] = graph.buckets[bucket], node
        graph.counts[NODES] += 1
    return node  # type: ignore[no-any-return]


@inline
def tighten(dynamics: POMDPArrays, graph: BeliefGraph, node: int, branches: Branches) -> tuple[int, int]:
    """Update a node's most promising actions until one stays the best. Returns it, and the work done."""
    q, beliefs, work = graph.q[node], graph.points.beliefs, 0
    for action in range(dynamics.actions):
        graph.fresh[action] = False
    action = position_of_max(q, dynamics.actions)
    while not graph.fresh[action]:
        graph.fresh[action] = True
        count = branch(dynamics, beliefs, node, action, branches)
        if not graph.first_edge[node, action]:
            _add_edges(dynamics, graph, node, action, branches, count)
        value = mean(beliefs, node, dynamics.rewards, action * dynamics.states)
        if dynamics.discount == 1 and value == 0 and _changes_nothing(beliefs, node, branches, count):
            # Free waiting would hold up any bound. It is worth 0 for ever, or else what follows it is.
            q[action] = min(q[action], 0.0)
        for child in range(count):
            edge = graph.first_edge[node, action] + child
            bound, effort = interpolate(
                graph.points, branches.beliefs, child, graph.edge_bounds[edge], graph.edge_times[edge]
            )
            graph.edge_bounds[edge], graph.edge_times[edge] = bound, graph.points.clock[0]
            value += dynamics.discount * branches.probabilities[child] * bound
            work += effort
        q[action] = min(q[action], value)
        work += 50 + 12 * branches.beliefs.first[count]
        action = position_of_max(q, dynamics.actions)
    record(graph.points, node, q[action])
    return action, work


@inline
def _changes_nothing(beliefs: Beliefs, node: int, branches: Branches, count: int) -> bool:
    """Whether an action is sure to leave the belief as it is, to within rounding."""
    after, total, spread, same = branches.beliefs, 0.0, branches.predicted, True
    for entry in range(beliefs.first[node], beliefs.first[node + 1]):
        spread[beliefs.states[entry]] = beliefs.probabilities[entry]
    for entry in range(after.first[count]):
        same &= (
            abs(after.probabilities[entry] - spread[after.states[entry]])
            <= 1e-15 * after.probabilities[entry]
        )
    for entry in range(beliefs.first[node], beliefs.first[node + 1]):
        spread[beliefs.states[entry]] = 0.0
    for child in range(count):
        total += branches.probabilities[child]
    return same and total >= 1 - 1e-15


@inline
def _add_edges(
    dynamics: POMDPArrays, graph: BeliefGraph, node: int, action: int, branches: Branches, count: int
) -> None:
    """Start an action's edges at the informed bound."""
    first, actions, sums, ahead = graph.counts[EDGES], dynamics.actions, graph.sums, graph.informed.ahead
    for child in range(count):
        column_means(branches.beliefs, child, graph.informed.q, actions, sums)
        graph.edge_bounds[first + child] = sums[position_of_max(sums, actions)]
    if len(ahead):
        column_means(graph.points.beliefs, node, ahead[action], len(sums), sums)
        for child in range(count):
            best = -np.inf
            for then in range(actions):
                best = max(best, sums[then * dynamics.observations + branches.observations[child]])
            graph.edge_bounds[first + child] = min(
                graph.edge_bounds[first + child], best / branches.probabilities[child]
            )
    graph.first_edge[node, action], graph.counts[EDGES] = first, first + count
