"""From one backup to a proven error bound, and the tolerance and the rounding that go with it.

If a backup changes every value by between `low` and `high`, then below discount 1

    T V + low * g / (1 - g)  <=  V*  <=  T V + high * g / (1 - g),

where g is the discount, and the greedy policy's own value lies in the same interval (MacQueen, 1966;
Porteus, 1971; Puterman, section 6.6.2). This holds for any V, so nothing that a solver did before its
last backup has to be trusted.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mdpkit.jit import inline
from mdpkit.model.arrays import ROUNDOFF
from mdpkit.model.validation import sum_slack

DEFAULT_TOLERANCE = 1e-6


class Residual(NamedTuple):
    """The Bellman residual T V - V of one backup, in brief."""

    low: float
    high: float
    size: float  # the greatest magnitude in V and T V
    switches: int = 0  # states whose greedy action is new

    @property
    def norm(self) -> float:
        """max|T V - V|."""
        return max(self.high, 0.0 - self.low)

    def span(self, can_end: bool) -> float:
        """The span seminorm, on which the bound depends. An ended episode counts as a state with 0."""
        return max(self.high, 0) - min(self.low, 0) if can_end else self.high - self.low

    @staticmethod
    def of_parts(parts: Sequence[tuple[float, float, float, int]]) -> "Residual":
        if len(parts) == 1:
            return Residual(*parts[0])
        lows, highs, sizes, switches = zip((math.inf, -math.inf, 0.0, 0), *parts, strict=True)
        return Residual(min(lows), max(highs), max(sizes), int(sum(switches)))


class Interval(NamedTuple):
    """V* lies between T V + `below` and T V + `above`, of which `rounding` each way is unavoidable."""

    below: float
    above: float
    rounding: float

    def error(self, shift: float = 0.0) -> float:
        """A bound on max|T V + shift - V*|."""
        return max(self.above - shift, shift - self.below)


def interval(residual: Residual, discount: float, longest_row: int, can_end: bool) -> Interval:
    # Stored rows sum to 1 only within rounding, and to as little as 0 where an episode can end.
    most = contraction(discount, longest_row)
    least = 0.0 if can_end else 2 * discount - most
    if most >= 1:
        return Interval(-math.inf, math.inf, math.inf)
    longest, shortest = most / (1 - most) * (1 + 8 * ROUNDOFF), least / (1 - least) * (1 - 8 * ROUNDOFF)
    noise = backup_noise(longest_row, residual.size)
    low, high = residual.low - noise, residual.high + noise
    return Interval(
        below=min(low * longest, low * shortest) - noise,
        above=max(high * longest, high * shortest) + noise,
        rounding=noise * (longest + 1),
    )


def contraction(discount: float, longest_row: int) -> float:
    """A bound on the factor by which a backup can stretch a difference of values."""
    return discount * (1 + 2 * sum_slack(longest_row) + 4 * ROUNDOFF)


@inline
def backup_noise(longest_row: int, size: float) -> float:
    """A bound on the rounding error of one backed-up value and of its change."""
    return (longest_row + 6) * ROUNDOFF * size + (5e-324 * longest_row if size else 0.0)


def undiscounted_noise(longest_row: int, size: float) -> float:
    """The same at discount 1, where a row's sum being 1 only within rounding counts too."""
    return backup_noise(longest_row, size) + 2 * sum_slack(longest_row) * size


def tie_ratio(longest_row: int) -> float:
    """Two actions are tied if rounding could explain their gap: this share of the size of a state's backup.

    Judged state by state, it serves values of 1e-30 and 1e30 alike.
    """
    return 2 * backup_noise(longest_row, 1.0)


def tolerance(tol: float | None, size: float, rounding: float = 0.0) -> float:
    """The caller's `tol`, or the default for values that are at least of this size.

    The default gives way to `rounding`, unless that is as large as the values: it would grow with their
    error.
    """
    return tol or max(DEFAULT_TOLERANCE * min(1.0, max(size, 0.0)), rounding if rounding <= size / 2 else 0.0)


def relative_tolerance(tol: float | None, size: float) -> float:
    """The least demand without a discount: six digits, where float64 cannot prove six decimals."""
    return tolerance(tol, size, DEFAULT_TOLERANCE * size)
