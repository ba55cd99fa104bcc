"""Keep, of a set of alpha vectors, those that are best at some belief (Lark's filter).

A candidate w is tested against the vectors u kept so far by a zero-sum game, in which one side picks a
state and the other a vector, for a payoff w(s) - u(s). The second side's strategy is a mixture of kept
vectors: if that is nowhere worse than w, w goes. If not, the first side's is a belief at which the kept
vectors fall short, and the best candidate there is kept.
"""

from collections.abc import Generator

import numpy as np

from mdpkit.jit import inline, kernel
from mdpkit.model.arrays import Floats, Integers
from mdpkit.pomdp.simplex import Program, maximise, room_for_program

WORK_PER_TURN = 20_000_000


def prune(vectors: Floats, slack: float) -> Generator[None, None, tuple[Integers, float]]:
    """Pauses now and then. Returns the rows to keep, and the most that is lost at any belief: <= `slack`."""
    varying = vectors.max(axis=0) > vectors.min(axis=0)
    if not varying.any():
        return np.zeros(1, np.int64), 0.0
    vectors = np.ascontiguousarray(vectors[:, varying])
    count, states = vectors.shape
    order = np.argsort(vectors.sum(axis=1), kind="stable")[::-1].copy()  # which also settles ties
    program, table = room_for_program(states, count), np.empty((states, count))
    kept, left, loss = 0, count, 0.0
    while kept < left:
        run = _filter.sized(count * min(count, 100) * states)
        kept, left, loss = run(vectors, order, kept, left, loss, slack, table, program)
        yield
    return np.sort(order[:kept]), loss


def needed(vectors: Floats, slack: float) -> Integers:
    """The rows that `prune` keeps, found without a pause."""
    pruning = prune(vectors, slack)
    try:
        while True:
            next(pruning)
    except StopIteration as finished:
        return finished.value[0]  # type: ignore[no-any-return]


@kernel
def _filter(
    vectors: Floats,
    order: Integers,
    kept: int,
    left: int,
    loss: float,
    slack: float,
    table: Floats,
    program: Program,
) -> tuple[int, int, float]:
    """`order` lists the kept rows, which are also the columns of `table`, then the untested to `left`."""
    states, work = len(table), 0
    while kept < left and work < WORK_PER_TURN:
        best, excess = 0, np.inf
        if kept:
            excess = _excess_over_one(vectors, order[left - 1], order, kept, slack)
            work += 3 * kept
        if kept and excess > slack:
            excess, pivots = _excess_over_mixture(vectors[order[left - 1]], table, kept, program)
            work += (2 + pivots) * states * (kept + states) // 2
        if excess <= slack:
            left, loss = left - 1, max(loss, excess)
            continue
        if kept:
            best = _best_at(program.prices, vectors, order, kept, left)
            work += states * (left - kept)
        row = order[best]
        for place in range(best, kept, -1):
            order[place] = order[place - 1]
        order[kept] = row
        for state in range(states):
            table[state, kept] = vectors[row, state]
        kept += 1
    return kept, left, loss


@inline
def _excess_over_one(vectors: Floats, row: int, order: Integers, kept: int, slack: float) -> float:
    """How far a row rises above a kept one that nearly covers it, or infinity if none does."""
    for place in range(kept):
        excess = 0.0
        for state in range(vectors.shape[1]):
            excess = max(excess, vectors[row, state] - vectors[order[place], state])
            if excess > slack:
                break
        if excess <= slack:
            return excess
    return np.inf


@inline
def _excess_over_mixture(vector: Floats, table: Floats, kept: int, program: Program) -> tuple[float, int]:
    """Solve the game, leaving the belief in `program.prices`, unscaled. Also returns the pivots."""
    states, scale = len(table), 0.0
    for state in range(states):
        for column in range(kept):
            scale = max(scale, abs(vector[state] - table[state, column]))
    for state in range(states):
        for column in range(kept):
            program.loads[state, column] = 2 + (vector[state] - table[state, column]) / scale
    for column in range(kept):
        program.gains[column] = 1.0
    pivots = maximise(program, states, kept, 1e-14, 50 + 10 * min(states, kept))
    excess = -np.inf
    for state in range(states):
        total, weight = 0.0, 0.0
        for part in range(states):
            if program.basis[part] >= 0:
                total += program.amounts[part] * (vector[state] - table[state, program.basis[part]])
                weight += program.amounts[part]
        excess = max(excess, total / weight if weight > 0 else np.inf)
    return excess, pivots


@inline
def _best_at(belief: Floats, vectors: Floats, order: Integers, low: int, high: int) -> int:
    best, top = low, -np.inf
    for place in range(low, high):
        value = 0.0
        for state in range(len(belief)):
            value += belief[state] * vectors[order[place], state]
        if place == low or value > top + 1e-13 * abs(top):
            best, top = place, value
    return best
