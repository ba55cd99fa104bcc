"""A policy as a finite machine, which acts on observations with no belief to track."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.model.pomdp import POMDP
from mdpkit.model.types import Floats, Integers, read_only
from mdpkit.pomdp.beliefs import following

NO_NODE = -1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PolicyGraph:
    """Start at node 0, take its action, and move along the edge of what is observed.

    Each node stands for an alpha vector, and its edges are those right for the belief at which the
    policy first uses it. So the graph is as good as the policy once the solution has converged.
    """

    model: POMDP
    actions: Integers  # by node, a position in `model.actions`
    edges: Integers  # [node, observation]; -1 where the episode is over or the observation impossible
    beliefs: Floats  # [node, state]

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


def policy_graph(
    model: POMDP, layers: Sequence[tuple[Floats, Integers]], finite: bool, start: Floats
) -> PolicyGraph:
    """Follow the vectors of `layers`, one layer a step if `finite`, breadth first from `start`."""
    nodes: dict[tuple[int, int], int] = {}
    found: list[tuple[int, int, Floats]] = []  # by node: its step, action and belief

    def node_at(step: int, belief: Floats) -> int:
        vectors, actions = layers[step]
        states = np.flatnonzero(belief)
        values = vectors @ belief if 8 * len(states) > len(belief) else vectors[:, states] @ belief[states]
        vector = int(np.argmax(model.mdp.sign * values))
        if nodes.setdefault((step, vector), len(found)) == len(found):
            found.append((step, int(actions[vector]), belief))
        return nodes[step, vector]

    node_at(0, start)
    edges = []
    for step, action, belief in found:  # which grows meanwhile
        edges.append(row := np.full(len(model.observations), NO_NODE))
        if step + finite < len(layers):
            # Other beliefs share the node, and may see what is impossible from this one.
            for source in (belief, np.full(len(belief), 1 / len(belief))):
                for observation, _, after in following(model.dynamics, source, action):
                    if row[observation] == NO_NODE:
                        row[observation] = node_at(step + finite, after)
    _, actions, beliefs = (read_only(np.array(column)) for column in zip(*found, strict=True))
    return PolicyGraph(model=model, actions=actions, edges=read_only(np.array(edges)), beliefs=beliefs)


def _quoted(name: Any) -> str:
    return '"' + str(name).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'
