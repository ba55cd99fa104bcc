"""Which states can reach which."""

import numpy as np

from mdpkit.jit import kernel
from mdpkit.model.mdp import MDP
from mdpkit.model.types import Flags, Indices
from mdpkit.model.validation import row_sums
from mdpkit.planning.graph import Graph, reversed_graph


def ending_pairs(model: MDP) -> Flags:
    """The pairs after which there may be no next step: terminal states' own, and those with an ending."""
    ending: Flags = model.pair_actions < 0
    if model.ends is not None:
        ending |= row_sums(model.probabilities * model.ends, model.first_transition) > 0
    return ending


def reaching(graph: Graph, targets: Flags) -> Flags:
    """The nodes that have a path to a target, or are one."""
    found = np.zeros(len(targets), bool)
    found[search_backwards(graph, targets)] = True
    return found


def search_backwards(graph: Graph, targets: Flags) -> Indices:
    """The targets, and then the nodes that have a path to one, nearest first."""
    queue, count = np.empty(len(targets), np.uint32), int(np.count_nonzero(targets))
    queue[:count] = np.flatnonzero(targets)
    return queue[: _search(*reversed_graph(graph), targets.copy(), queue, count)]


@kernel
def _search(first: Indices, sources: Indices, found: Flags, queue: Indices, count: int) -> int:
    done = 0
    while done < count:
        for source in sources[first[queue[done]] : first[queue[done] + 1]]:
            if not found[source]:
                found[source], queue[count] = True, source
                count += 1
        done += 1
    return count
