"""The work between two backups when there is no matrix to factor.

It is modified policy iteration. Where a policy's sweeps converge slowly it tries BiCGStab, which needs
only the same sweeps and some sums, and goes on with that for as long as it does better. Every decision
rests on numbers that all ranks share, so they stay in step.
"""

import math

import numpy as np

from mdpkit.model.rows import span_of
from mdpkit.model.types import Floats, Indices
from mdpkit.planning.backup import Change
from mdpkit.scale.krylov import bicgstab
from mdpkit.scale.operators import Operator

USUAL_SWEEPS, MOST_SWEEPS = 50, 1000  # in a round, so that limits, progress and checkpoints get their turn
TRIAL = 10  # sweeps, after which their rate is judged
KRYLOV_COST = 1.5  # of one product, in sweeps


class SweepingImprover:
    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.most = min(MOST_SWEEPS, max(USUAL_SWEEPS, int(0.1 / (1 - operator.discount))))
        self.rest, self.next_rest = 0, 1  # rounds without BiCGStab, doubled each time that it disappoints

    def improved(
        self, values: Floats, backed_up: Floats, choices: Indices, change: Change, goal: float
    ) -> Floats:
        operator, out, values = self.operator, values, backed_up.copy()
        span, self.rest = self._span(change), self.rest - 1
        # While the policy is changing, its values are not worth knowing exactly.
        enough = max(goal / 2, span * min(0.1, change.switches / len(operator.states)))
        for sweeps in range(1, self.most + 1):
            change = operator.follow(values, out, choices)
            values, out, before, span = out, values, span, self._span(change)
            if span <= goal / 2 or (span <= enough and sweeps >= operator.sweeps_per_backup / 4):
                break
            if sweeps == TRIAL and self.rest < 0 and span > enough:
                rate = min(span / before, operator.discount)
                slow = span * rate**USUAL_SWEEPS > enough
                if slow and (leap := self._leap(out, values, choices, span, enough, rate)):
                    values, change = leap
                    break
        if not operator.can_end and change.low * change.high > 0:
            values += operator.discount / (1 - operator.discount) * (change.low + change.high) / 2
        return values

    def solved(self, choices: Indices, residual: Floats, reduction: float) -> Floats:
        """The step that cancels a policy's residual."""
        operator, step, out = self.operator, residual.copy(), np.empty_like(residual)
        operator.follow(np.zeros_like(step), out, choices)
        rewards = out.copy()
        needed = math.log(reduction) / math.log(operator.discount) if operator.discount else 0
        for _ in range(min(math.ceil(needed), 10 * self.most)):
            operator.follow(step, out, choices)
            np.add(out - rewards, residual, out=step)
        return step

    def take_care(self) -> None:
        self.most *= 10

    def _leap(
        self, values: Floats, swept: Floats, choices: Indices, span: float, enough: float, rate: float
    ) -> tuple[Floats, Change] | None:
        """Better values and their last sweep, unless BiCGStab did no good."""
        guess, products = bicgstab(self.operator, choices, values, swept, enough / span, 4 * self.most)
        out = np.empty_like(guess)
        change = self.operator.follow(guess, out, choices)
        if self._span(change) > span * rate ** (KRYLOV_COST * products):
            self.rest, self.next_rest = self.next_rest, 2 * self.next_rest
        else:
            self.next_rest = max(1, self.next_rest // 2)
        return (out, change) if self._span(change) < span else None

    def _span(self, change: Change) -> float:
        return span_of(change.low, change.high, self.operator.can_end)
