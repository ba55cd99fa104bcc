"""Further benchmark models: other sizes and discounts, shuffled numbering, and other families."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import workloads
from workloads import Arrays, _rectangular


def shuffled(m: Arrays, seed: int = 0) -> Arrays:
    """The same model with its states numbered at random."""
    name = np.random.default_rng(seed).permutation(m.P.shape[1])
    order = np.argsort(name[m.s], kind="stable")
    P = m.P[order]
    P = sp.csr_array((P.data, name[P.indices].astype(np.int32), P.indptr), shape=P.shape)
    P.sort_indices()
    return Arrays(P, m.R[order], name[m.s][order], m.a[order], m.gamma)


def _moves(shape: tuple[int, ...]) -> np.ndarray:
    """Each cell's neighbours in a box whose edge bounces: first up each axis, then down each."""
    cell = np.indices(shape).reshape(len(shape), -1)
    steps = np.vstack([np.eye(len(shape), dtype=int), -np.eye(len(shape), dtype=int)])
    return np.stack([np.ravel_multi_index(cell + d[:, None], shape, mode="clip") for d in steps], axis=1)


def room(shape: tuple[int, ...], goals: int = 5, gamma: float = 0.99, seed: int = 0) -> Arrays:
    """A box of any dimension with rough ground, slips in all directions, and prizes that never run out."""
    rng = np.random.default_rng(seed)
    moves = _moves(shape)
    S, A = moves.shape
    probs = np.full((A, A), 0.25 / (A - 1))
    np.fill_diagonal(probs, 0.75)
    reward = -rng.random(S)
    reward[rng.choice(S, goals)] = rng.uniform(20, 60, goals)
    return _rectangular(np.repeat(moves[:, None], A, axis=1), probs, np.repeat(reward, A), gamma)


def lake(side: int, holes: float = 0.02, gamma: float = 0.999, seed: int = 0) -> Arrays:
    """A large FrozenLake: each move goes one of three ways, holes absorb, and only the goal pays."""
    moves = _moves((side, side))
    cols = moves[:, [[a, (a + 1) % 4, (a + 3) % 4] for a in range(4)]]
    stuck = np.random.default_rng(seed).random(side * side) < holes
    goal = side * side // 2 + side // 2
    stuck[goal] = True
    R = (cols == goal).mean(axis=2) * ~stuck[:, None]
    cols[stuck] = np.flatnonzero(stuck)[:, None, None]
    return _rectangular(cols, np.full(3, 1 / 3), R, gamma)


def replacement(S: int, gamma: float = 0.9995) -> Arrays:
    """Rust's bus engine: mileage grows by up to nine units a step until the engine is replaced."""
    wear = np.arange(10)
    cols = np.minimum(np.stack([np.arange(S), np.zeros(S, int)], axis=1)[:, :, None] + wear, S - 1)
    R = np.column_stack([-20 * np.arange(S) / S, np.full(S, -100.0)])
    return _rectangular(cols, np.exp(-wear / 4) / np.exp(-wear / 4).sum(), R, gamma)


def queue(S: int, speeds: int = 6, gamma: float = 0.9999) -> Arrays:
    """One long queue with a choice of service rates: a birth-and-death chain."""
    n, rate = np.arange(S), np.linspace(0.2, 0.55, speeds)
    cols = np.stack([np.maximum(n - 1, 0), n, np.minimum(n + 1, S - 1)], axis=1)
    probs = np.column_stack([rate, 0.6 - rate, np.full(speeds, 0.4)])
    R = -1e-3 * n[:, None] - 30 * rate**2
    return _rectangular(np.repeat(cols[:, None], speeds, axis=1), probs, R, gamma)


def clusters(count: int, size: int, A: int = 4, gamma: float = 0.999, seed: int = 0) -> Arrays:
    """Random clusters that mix quickly inside, and leak to any other state with probability 0.002."""
    rng = np.random.default_rng(seed)
    S = count * size
    cols = rng.integers(size, size=(S, A, 6)) + (np.arange(S) // size * size)[:, None, None]
    cols[:, :, 0] = rng.integers(S, size=(S, A))
    probs = np.concatenate([np.full((S, A, 1), 0.002), 0.998 * rng.dirichlet(np.ones(5), (S, A))], axis=2)
    R = rng.normal(size=(S, A)) + np.repeat(rng.normal(size=count), size)[:, None]
    return _rectangular(cols, probs, R, gamma)


SUITE: dict[str, Callable[[], Arrays]] = {
    "garnet-narrow": lambda: workloads.garnet(300_000, A=3, branching=2, gamma=0.999, seed=1),
    "garnet-certain": lambda: workloads.garnet(200_000, A=4, branching=1, gamma=0.99, seed=2),
    "garnet-medium": lambda: workloads.garnet(20_000, A=20, branching=25, gamma=0.9, seed=3),
    "maze-myopic": lambda: workloads.maze(600, walls=0.1, gamma=0.9, seed=4),
    "maze-shuffled": lambda: shuffled(workloads.maze(400, walls=0.3, gamma=0.995, seed=5)),
    "inventory-shuffled": lambda: shuffled(workloads.inventory(4_000, orders=90, mean=25, gamma=0.99)),
    "tandem-shuffled": lambda: shuffled(workloads.tandem(250, load=1.1, gamma=0.999)),
    "forest-shuffled": lambda: shuffled(workloads.forest(500_000, fire=0.02, gamma=0.995)),
    "savings-shuffled": lambda: shuffled(workloads.savings(400, incomes=11, gamma=0.96)),
    "room-2d": lambda: room((300, 300)),
    "room-3d": lambda: room((45, 45, 45), gamma=0.995),
    "lake": lambda: lake(300),
    "replacement": lambda: replacement(100_000),
    "queue": lambda: queue(200_000),
    "clusters": lambda: clusters(200, 500),
}

# Drawn up after the solver's constants were fixed.
FRESH: dict[str, Callable[[], Arrays]] = {
    "fresh-garnet": lambda: workloads.garnet(80_000, A=6, branching=5, gamma=0.995, seed=11),
    "fresh-maze": lambda: shuffled(workloads.maze(350, walls=0.25, gamma=0.98, seed=12), seed=12),
    "fresh-inventory": lambda: workloads.inventory(12_000, orders=40, mean=8, gamma=0.999),
    "fresh-tandem": lambda: workloads.tandem(300, load=0.8, gamma=0.998),
    "fresh-savings": lambda: workloads.savings(600, incomes=5, gamma=0.99),
    "fresh-ring": lambda: workloads.ring(120_000, gamma=0.999, seed=13),
    "fresh-room": lambda: room((20, 20, 16, 12), goals=3, gamma=0.98, seed=14),
    "fresh-replacement": lambda: shuffled(replacement(60_000, gamma=0.998), seed=15),
}
