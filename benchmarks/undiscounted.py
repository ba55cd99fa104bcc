"""Benchmark models for total reward at discount 1, and for average reward."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import untuned
import workloads
from scipy.sparse.csgraph import connected_components
from workloads import Arrays, _rectangular


def absorbing(m: Arrays, states: np.ndarray | list[int]) -> Arrays:
    """The same model at discount 1, where these states stay put and pay nothing."""
    stuck = np.isin(m.s, states)
    stay = sp.csr_array((np.ones(stuck.sum()), (np.flatnonzero(stuck), m.s[stuck])), shape=m.P.shape)
    P = sp.csr_array(sp.diags_array(1.0 * ~stuck) @ m.P + stay)
    P.eliminate_zeros()
    P.sort_indices()
    return Arrays(P, m.R * ~stuck, m.s, m.a, 1.0)


def maze(side: int) -> Arrays:
    """The way to the goal. Walled-off pockets, which would cost without limit, absorb."""
    m = workloads.maze(side)
    moves = m.P.tocoo()
    graph = sp.csr_array((moves.data, (m.s[moves.row], moves.col)))
    part = connected_components(graph, directed=False)[1]
    return absorbing(m, np.flatnonzero(part != part[m.s[m.R.argmax()]]))


def random_paths(S: int) -> Arrays:
    """A random graph with random costs, where one state in 5,000 is a goal."""
    m = workloads.garnet(S, A=4, branching=4)
    return absorbing(m._replace(R=-np.abs(m.R) - 0.1), np.arange(0, S, 5000))


def stages(width: int, depth: int, seed: int = 0) -> Arrays:
    """No loops at all: each state leads to three random states of the next stage."""
    rng, S = np.random.default_rng(seed), width * depth
    ahead = np.minimum(np.arange(S) // width + 1, depth - 1) * width
    cols = ahead[:, None, None] + rng.integers(width, size=(S, 4, 3))
    m = _rectangular(cols, rng.dirichlet(np.ones(3), (S, 4)), rng.random((S, 4)), 1.0)
    return absorbing(m, np.arange(S - width, S))


TOTAL: dict[str, Callable[[], Arrays]] = {
    "total-maze": lambda: maze(400),
    "total-lake": lambda: untuned.lake(320, holes=0.1, gamma=1.0),
    "total-tandem": lambda: absorbing(workloads.tandem(320, load=0.6), [0]),
    "total-random": lambda: random_paths(200_000),
    "total-stages": lambda: stages(1_000, 300),
    "total-room-3d": lambda: absorbing(
        (m := untuned.room((47, 47, 47), goals=0))._replace(R=m.R - 0.1), [0, 50_000, 90_000]
    ),
}

AVERAGE: dict[str, Callable[[], Arrays]] = {
    "average-garnet": lambda: workloads.garnet(100_000),
    "average-inventory": lambda: workloads.inventory(2_000),
    "average-tandem": lambda: workloads.tandem(150, load=0.7),
    "average-forest": lambda: workloads.forest(300_000),
    "average-savings": lambda: workloads.savings(300),
    "average-replacement": lambda: untuned.replacement(20_000),
    "average-room": lambda: untuned.room((200, 200)),
}
