"""The work between two backups: getting as near to V* as the cheapest adequate method allows.

It begins as modified policy iteration. If the policy's sweeps are seen to converge slowly, it turns
to policy iteration with inexact linear solves, helped by backups in place. Nothing here is trusted:
the caller's next backup proves what was reached.

At discount 1 a policy's equations may have no solution. Each solve then looks ahead only for a
random time with mean `foresight` (Bertsekas and Ioffe's lambda-policy iteration), which grows as needed.
"""

import math

import numpy as np

from mdpkit.jit import is_interpreted
from mdpkit.model.types import Floats, Indices
from mdpkit.planning import ordered
from mdpkit.planning.backup import Bellman, Change
from mdpkit.planning.graph import components, model_graph, policy_graph
from mdpkit.planning.linear import PolicyEquations
from mdpkit.planning.sweeping import swept

TINY_MODEL = 30  # states; elimination is then as cheap as a few sweeps
# What all the rounds of a solve cost, in sweeps of a policy.
ELIMINATION_COST = 100
MULTIGRID_COST = 1500
FEW = 0.002  # of the states
SPREADING_SWEEPS = 5
MOST_FORESIGHT = 1e14


class Improver:
    def __init__(self, bellman: Bellman) -> None:
        self.bellman = bellman
        self.first_policy: Indices | None = None  # for the first linear solve, instead of the greedy one
        self.equations = PolicyEquations(bellman.discount)
        self.backup_cost = bellman.work / bellman.policy_work
        self.sweeps_needed = 0.0 if bellman.states > TINY_MODEL else math.inf
        self.sweeps_allowed = ELIMINATION_COST + 5 * self.backup_cost
        self.settles = bellman.discount < 1 or bellman.can_end
        self.spreads = len(bellman.rows.weights) < 8 * bellman.policy_work and bellman.states > TINY_MODEL
        self.may_ripple = self.spreads and self.settles and not is_interpreted(len(bellman.rows.weights))
        self.foresight, self.shortfall = max(1e3, bellman.states if self.settles else 0), 0.0
        self.roughest, self.target = 0.1, math.inf
        self.solves, self.may_sweep = 0, False
        self.orders: tuple[Indices, Indices] | None = None

    def improved(
        self, values: Floats, backed_up: Floats, choices: Indices, change: Change, goal: float
    ) -> Floats:
        """Better values, given the backup of `values`. A residual within `goal` needs no more work."""
        if self.sweeps_needed <= self.sweeps_allowed:
            arguments = change, goal, self.sweeps_allowed
            values, self.sweeps_needed = swept(self.bellman, backed_up, choices, *arguments)
            # Slow sweeps can still beat multigrid, if elimination turns out to be too dear.
            self.may_sweep = self.sweeps_allowed < MULTIGRID_COST and self.sweeps_needed < 2 * MULTIGRID_COST
            return values

        widely = change.switches > FEW * self.bellman.states
        if self.may_ripple and self.solves and widely:
            self.may_ripple = False
            rippled = ordered.wavefront(self.bellman.rows, self.bellman.discount, backed_up, goal)
            return self._spread(backed_up.copy(), 0.0, 1) if rippled is None else rippled

        reduction = min(self.roughest, change.switches / self.bellman.states)
        largest = max(change.high, -change.low)
        if self.shortfall > (goal if self.settles and self.equations.was_exact else largest / 3):
            self.foresight = min(MOST_FORESIGHT, 100 * self.foresight)
        # Errors feed on themselves unless each solve leaves a smaller residual than the last.
        self.target = max(goal / 4, min(self.target / 2, largest * max(reduction, self.roughest / 100)))
        policy, residual = choices if self.first_policy is None else self.first_policy, backed_up.copy()
        if self.first_policy is not None:
            self.bellman.follow(values, residual, self.first_policy)
        residual -= values
        reduction = min(0.5, self.target / (largest or 1.0))
        step = self._step(policy, residual, reduction, not self.may_sweep)
        if step is None:
            self.sweeps_needed, self.sweeps_allowed, self.may_sweep = 0.0, MULTIGRID_COST, False
            return self.improved(values, backed_up, choices, change, goal)
        values, self.first_policy = values + step, None
        exact = self.equations.was_exact
        # A few switches in an exact solve may be a boundary that would move by one state a round.
        if self.spreads and (not self.may_ripple if widely else exact and change.switches):
            gain = 0.0 if self.settles else float(step.max()) / self.foresight
            values = self._spread(values, gain, 1 if exact else SPREADING_SWEEPS)
        return values

    def solved(self, choices: Indices, residual: Floats, reduction: float) -> Floats:
        """The step that cancels a policy's residual."""
        step = self._step(choices, residual, reduction, True)
        assert step is not None
        return step

    def take_care(self) -> None:
        """Evaluate more exactly from now on, since rough steps can go round in circles."""
        self.sweeps_needed, self.roughest = math.inf, self.roughest / 100
        self.may_sweep, self.spreads = False, self.spreads and self.settles

    def _step(self, choices: Indices, residual: Floats, reduction: float, may_iterate: bool) -> Floats | None:
        bellman, graph = self.bellman, policy_graph(self.bellman.rows, choices)
        plan = self.equations.plan(graph)
        if not (may_iterate or plan.is_exact):
            return None
        self.solves += 1
        if bellman.discount < 1:
            return self.equations.solve(graph, residual, reduction, plan)
        if bellman.can_end and not plan.is_exact:
            # Aim low. Where a policy can dawdle for aeons, values that are too high would never come down.
            residual = residual - reduction * np.abs(residual).max()
        self.equations.discount = 1 - 1 / self.foresight
        step = self.equations.solve(graph, residual, reduction, plan)
        # The residual that comes of looking only so far ahead.
        self.shortfall = float(np.abs(step).max() if bellman.can_end else np.ptp(step)) / self.foresight
        return step

    def _spread(self, values: Floats, gain: float, sweeps: int) -> Floats:
        """Back up in place, so that news of a better action travels farther than one state a round.

        Under the average criterion each step is charged the best `gain` found, and only good news counts.
        """
        rows, discount = self.bellman.rows, self.bellman.discount
        if self.orders is None:
            order = components(model_graph(rows)).order
            self.orders = order, order[::-1].copy()
        spread = values if self.settles else values.copy()
        for turn in range(sweeps):
            ordered.sweep(rows, discount, gain, self.orders[turn % 2], spread)
        return spread if self.settles else np.maximum(spread, values)
