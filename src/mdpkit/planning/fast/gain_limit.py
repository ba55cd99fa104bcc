"""What the residual T h - h shows of the gain, to which it tends, when there is no graph to search.

These tests are ours. They only steer a solve or refuse it, and prove no bound.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from mdpkit.model.arrays import Floats
from mdpkit.planning.bounds import undiscounted_noise
from mdpkit.planning.operator import Backup

HUGE = 1e280  # values so large that rewards do not count, so that a backup is an expectation
AT_REST, NEARLY_AT_REST = 1e-10, 1e-6  # of the residual's span, in one step

Apply = Callable[[Floats], Backup]


class GainLimit:
    """`low` and `high` are the ends of the residual, with an ended episode's 0."""

    def __init__(self, backup: Backup, low: float, high: float) -> None:
        self.T, self.low, self.high = backup.operator, low, high
        self.residual, self.followed = (
            backup.values - backup.inputs,
            partial(self.T.apply_choices, backup.choices),
        )

    def can_be_bettered(self) -> bool:
        """Whether the residual is the greedy policy's gain, and another action leads to a higher one."""
        own = self._movement(self.followed)
        return own < NEARLY_AT_REST and self._movement(self.T.apply) > max(1000 * own, AT_REST)

    def varies(self, sweeps: int) -> bool:
        """Whether the residual has come to rest, or two parts of it can never meet."""
        if max(self._movement(self.followed), self._movement(self.T.apply)) < AT_REST:
            return True
        gap = (self.high - self.low) / 8
        return any(
            self._has_closed_part(cut + gap, math.inf, self.followed, sweeps)
            and self._has_closed_part(-math.inf, cut, self.T.apply, sweeps)
            for cut in (self.low + 3 * gap, self.low + gap, self.high - 2 * gap)
        )

    def _movement(self, step: Apply) -> float:
        scaled = self.residual / (self.high - self.low)
        return self.T.norm(step(HUGE * scaled).values / HUGE - scaled)

    def _has_closed_part(self, least: float, most: float, step: Apply, sweeps: int) -> bool:
        """Whether some states with residuals in this range are never left. Their gain is then in it too."""
        outside, ends_outside = (self.residual < least) | (self.residual > most), not least <= 0 <= most
        inside = math.inf
        for _ in range(sweeps):
            leaving = step(HUGE * (1.0 * outside - ends_outside)).values / HUGE + ends_outside
            outside |= leaving > 4 * undiscounted_noise(self.T.longest_row, 1.0)
            before, inside = inside, self.T.total(np.where(outside, 0.0, 1.0))
            if inside in (0, before):
                return inside > 0
        return False
