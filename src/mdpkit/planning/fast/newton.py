"""An inexact Newton step: solve the greedy policy's equations, only as exactly as is worthwhile.

Policy iteration is Newton's method (Puterman, section 6.4.3), and need not solve exactly (Dembo, Eisenstat
and Steihaug, 1982). At discount 1 the equations may have no solution, so a step discounts by λ = 1 - 1 / h,
with a mean horizon h that grows as needed (λ-policy iteration; Bertsekas and Ioffe, 1996).
"""

from __future__ import annotations

import math

import numpy as np

from mdpkit.model.arrays import Floats, Indices
from mdpkit.model.graph import Graph, policy_graph
from mdpkit.planning.bounds import Residual
from mdpkit.planning.fast.elimination import Plan
from mdpkit.planning.fast.gauss_seidel import GaussSeidel
from mdpkit.planning.fast.linear import PolicyEquations
from mdpkit.planning.operator import Backup, SparseOperator

LONGEST_HORIZON = 1e14


class NewtonStep:
    def __init__(self, T: SparseOperator, in_place: GaussSeidel, first_policy: Indices | None) -> None:
        self.T, self.in_place, self.first_policy, self.equations = (
            T,
            in_place,
            first_policy,
            PolicyEquations(),
        )
        self.horizon = max(1e3, T.states if T.can_end else 0)
        self.shortfall = 0.0  # the residual that the last step left by looking only so far ahead
        self.roughest, self.target = 0.1, math.inf
        self.planned: tuple[Indices, Graph, Plan] | None = None  # for `by_krylov`, which comes next

    def by_elimination(self, backup: Backup, goal: float) -> Floats | None:
        """An evaluator, which declines if elimination cannot afford the equations."""
        choices = backup.choices if self.first_policy is None else self.first_policy
        graph = policy_graph(self.T.transitions, choices)
        self.planned = choices, graph, self.equations.plan(graph)
        return self.by_krylov(backup, goal) if self.planned[2].is_exact else None

    def by_krylov(self, backup: Backup, goal: float) -> Floats:
        """An evaluator, which iterates on whatever elimination cannot afford."""
        assert self.planned is not None
        (choices, graph, plan), self.planned, self.first_policy = self.planned, None, None
        followed = backup if choices is backup.choices else self.T.apply_choices(choices, backup.inputs)
        step = self._solved(
            graph, plan, followed.values - backup.inputs, self._reduction(backup.residual, goal)
        )
        return self.in_place.after_linear_solve(
            backup.inputs + step,
            backup.residual.switches,
            self.equations.was_exact,
            lambda: float(step.max()) / self.horizon,
        )

    def correction(self, choices: Indices, residual: Floats, reduction: float) -> Floats:
        graph, self.first_policy = policy_graph(self.T.transitions, choices), None
        return self._solved(graph, self.equations.plan(graph), residual, reduction)

    def take_care(self) -> None:
        self.roughest /= 100
        self.in_place.take_care()

    def _reduction(self, residual: Residual, goal: float) -> float:
        """How much the next step should shrink the residual: the more, the fewer states have switched."""
        sure = self.T.can_end and self.equations.was_exact
        if self.shortfall > (goal if sure else residual.norm / 3):
            self.horizon = min(LONGEST_HORIZON, 100 * self.horizon)
        share = min(self.roughest, max(residual.switches / self.T.states, self.roughest / 100))
        # Errors feed on themselves unless each step leaves a smaller residual than the last.
        self.target = max(goal / 4, min(self.target / 2, residual.norm * share))
        return min(0.5, self.target / (residual.norm or 1.0))

    def _solved(self, graph: Graph, plan: Plan, residual: Floats, reduction: float) -> Floats:
        if self.T.discount < 1:
            return self.equations.solve(graph, self.T.discount, residual, reduction, plan)
        if self.T.can_end and not plan.is_exact:
            # Aim low. Where a policy can dawdle for aeons, values that are too high would never come down.
            residual = residual - reduction * np.abs(residual).max()
        step = self.equations.solve(graph, 1 - 1 / self.horizon, residual, reduction, plan)
        self.shortfall = float(np.abs(step).max() if self.T.can_end else np.ptp(step)) / self.horizon
        return step
