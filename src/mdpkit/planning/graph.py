"""Searches of the graph whose edges are the transitions that can happen."""

from typing import NamedTuple

import numpy as np

from mdpkit.jit import kernel
from mdpkit.model.ragged import spans
from mdpkit.model.rows import Rows
from mdpkit.model.types import Floats, Indices, Integers, read_only

UNSET = 2**32 - 1


class Graph(NamedTuple):
    """Node `i` has an edge to `targets[e]` for each `e` from `begin[i]` up to `end[i]` with weight."""

    begin: Indices
    end: Indices
    targets: Indices
    weights: Floats

    @staticmethod
    def of(begin: Indices, end: Indices, targets: Indices, weights: Floats) -> "Graph":
        """Always read-only, so that each kernel is compiled once."""
        return Graph(read_only(begin), read_only(end), read_only(targets), read_only(weights))


class Components(NamedTuple):
    """Component `c` is `order[first[c] : first[c + 1]]`. No edge leads to a later component."""

    order: Indices
    first: Indices

    def numbers(self) -> Indices:
        """Each node's component."""
        numbers = np.empty_like(self.order)
        numbers[self.order] = np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))
        return numbers


def model_graph(rows: Rows) -> Graph:
    """The moves of all actions."""
    first = rows.first_transition.take(rows.first_pair)
    return Graph.of(first[:-1], first[1:], rows.next_states, rows.weights)


def policy_graph(rows: Rows, choices: Indices) -> Graph:
    """The moves of one chosen pair for each state."""
    first = rows.first_transition
    return Graph.of(first.take(choices), first[1:].take(choices), rows.next_states, rows.weights)


def entries(graph: Graph) -> tuple[Integers, Integers, Floats]:
    """The source, target and weight of each edge."""
    lengths = graph.end.astype(np.intp) - graph.begin
    edges = spans(graph.begin, lengths)
    sources = np.repeat(np.arange(len(lengths)), lengths)
    return sources, graph.targets[edges].astype(np.intp), graph.weights[edges]


def components(graph: Graph) -> Components:
    """The strongly connected components, each in the order that a depth-first search leaves its nodes."""
    nodes = len(graph.begin)
    order, first, waiting = np.empty((3, nodes + 1), np.uint32)
    lowest, path = np.zeros(nodes, np.uint32), np.empty(4 * nodes, np.uint32)
    count = _components.sized(len(graph.targets))(graph, order, first, lowest, path, waiting)
    return Components(order[:nodes], first[: count + 1])


def reversed_graph(graph: Graph) -> tuple[Indices, Indices]:
    """Each node's distinct predecessors, as `sources[first[i] : first[i + 1]]`."""
    nodes = len(graph.begin)
    first, run = np.zeros(nodes + 2, np.uint32), _visit_edges.sized(len(graph.targets))
    run(graph, np.full(nodes, UNSET, np.uint32), first[2:], first[:0])
    np.cumsum(first, out=first)
    sources = np.empty(first[-1], np.uint32)
    run(graph, np.full(nodes, UNSET, np.uint32), first[1:], sources)
    return first[:-1], sources


@kernel
def _components(
    graph: Graph, order: Indices, first: Indices, lowest: Indices, path: Indices, waiting: Indices
) -> int:
    """Tarjan's algorithm, without recursion. `lowest` is 0 before a visit, and UNSET once placed."""
    visits, placed, count, height = 0, 0, 0, 0
    first[0] = 0
    for root in range(len(graph.begin)):
        if lowest[root]:
            continue
        visits += 1
        lowest[root] = visits
        node, edge, number, floor, depth = root, graph.begin[root], visits, height, 0
        while True:
            if edge < graph.end[node]:
                target = graph.targets[edge]
                if graph.weights[edge] > 0 and lowest[target] == 0:
                    path[depth], path[depth + 1], path[depth + 2], path[depth + 3] = node, edge, number, floor
                    visits += 1
                    lowest[target] = visits
                    node, edge, number, floor, depth = target, graph.begin[target], visits, height, depth + 4
                    continue
                if graph.weights[edge] > 0:
                    lowest[node] = min(lowest[node], lowest[target])
                edge += 1
                continue
            waiting[height] = node
            height += 1
            if lowest[node] == number:
                for at in range(floor, height):
                    order[placed], lowest[waiting[at]] = waiting[at], UNSET
                    placed += 1
                height, count = floor, count + 1
                first[count] = placed
            if depth == 0:
                break
            depth -= 4
            node, edge, number, floor = path[depth], path[depth + 1], path[depth + 2], path[depth + 3]
    return count


@kernel
def _visit_edges(graph: Graph, last_source: Indices, cursor: Indices, sources: Indices) -> None:
    """Advance each target's cursor once for each distinct source, and record it if there is room."""
    for node in range(len(graph.begin)):
        for edge in range(graph.begin[node], graph.end[node]):
            target = graph.targets[edge]
            if graph.weights[edge] > 0 and target != node and last_source[target] != node:
                last_source[target] = node
                if len(sources):
                    sources[cursor[target]] = node
                cursor[target] += 1
