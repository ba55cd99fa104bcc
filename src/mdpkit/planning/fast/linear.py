"""One policy's equations, x = b + discount * P x.

The states are split into strongly connected components and solved last to first. A component that
is small or narrow is eliminated exactly. The rest go to a Krylov method with multigrid.
"""

import math
from collections.abc import Callable

import numpy as np

from mdpkit.jit import LARGE_JOB, is_interpreted, kernel
from mdpkit.model.arrays import Floats, Indices
from mdpkit.model.graph import UNSET, Graph, components, entries
from mdpkit.planning.driver import report
from mdpkit.planning.fast import elimination
from mdpkit.planning.fast.multigrid import Level, merged

STEPS = 6  # between restarts of the Krylov method
RESTARTS = 8
MAX_REFINEMENTS = 50
FEW_STATES, MANY_STATES = 50, 5_000
BY_BLOCKS, BY_SUPERLU = (elimination.no_plan(0)._replace(after_hard=0) for _ in range(2))


class PolicyEquations:
    """Solves the equations of one policy after another, remembering what the last one needed."""

    def __init__(self) -> None:
        self.was_exact = True
        self.needs_multigrid = self.mostly_hard = self.stagnated = False

    def plan(self, graph: Graph) -> elimination.Plan:
        nodes = len(graph.begin)
        if self.stagnated:
            return BY_SUPERLU
        if self.mostly_hard:  # looking for the few easy states is not worth its cost
            return elimination.no_plan(nodes)
        # A small, narrow system is always eliminated, whether by LAPACK or by our kernel.
        small = nodes <= MAX_DENSE_STATES and len(graph.targets) <= LARGE_JOB
        prefers_lapack = small and nodes > FEW_STATES and is_interpreted(len(graph.targets))
        if prefers_lapack and _is_narrow(graph):
            return BY_BLOCKS
        plan = elimination.plan(graph, components(graph))
        if plan.is_exact:
            return BY_BLOCKS if prefers_lapack and not plan.is_quick else plan
        return BY_BLOCKS if small and (nodes <= FEW_STATES or _is_narrow(graph)) else plan

    def solve(
        self, graph: Graph, discount: float, b: Floats, reduction: float, plan: elimination.Plan | None = None
    ) -> Floats:
        """An x whose residual should be at most `reduction` times b. The caller's next backup checks it."""
        plan = plan or self.plan(graph)
        self.was_exact = plan.is_exact
        report("SuperLU" if plan is BY_SUPERLU else "elimination" if plan.is_exact else "Krylov")
        if plan is BY_BLOCKS:
            return by_blocks(graph, discount, b)
        if plan is BY_SUPERLU:
            return by_superlu(graph, discount, b)
        x = np.zeros(len(b))
        elimination.solve(graph, discount, plan, 0, plan.first_hard, b, x)
        if not self.was_exact:
            hard = plan.order[plan.first[plan.first_hard] : plan.first[plan.after_hard]]
            self.mostly_hard = len(hard) > 0.7 * len(b) > MANY_STATES
            if not self._iterate(graph, discount, hard, b, x, reduction) and _superlu_is_affordable(graph):
                self.stagnated = True
                return self.solve(graph, discount, b, reduction)
            elimination.solve(graph, discount, plan, plan.after_hard, len(plan.first) - 1, b, x)
        return x

    def refined(
        self,
        graph: Graph,
        discount: float,
        x: Floats,
        residual_of: Callable[[Floats], tuple[Floats, float]],
        rate: float = 0.9,
    ) -> tuple[Floats, float]:
        """Iterative refinement, until only rounding is left or the residual stops shrinking at this `rate`.

        `residual_of` gives the residual of an x, and its rounding error. Also returns the residual that is
        left, or 0 if rounding explains it.
        """
        before = math.inf
        for passes in range(MAX_REFINEMENTS):
            residual, noise = residual_of(x)
            size = float(np.abs(residual).max())
            if size == 0 or (passes and size <= noise) or not size < rate * before:
                break
            x = x + self.solve(graph, discount, residual, min(0.1, noise / size))
            before = size if passes else math.inf
        return x, 0.0 if self.was_exact and size <= noise else size

    def _iterate(
        self, graph: Graph, discount: float, hard: Indices, b: Floats, x: Floats, reduction: float
    ) -> bool:
        """Fill in x for the `hard` states, given x for those that they lead to. False if that stagnates."""
        heaviest, known = np.empty(len(b), np.uint32), np.empty(len(b))
        _prepare(graph, discount, b, x, heaviest, known)
        row_of = np.full(len(b), UNSET, np.uint32)
        row_of[hard] = 0
        flow = components(Graph.of(heaviest, np.minimum(heaviest + 1, graph.end), *graph[2:])).order
        states = flow[row_of.take(flow) == 0]
        row_of[states] = np.arange(len(states))
        level = Level(merged(graph, np.full(len(b), discount), np.ones(len(b)), states, row_of), STEPS)

        scale = float(np.abs(known).max()) or 1.0  # keeps squares from overflowing or vanishing
        residual, solved = known.take(states) / scale, np.zeros(len(states))
        goal, size = reduction * np.abs(b).max() / scale, 1.0
        for _ in range(RESTARTS):
            if self.needs_multigrid and level.coarser is None:
                report("multigrid")
                level.coarsen()
            before, size = size, level.improve(solved, residual, goal)
            if size <= goal:
                break
            self.needs_multigrid |= size > before / 30
        x[states] = scale * solved
        return size <= max(goal, 1e-11) or size < before / 2


@kernel
def _prepare(graph: Graph, discount: float, b: Floats, x: Floats, heaviest: Indices, known: Floats) -> None:
    """Each state's heaviest edge to another, and its equation's terms that are known so far."""
    for state in range(len(b)):
        total, most, heaviest[state] = b[state], 0.0, graph.begin[state]
        for edge in range(graph.begin[state], graph.end[state]):
            total += discount * graph.weights[edge] * x[graph.targets[edge]]
            if graph.weights[edge] > most and graph.targets[edge] != state:
                most, heaviest[state] = graph.weights[edge], edge
        known[state] = total


MAX_DENSE_STATES = 2_000
NARROW = 150


def _is_narrow(graph: Graph) -> bool:
    rows, columns, _ = entries(graph)
    return bool(np.abs(rows - columns).max(initial=0) <= NARROW)


def by_blocks(graph: Graph, discount: float, b: Floats) -> Floats:
    """Block elimination by LAPACK, so that a small model need not wait for the compiler.

    No entry is farther from the diagonal than a block is wide, so each block meets only its neighbours.
    """
    rows, columns, weights = entries(graph)
    matrix, x = np.zeros((len(b), len(b))), b.copy()
    np.fill_diagonal(matrix, 1.0 if discount < 1 else 1 + 1e-15)  # never singular
    np.subtract.at(matrix, (rows, columns), discount * weights)
    width = int(np.abs(rows - columns).max(initial=32))
    blocks = [(slice(at, at + width), slice(at + width, at + 2 * width)) for at in range(0, len(b), width)]
    for this, after in blocks:
        solved = np.linalg.solve(matrix[this, this], np.column_stack([x[this], matrix[this, after]]))
        x[this], matrix[this, after] = solved[:, 0], solved[:, 1:]
        x[after] -= matrix[after, this] @ x[this]
        matrix[after, after] -= matrix[after, this] @ matrix[this, after]
    for this, after in reversed(blocks):
        x[this] -= matrix[this, after] @ x[after]
    return x


def _superlu_is_affordable(graph: Graph) -> bool:
    """Factors stay sparse if the graph is about as flat as a grid, and fill up if it is like a random one."""
    return elimination.plan(graph, components(graph)).widest <= 2e7 + 4 * math.pow(len(graph.begin), 1.5)


def by_superlu(graph: Graph, discount: float, b: Floats) -> Floats:
    """For the nearly singular equations on which the iterative solver stagnates."""
    from scipy.sparse import csc_array, eye_array
    from scipy.sparse.linalg import splu

    rows, columns, weights = entries(graph)
    moves = csc_array((min(discount, 1 - 1e-15) * weights, (rows, columns)), shape=(len(b), len(b)))
    matrix = csc_array(eye_array(len(b)) - moves)
    factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    x: Floats = factors.solve(b)
    return x
