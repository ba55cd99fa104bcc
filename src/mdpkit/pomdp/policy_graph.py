"""A policy as a finite machine, which acts on observations with no belief to track."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.model.arrays import Floats, Integers, read_only
from mdpkit.model.pomdp import POMDP
from mdpkit.pomdp.beliefs import following

Layer = tuple[Floats, NDArray[np.integer[Any]]]  # alpha vectors, a row each, and their actions

NO_NODE = -1
MAX_BELIEFS, MAX_NUMBERS = 2000, 10_000_000  # followed in the hope of an exact graph


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PolicyGraph:
    """Start at node 0, take its action, and move along the edge of what is observed.

    If the policy meets few enough beliefs the graph is `exact`: it does just what the policy does.
    Otherwise each node stands for an alpha vector, with the edges that are right for the belief at
    which the policy first uses it, and the graph may earn less than the policy.
    """

    model: POMDP
    actions: Integers  # by node, a position in `model.actions`
    edges: Integers  # [node, observation]; -1 where the episode is over or the observation impossible
    beliefs: Floats  # [node, state]: the first met at each node
    exact: bool

    def action(self, node: int) -> Any:
        return self.model.actions[int(self.actions[node])]

    def successors(self, node: int) -> dict[Any, int]:
        """The next node after each observation."""
        edges = zip(self.model.observations, self.edges[node].tolist(), strict=True)
        return {observation: target for observation, target in edges if target != NO_NODE}

    def to_dot(self) -> str:
        """The graph in Graphviz's language."""
        lines = ["digraph policy {", "  start [shape=point];", "  start -> 0;"]
        for node in range(len(self)):
            lines.append(f"  {node} [label={_quoted(self.action(node))}];")
            lines += [
                f"  {node} -> {to} [label={_quoted(seen)}];" for seen, to in self.successors(node).items()
            ]
        return "\n".join([*lines, "}", ""])

    def __len__(self) -> int:
        return len(self.actions)

    def __str__(self) -> str:
        return "\n".join(
            f"{node}: {self.action(node)}"
            + "".join(f"; {seen} -> {target}" for seen, target in self.successors(node).items())
            for node in range(len(self))
        )

    def __repr__(self) -> str:
        return f"PolicyGraph({len(self):,} nodes)"


def policy_graph(model: POMDP, layers: Sequence[Layer], finite: bool, start: Floats) -> PolicyGraph:
    """The graph of the policy whose vectors are `layers`, one layer a step if `finite`."""
    most = min(MAX_BELIEFS, MAX_NUMBERS // len(start))
    walked = _walk(model, layers, finite, start, most)
    actions, edges, beliefs = _minimised(*walked) if walked else _walk(model, layers, finite, start, None)  # type: ignore[misc]
    return PolicyGraph(
        model=model,
        actions=read_only(actions),
        edges=read_only(edges),
        beliefs=read_only(beliefs),
        exact=walked is not None,
    )


def _walk(
    model: POMDP, layers: Sequence[Layer], finite: bool, start: Floats, most_beliefs: int | None
) -> tuple[Integers, Integers, Floats] | None:
    """Follow the policy breadth first, with a node for each belief, or None if they are too many.

    With no `most_beliefs`, there is a node for each vector instead.
    """
    nodes: dict[tuple[int, object], int] = {}
    found: list[tuple[int, int, Floats]] = []  # by node: its step, action and belief

    def node_at(step: int, belief: Floats) -> int:
        vectors, actions = layers[step]
        states = np.flatnonzero(belief)
        values = vectors @ belief if 8 * len(states) > len(belief) else vectors[:, states] @ belief[states]
        vector = int(np.argmax(model.mdp.sign * values))
        key = (
            (states.tobytes(), (np.log(belief[states]).round(9) + 0.0).tobytes()) if most_beliefs else vector
        )
        if nodes.setdefault((step, key), len(found)) == len(found):
            found.append((step, int(actions[vector]), belief))
        return nodes[step, key]

    node_at(0, start)
    # Where beliefs share a node, one of them may see what is impossible from the first.
    edges, fallbacks = [], [] if most_beliefs else [np.full(len(start), 1 / len(start))]
    for step, action, belief in found:  # which grows meanwhile
        if most_beliefs and len(found) > most_beliefs:
            return None
        edges.append(row := np.full(len(model.observations), NO_NODE))
        for source in (belief, *fallbacks) if step + finite < len(layers) else ():
            for observation, _, after in following(model.dynamics, source, action):
                if row[observation] == NO_NODE:
                    row[observation] = node_at(step + finite, after)
    _, actions, beliefs = map(np.array, zip(*found, strict=True))
    return actions, np.array(edges), beliefs


def _minimised(actions: Integers, edges: Integers, beliefs: Floats) -> tuple[Integers, Integers, Floats]:
    """Merge the nodes that act alike whatever is observed (Moore's algorithm)."""
    groups, count = actions, 0
    while True:
        behaviour = np.column_stack((groups, np.append(groups, NO_NODE)[edges]))
        _, firsts, same = np.unique(behaviour, axis=0, return_index=True, return_inverse=True)
        kept, groups = np.unique(firsts[same.ravel()], return_inverse=True)  # numbered as first met
        if len(kept) == count:
            return actions[kept], np.append(groups, NO_NODE)[edges[kept]], beliefs[kept]
        count = len(kept)


def _quoted(name: Any) -> str:
    return '"' + str(name).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'
