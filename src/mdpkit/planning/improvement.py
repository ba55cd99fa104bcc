"""The work between two backups: getting as near to V* as the cheapest adequate method allows.

It begins as modified policy iteration. If the policy's sweeps are seen to converge slowly, it turns
to policy iteration with inexact linear solves, helped by backups in place. Nothing here is trusted:
the caller's next backup proves what was reached.
"""

import math

import numpy as np

from mdpkit.jit import LARGE_JOB
from mdpkit.model.types import Floats, Indices
from mdpkit.planning import ordered
from mdpkit.planning.backup import Bellman, Change
from mdpkit.planning.graph import components, model_graph
from mdpkit.planning.stepping import Stepper
from mdpkit.planning.sweeping import Sweeper

TINY_MODEL = 30  # states; elimination is then as cheap as a few sweeps
# What all the rounds of a solve cost, in sweeps of a policy.
ELIMINATION_COST = 100
MULTIGRID_COST = 5000
FEW = 0.002  # of the states
BOUNDARY = 4  # so few switches are one boundary moving along a chain
SPREADING_SWEEPS = 5


class Improver:
    def __init__(self, bellman: Bellman) -> None:
        self.bellman, self.stepper = bellman, Stepper(bellman)
        self.sweeper = Sweeper(bellman, ELIMINATION_COST + 5 * bellman.work / bellman.policy_work)
        self.sweeper.needed = 0.0 if bellman.states > TINY_MODEL else math.inf
        self.first_policy: Indices | None = None  # for the first linear solve, instead of the greedy one
        self.settles = bellman.discount < 1 or bellman.can_end  # and not so under the average criterion
        self.spreads = len(bellman.rows.weights) < 8 * bellman.policy_work and bellman.states > TINY_MODEL
        # The wavefront has two chances: from a lower bound, and from the first policy's own values.
        self.may_ripple = self.spreads and self.settles and len(bellman.rows.weights) > LARGE_JOB
        self.may_rise = self.may_ripple and bellman.discount < 1
        self.orders: tuple[Indices, Indices] | None = None

    def improved(
        self, values: Floats, backed_up: Floats, choices: Indices, change: Change, goal: float
    ) -> Floats:
        """Better values, given the backup of `values`. A residual within `goal` needs no more work."""
        if self.sweeper.needed:
            better = self._rippled(backed_up, change, goal)
            if better is None:
                better = self._stepped(values, backed_up, choices, change, goal)
            if better is not None:
                return better
            self.sweeper.needed, self.sweeper.budget = 0.0, MULTIGRID_COST
        return self.sweeper.swept(backed_up, choices, change, goal)

    def solved(self, choices: Indices, residual: Floats, reduction: float) -> Floats:
        """The step that cancels a policy's residual."""
        step = self.stepper.step(choices, residual, reduction, may_iterate=True)
        assert step is not None
        return step

    def take_care(self) -> None:
        """Evaluate more exactly from now on, since rough steps can go round in circles."""
        self.sweeper.needed, self.spreads = math.inf, self.spreads and self.settles
        self.stepper.roughest /= 100

    def _rippled(self, values: Floats, change: Change, goal: float) -> Floats | None:
        rows, discount = self.bellman.rows, self.bellman.discount
        may_rise, self.may_rise = self.may_rise, False
        if may_rise and change.switches > BOUNDARY:
            risen = ordered.wavefront(rows, discount, values, goal, from_below=True)
            self.may_ripple = risen is None
            return risen
        if self.may_ripple and self.stepper.steps and change.switches > FEW * len(values):
            self.may_ripple = False
            rippled = ordered.wavefront(rows, discount, values, goal, from_below=False)
            return self._spread(values.copy(), 0.0, 1) if rippled is None else rippled
        return None

    def _stepped(
        self, values: Floats, backed_up: Floats, choices: Indices, change: Change, goal: float
    ) -> Floats | None:
        """None if elimination is too dear, and slow sweeps may still beat multigrid."""
        stepper, sweeper, switching = self.stepper, self.sweeper, change.switches / self.bellman.states
        if self.first_policy is not None:
            choices, backed_up = self.first_policy, np.empty_like(values)
            self.bellman.follow(values, backed_up, choices)
        reduction = stepper.reduction(max(change.high, -change.low), switching, goal)
        may_sweep = sweeper.budget < MULTIGRID_COST and sweeper.needed < 1.5 * MULTIGRID_COST
        step = stepper.step(choices, backed_up - values, reduction, not may_sweep)
        if step is None:
            return None
        values, exact, self.first_policy = values + step, stepper.equations.was_exact, None
        # A few switches in an exact solve may be a boundary that would move by one state a round.
        if self.spreads and (not self.may_ripple if switching > FEW else exact and change.switches):
            gain = 0.0 if self.settles else float(step.max()) / stepper.foresight
            values = self._spread(values, gain, 1 if exact else SPREADING_SWEEPS)
        return values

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
