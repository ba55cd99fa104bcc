"""Searches of the graph whose edges are the transitions that can happen."""

from typing import Any, NamedTuple

import numpy as np

from mdpkit.jit import kernel
from mdpkit.model.arrays import Flags, Floats, Indices, Integers, read_only, spans
from mdpkit.model.transitions import Transitions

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

    @staticmethod
    def of_matrix(matrix: Any) -> "Graph":
        """The entries of a SciPy CSR matrix."""
        first = matrix.indptr.astype(np.uint32)
        return Graph.of(first[:-1], first[1:], matrix.indices.astype(np.uint32), matrix.data)


class Components(NamedTuple):
    """Component `c` is `order[first[c] : first[c + 1]]`. No edge leads to a later component."""

    order: Indices
    first: Indices

    def numbers(self) -> Indices:
        """Each node's component."""
        numbers = np.empty_like(self.order)
        numbers[self.order] = np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))
        return numbers


def model_graph(rows: Transitions) -> Graph:
    """The moves of all actions."""
    first = rows.first_transition.take(rows.first_pair)
    return Graph.of(first[:-1], first[1:], rows.next_states, rows.weights)


def policy_graph(rows: Transitions, choices: Indices) -> Graph:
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


def reversed_graph(graph: Graph, owners: Indices | None = None) -> Graph:
    """Edges from each target to its distinct sources, other than itself. They all have weight.

    If the graph's nodes are pairs, `owners` has their states.
    """
    owners = read_only(np.arange(len(graph.begin), dtype=np.uint32) if owners is None else owners)
    nodes = int(owners[-1]) + 1
    first, run = np.zeros(nodes + 2, np.uint32), _visit_edges.sized(len(graph.targets))
    run(graph, owners, np.full(nodes, UNSET, np.uint32), first[2:], first[:0])
    np.cumsum(first, out=first)
    sources = np.empty(first[-1], np.uint32)
    run(graph, owners, np.full(nodes, UNSET, np.uint32), first[1:], sources)
    return Graph.of(first[:-2], first[1:-1], sources, np.zeros(0))


def breadth_first(graph: Graph, sources: Indices | Integers) -> tuple[Components, Flags]:
    """The layers of nodes at each distance from these distinct `sources`, and which nodes are in any."""
    order, first = np.empty((2, len(graph.begin) + 2), np.uint32)
    order[: len(sources)], seen = sources, np.zeros(len(graph.begin), np.bool_)
    seen[sources] = True
    count = _layers.sized(len(graph.targets))(graph, len(sources), order, first, seen)
    return Components(order[: first[count]], first[: count + 1]), seen


def reachable(graph: Graph, sources: Floats | Flags) -> Flags:
    """The nodes to which some path leads from the nonzero `sources`, and those themselves."""
    return breadth_first(graph, np.flatnonzero(sources))[1]


@kernel
def _components(
    graph: Graph, order: Indices, first: Indices, lowest: Indices, path: Indices, waiting: Indices
) -> int:
    """Tarjan's algorithm (1972), without recursion. `lowest` is 0 before a visit, and UNSET once placed."""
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
def _visit_edges(
    graph: Graph, owners: Indices, last_source: Indices, cursor: Indices, sources: Indices
) -> None:
    """Advance each target's cursor once for each distinct source, and record it if there is room."""
    for node in range(len(graph.begin)):
        for edge in range(graph.begin[node], graph.end[node]):
            target = graph.targets[edge]
            if graph.weights[edge] > 0 and target != owners[node] and last_source[target] != node:
                last_source[target] = node
                if len(sources):
                    sources[cursor[target]] = node
                cursor[target] += 1


@kernel
def _layers(graph: Graph, found: int, order: Indices, first: Indices, seen: Flags) -> int:
    count, first[0] = 0, 0
    while first[count] < found:
        first[count + 1] = found
        for node in order[first[count] : found]:
            for edge in range(graph.begin[node], graph.end[node]):
                target = graph.targets[edge]
                if not seen[target] and (len(graph.weights) == 0 or graph.weights[edge] > 0):
                    order[found], seen[target] = target, True
                    found += 1
        count += 1
    return count
