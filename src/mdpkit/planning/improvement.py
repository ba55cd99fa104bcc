"""The work between two backups: getting as near to V* as the cheapest adequate method allows.

It begins as modified policy iteration. If the policy's sweeps are seen to converge slowly, it turns
to policy iteration with inexact linear solves, helped by backups in place. Nothing here is trusted:
the caller's next backup proves what was reached.

At discount 1 a policy's equations may have no solution. Each solve then looks ahead only for a
random time with mean `foresight` (Bertsekas and Ioffe's lambda-policy iteration), which grows as needed.
"""

import numpy as np

from mdpkit.model.types import Floats, Indices
from mdpkit.planning import ordered
from mdpkit.planning.backup import Bellman, Change
from mdpkit.planning.graph import components, model_graph, policy_graph
from mdpkit.planning.linear import PolicyEquations

TINY_MODEL = 30  # states; elimination is then as cheap as a few sweeps
SWEEPS_PER_SOLVE = 100  # about what linear solves would cost instead
MOST_FORESIGHT = 1e14


class Improver:
    def __init__(self, bellman: Bellman) -> None:
        self.bellman = bellman
        self.equations = PolicyEquations(bellman.discount)
        self.mixes_fast = bellman.states > TINY_MODEL
        self.sweeps_per_backup = bellman.work / bellman.policy_work
        # Backups in place need a fixed point, which the average criterion lacks.
        settles = bellman.discount < 1 or bellman.can_end
        self.spreads = settles and self.sweeps_per_backup < 8 and bellman.states > TINY_MODEL
        self.foresight = max(1e3, bellman.states)
        self.roughest = 0.1  # the least that a round reduces the residual by
        self.solves = 0
        self.order: Indices | None = None

    def improved(
        self, values: Floats, backed_up: Floats, choices: Indices, change: Change, goal: float
    ) -> Floats:
        """Better values, given the backup of `values`. A residual within `goal` needs no more work."""
        span = self._span(change) if self.mixes_fast else max(change.high, -change.low)
        # While the policy is changing, its values are not worth knowing exactly.
        reduction = min(self.roughest, change.switches / self.bellman.states)
        if self.mixes_fast:
            return self._swept(backed_up, choices, span, span * reduction, goal)
        reduction = max(min(self.roughest, max(reduction, 1e-3)), goal / 4 / span) if span else 1.0
        values = values + self.solved(choices, backed_up - values, reduction)
        if change.switches and self.spreads:
            self._spread(values, goal)
        return values

    def solved(self, choices: Indices, residual: Floats, reduction: float) -> Floats:
        """The step that cancels a policy's residual."""
        self.solves += 1
        if self.bellman.discount == 1:
            self.equations.discount = 1 - 1 / self.foresight
        step = self.equations.solve(policy_graph(self.bellman.rows, choices), residual, reduction)
        if self.bellman.discount == 1 and np.ptp(step) > 1e-4 * self.foresight * np.abs(residual).max():
            self.foresight = min(MOST_FORESIGHT, 10 * self.foresight)
        return step

    def take_care(self) -> None:
        """Evaluate more exactly from now on, since rough steps can go round in circles."""
        self.mixes_fast, self.roughest = False, self.roughest / 100

    def _span(self, change: Change) -> float:
        if self.bellman.can_end:
            return max(change.high, 0) - min(change.low, 0)
        return change.high - change.low

    def _swept(self, values: Floats, choices: Indices, span: float, enough: float, goal: float) -> Floats:
        """Sweep the policy until the span of its changes is `enough`, or is seen to shrink too slowly."""
        bellman, out, sweeps = self.bellman, np.empty_like(values), 0
        values, fewest = values.copy(), self.sweeps_per_backup / 4
        affordable = SWEEPS_PER_SOLVE + 5 * self.sweeps_per_backup
        while self.mixes_fast:
            change = bellman.follow(values, out, choices)
            values, out, sweeps = out, values, sweeps + 1
            before, span = span, self._span(change)
            if span <= goal / 2 or (span <= enough and sweeps >= fewest):
                if bellman.discount < 1 and not bellman.can_end and change.low * change.high > 0:
                    values += bellman.discount / (1 - bellman.discount) * (change.low + change.high) / 2
                break
            if sweeps >= 3 + fewest:
                self.mixes_fast = span < before and span * (span / before) ** affordable <= goal
        return values

    def _spread(self, values: Floats, goal: float) -> None:
        """Back up in place, so that news of a better action travels farther than one state a round."""
        rows, discount = self.bellman.rows, self.bellman.discount
        if self.solves == 1:
            ordered.wavefront(rows, discount, model_graph(rows), values, goal)
            return
        if self.order is None:
            self.order = components(model_graph(rows)).order
        ordered.sweep(rows, discount, self.order, values)
