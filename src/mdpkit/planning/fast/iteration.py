"""The default solver: policy iteration that evaluates each policy only as well as is worthwhile.

This is ours. Each round offers the greedy policy to a short list of evaluators, from the cheapest to the
most thorough, and the first that does not decline gives the next values. They decide by the model and by
the work that they have done on it, never by the clock or by whether kernels are compiled.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from mdpkit.model.arrays import Floats, Indices
from mdpkit.model.graph import UNSET
from mdpkit.planning.fast.gauss_seidel import GaussSeidel
from mdpkit.planning.fast.krylov import MatrixFreeKrylov
from mdpkit.planning.fast.newton import NewtonStep
from mdpkit.planning.fast.sweeps import Sweeps
from mdpkit.planning.operator import Backup, BellmanOperator, SparseOperator

TINY_MODEL = 30  # states; elimination is then as cheap as a few sweeps
# What all the rounds of a solve cost, in sweeps of a policy.
ELIMINATION_COST = 100
MULTIGRID_COST = 5000
PATIENCE = 12  # rounds without progress, which make a stall

# From the backup of some values, and the residual that would do, to better values; or None to decline.
Evaluator = Callable[[Backup, float], Floats | None]


class InexactPolicyIteration:
    """`first_policy` is evaluated by the first linear solve, since a greedy one might never end."""

    def __init__(self, T: BellmanOperator, first_policy: Indices | None = None, stalls: int = 3) -> None:
        self.T, self.most_stalls = T, stalls
        self.linear: NewtonStep | MatrixFreeKrylov
        if isinstance(T, SparseOperator):
            in_place = GaussSeidel(T, is_tiny=T.states <= TINY_MODEL)
            self.linear = newton = NewtonStep(T, in_place, first_policy)
            quick = Sweeps(T, ELIMINATION_COST + 5 * T.backup_cost)
            patient = Sweeps(T, MULTIGRID_COST, after=quick)
            self.sweeps: list[Evaluator] = [quick, patient] if T.states > TINY_MODEL else []
            self.evaluators: list[Evaluator] = [
                *self.sweeps[:1],
                in_place.wavefront,
                newton.by_elimination,
                *self.sweeps[1:],
                newton.by_krylov,
            ]
        else:
            self.linear = MatrixFreeKrylov(T)
            self.sweeps, self.evaluators = [], [self.linear]
        self.restart()

    def restart(self) -> None:
        """Begin on other rewards, keeping what has been learnt about the transitions."""
        self.choices, self.stall_detector = np.full(len(self.T.owns), UNSET, np.uint32), StallDetector(self.T)

    def back_up(self, values: Floats) -> Backup:
        backup = self.T.apply_into(values, self.T.empty(), self.choices.copy())
        self.choices = backup.choices
        return backup

    def improved(
        self, backup: Backup, error: float, goal: float, merit: Floats | None = None
    ) -> Floats | None:
        """Better values than the backup's, or None once progress has ceased.

        A residual within `goal` will do.

        Progress is a fall in the `error`, or a rise in the `merit`, which is by default the values.
        """
        if self.stall_detector.stalled(
            error, backup.values if merit is None else merit, backup.residual.switches
        ):
            if self.stall_detector.stalls > self.most_stalls:
                return None
            # Rough evaluations can go round in circles.
            self.evaluators = [each for each in self.evaluators if each not in self.sweeps]
            self.linear.take_care()
        for evaluator in self.evaluators:
            if (values := evaluator(backup, goal)) is not None:
                if evaluator in self.sweeps:  # sweeps that have been taken up go on until they prove slow
                    self.evaluators.sort(key=lambda each: each is not evaluator)
                return values
        raise AssertionError("the last evaluator never declines")

    def correction(self, choices: Indices, residual: Floats, reduction: float) -> Floats:
        """The x with x = residual + discount * P_π x, to within `reduction` times the residual."""
        return self.linear.correction(choices, residual, reduction)


class StallDetector:
    """Counts the spells of rounds that neither lowered the error nor raised the values.

    Policy iteration can raise the values for many rounds before its error bound shows it.
    """

    def __init__(self, T: BellmanOperator) -> None:
        self.total = T.total
        self.least_error, self.greatest_total = math.inf, -math.inf
        self.idle = self.stalls = 0

    def stalled(self, error: float, values: Floats, switches: int) -> bool:
        """Record a round, and return whether it completes another such spell."""
        self.idle += 1
        if error < 0.9 * self.least_error:
            self.least_error, self.idle = error, 0
        elif switches:
            total = self.total(values)
            if total - self.greatest_total > 1e-12 * abs(total):
                self.idle = 0
            self.greatest_total = total if self.idle == 0 else self.greatest_total
        if self.idle < PATIENCE:
            return False
        self.idle, self.stalls, self.greatest_total = 0, self.stalls + 1, -math.inf
        return True
