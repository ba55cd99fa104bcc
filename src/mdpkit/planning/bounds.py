"""From one backup to a proven error bound, for a discount below 1.

If a backup changes every value by between `low` and `high`, then (MacQueen; Porteus)

    T V + low * g / (1 - g)  <=  V*  <=  T V + high * g / (1 - g),

where g is the discount, and the greedy policy's own value lies in the same interval. This holds
for any V, so nothing that a solver did before its last backup has to be trusted.
"""

import math
from typing import NamedTuple, Protocol

from mdpkit.model.types import ROUNDOFF
from mdpkit.model.validation import sum_slack
from mdpkit.planning.backup import Change


class RowFacts(Protocol):
    """All that a bound needs to know of a model."""

    @property
    def longest_row(self) -> int: ...

    @property
    def can_end(self) -> bool: ...


class Interval(NamedTuple):
    """V* lies between T V + `below` and T V + `above`, of which `rounding` each way is unavoidable."""

    below: float
    above: float
    rounding: float

    def error(self, shift: float = 0.0) -> float:
        """A bound on max|T V + shift - V*|."""
        return max(self.above - shift, shift - self.below)


def backup_noise(longest_row: int, size: float) -> float:
    """A bound on the rounding error of one backed-up value and of its change."""
    return (longest_row + 6) * ROUNDOFF * size + (5e-324 * longest_row if size else 0.0)


def interval(model: RowFacts, discount: float, change: Change) -> Interval:
    # Stored rows sum to 1 only within rounding, and to as little as 0 where an episode can end.
    slack = 2 * sum_slack(model.longest_row) + 2 * ROUNDOFF
    most, least = discount * (1 + slack), 0.0 if model.can_end else discount * (1 - slack)
    if most >= 1:
        return Interval(-math.inf, math.inf, math.inf)
    longest, shortest = most / (1 - most) * (1 + 8 * ROUNDOFF), least / (1 - least) * (1 - 8 * ROUNDOFF)
    noise = backup_noise(model.longest_row, change.size)
    low, high = change.low - noise, change.high + noise
    return Interval(
        below=min(low * longest, low * shortest) - noise,
        above=max(high * longest, high * shortest) + noise,
        rounding=noise * (longest + 1),
    )


def undiscounted_noise(longest_row: int, size: float) -> float:
    """The same at discount 1, where a row's sum being 1 only within rounding counts too."""
    return backup_noise(longest_row, size) + 2 * sum_slack(longest_row) * size
