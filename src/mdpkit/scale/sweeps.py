"""The work between two backups when there is no matrix to factor: modified policy iteration."""

import math

import numpy as np

from mdpkit.model.types import Floats, Indices
from mdpkit.planning.backup import Change
from mdpkit.scale.operators import Operator

USUAL_SWEEPS, MOST_SWEEPS = 50, 1000  # in a round, so that limits, progress and checkpoints get their turn


class Sweeper:
    """Every decision rests on numbers that all ranks share, so they stay in step."""

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.most = min(MOST_SWEEPS, max(USUAL_SWEEPS, int(0.1 / (1 - operator.discount))))

    def improved(
        self, values: Floats, backed_up: Floats, choices: Indices, change: Change, goal: float
    ) -> Floats:
        operator, out, values = self.operator, values, backed_up.copy()
        # While the policy is changing, its values are not worth knowing exactly.
        enough = self._span(change) * min(0.1, change.switches / len(operator.states))
        for sweeps in range(1, self.most + 1):
            change = operator.follow(values, out, choices)
            values, out, span = out, values, self._span(change)
            if span <= goal / 2 or (span <= enough and sweeps >= operator.sweeps_per_backup / 4):
                break
        if not operator.can_end and change.low * change.high > 0:
            nearest = (change.low + change.high) / 2
            values += operator.discount / (1 - operator.discount) * nearest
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

    def _span(self, change: Change) -> float:
        if self.operator.can_end:
            return max(change.high, 0) - min(change.low, 0)
        return change.high - change.low
