"""Policy iteration's step: solve the policy's equations, only as exactly as is worthwhile.

At discount 1 the equations may have no solution. A step then looks ahead only for a random time with
mean `foresight` (Bertsekas and Ioffe's lambda-policy iteration), which grows as needed.
"""

import math

import numpy as np

from mdpkit.model.types import Floats, Indices
from mdpkit.planning.backup import Bellman
from mdpkit.planning.graph import policy_graph
from mdpkit.planning.linear import PolicyEquations

MOST_FORESIGHT = 1e14


class Stepper:
    def __init__(self, bellman: Bellman) -> None:
        self.bellman, self.equations = bellman, PolicyEquations(bellman.discount)
        self.foresight = max(1e3, bellman.states if bellman.can_end else 0)
        self.shortfall = 0.0  # the residual that the last step left by looking only so far ahead
        self.roughest, self.target = 0.1, math.inf
        self.steps = 0

    def reduction(self, largest: float, switching: float, goal: float) -> float:
        """How much the next step should shrink the `largest` residual, if this share of states switched."""
        sure = self.bellman.can_end and self.equations.was_exact
        if self.shortfall > (goal if sure else largest / 3):
            self.foresight = min(MOST_FORESIGHT, 100 * self.foresight)
        share = min(self.roughest, max(switching, self.roughest / 100))
        # Errors feed on themselves unless each step leaves a smaller residual than the last.
        self.target = max(goal / 4, min(self.target / 2, largest * share))
        return min(0.5, self.target / (largest or 1.0))

    def step(self, choices: Indices, residual: Floats, reduction: float, may_iterate: bool) -> Floats | None:
        """What cancels the policy's residual, or None if that takes iterating and it may not."""
        bellman, graph = self.bellman, policy_graph(self.bellman.rows, choices)
        plan = self.equations.plan(graph)
        if not (may_iterate or plan.is_exact):
            return None
        self.steps += 1
        if bellman.discount < 1:
            return self.equations.solve(graph, residual, reduction, plan)
        if bellman.can_end and not plan.is_exact:
            # Aim low. Where a policy can dawdle for aeons, values that are too high would never come down.
            residual = residual - reduction * np.abs(residual).max()
        self.equations.discount = 1 - 1 / self.foresight
        step = self.equations.solve(graph, residual, reduction, plan)
        self.shortfall = float(np.abs(step).max() if bellman.can_end else np.ptp(step)) / self.foresight
        return step
