"""One policy's equations, x = b + discount * P x.

The states are split into strongly connected components and solved last to first. A component that
is small or narrow is eliminated exactly. The rest go to a Krylov method with multigrid.
"""

import numpy as np

from mdpkit.jit import LARGE_JOB, is_interpreted, kernel
from mdpkit.model.types import Floats, Indices
from mdpkit.planning.graph import UNSET, Graph, components
from mdpkit.planning.linear import banded, direct, elimination
from mdpkit.planning.linear.matrix import merged
from mdpkit.planning.linear.multigrid import Level

STEPS = 6  # between restarts of the Krylov method
RESTARTS = 8
FEW_STATES, MANY_STATES = 50, 5_000
BY_BLOCKS, BY_SUPERLU = (elimination.no_plan(0)._replace(after_hard=0) for _ in range(2))


class PolicyEquations:
    """Solves the equations of one policy after another, remembering what the last one needed."""

    def __init__(self, discount: float) -> None:
        self.discount = discount
        self.was_exact = True
        self.needs_multigrid = self.mostly_hard = self.stagnated = False

    def plan(self, graph: Graph) -> elimination.Plan:
        nodes = len(graph.begin)
        if self.stagnated:
            return BY_SUPERLU
        if self.mostly_hard:  # looking for the few easy states is not worth its cost
            return elimination.no_plan(nodes)
        # A small, narrow system is always eliminated, whether by LAPACK or by our kernel.
        small = nodes <= banded.MOST_STATES and len(graph.targets) <= LARGE_JOB
        prefers_lapack = small and nodes > FEW_STATES and is_interpreted(len(graph.targets))
        if prefers_lapack and banded.is_narrow(graph):
            return BY_BLOCKS
        plan = elimination.plan(graph, components(graph))
        if plan.is_exact:
            return BY_BLOCKS if prefers_lapack and not plan.is_quick else plan
        return BY_BLOCKS if small and (nodes <= FEW_STATES or banded.is_narrow(graph)) else plan

    def solve(
        self, graph: Graph, b: Floats, reduction: float, plan: elimination.Plan | None = None
    ) -> Floats:
        """An x whose residual should be at most `reduction` times b. The caller's next backup checks it."""
        plan = plan or self.plan(graph)
        self.was_exact = plan.is_exact
        if plan is BY_BLOCKS:
            return banded.solve(graph, self.discount, b)
        if plan is BY_SUPERLU:
            return direct.solve(graph, self.discount, b)
        x = np.zeros(len(b))
        elimination.solve(graph, self.discount, plan, 0, plan.first_hard, b, x)
        if not self.was_exact:
            hard = plan.order[plan.first[plan.first_hard] : plan.first[plan.after_hard]]
            self.mostly_hard = len(hard) > 0.7 * len(b) > MANY_STATES
            if not self._iterate(graph, hard, b, x, reduction) and direct.is_affordable(graph):
                self.stagnated = True
                return self.solve(graph, b, reduction)
            elimination.solve(graph, self.discount, plan, plan.after_hard, len(plan.first) - 1, b, x)
        return x

    def _iterate(self, graph: Graph, hard: Indices, b: Floats, x: Floats, reduction: float) -> bool:
        """Fill in x for the `hard` states, given x for those that they lead to. False if that stagnates."""
        heaviest, known = np.empty(len(b), np.uint32), np.empty(len(b))
        _prepare(graph, self.discount, b, x, heaviest, known)
        row_of = np.full(len(b), UNSET, np.uint32)
        row_of[hard] = 0
        flow = components(Graph.of(heaviest, np.minimum(heaviest + 1, graph.end), *graph[2:])).order
        states = flow[row_of.take(flow) == 0]
        row_of[states] = np.arange(len(states))
        level = Level(merged(graph, np.full(len(b), self.discount), np.ones(len(b)), states, row_of), STEPS)

        scale = float(np.abs(known).max()) or 1.0  # keeps squares from overflowing or vanishing
        residual, solved = known.take(states) / scale, np.zeros(len(states))
        goal, size = reduction * np.abs(b).max() / scale, 1.0
        for _ in range(RESTARTS):
            if self.needs_multigrid and level.coarser is None:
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
