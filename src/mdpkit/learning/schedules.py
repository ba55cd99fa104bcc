"""Numbers that change as learning goes on.

A schedule is a record with `at(n)`, for n = 1, 2, 3, ... For a step size, n counts the updates of
that one estimate; for exploration, it is the number of the episode.
"""

from typing import Any, NamedTuple

from mdpkit.jit import optional, record
from mdpkit.learning.keywords import checks_keywords


@optional
def at(schedule: Any, n: int) -> float:
    """A schedule's value. A plain number is constant."""
    return schedule  # type: ignore[no-any-return]


@record
@checks_keywords
class Decay(NamedTuple):
    """start * ((1 + delay) / (n + delay)) ** power, down to `floor`. `Decay()` is 1/n."""

    power: float = 1.0
    start: float = 1.0
    delay: float = 0.0
    floor: float = 0.0

    def at(self, n: int) -> float:
        ratio = (1 + self.delay) / (n + self.delay)
        return max(self.floor, self.start * (ratio if self.power == 1 else ratio**self.power))


@record
@checks_keywords
class ExponentialDecay(NamedTuple):
    """`start`, multiplied by `factor` each time, down to `floor`."""

    factor: float
    start: float = 1.0
    floor: float = 0.0

    def at(self, n: int) -> float:
        return max(self.floor, self.start * float(self.factor ** (n - 1.0)))


@record
@checks_keywords
class LinearDecay(NamedTuple):
    """From `start` down to `floor` in `length` equal steps."""

    length: float
    start: float = 1.0
    floor: float = 0.0

    def at(self, n: int) -> float:
        return max(self.floor, self.start - (self.start - self.floor) * (n - 1) / self.length)
