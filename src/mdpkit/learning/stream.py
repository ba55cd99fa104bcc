"""Random numbers whose whole state is one integer, so that a run can be saved and continued."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpkit.jit import record

WORD = 2**64 - 1


@record
class Stream(NamedTuple):
    """The SplitMix64 generator. It compiles into the loop, where NumPy's would be a call."""

    counter: NDArray[np.uint64]  # one element

    def bits(self) -> int:
        bits = self.counter[0] = (self.counter[0] + 0x9E3779B97F4A7C15) & WORD
        bits = ((bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9) & WORD
        bits = ((bits ^ (bits >> 27)) * 0x94D049BB133111EB) & WORD
        return bits ^ (bits >> 31)  # type: ignore[no-any-return]

    def random(self) -> float:
        """Uniform in [0, 1)."""
        return (self.bits() >> 11) * 2.0**-53

    def below(self, count: int) -> int:
        """Uniform among 0, 1, ..., count - 1."""
        return int(self.random() * count)
