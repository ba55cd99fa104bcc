"""How the processes that solve one model share numbers. `distributed` has the form for MPI."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from mdpkit.model.arrays import A, Floats, Integers

T = TypeVar("T")


class Communicator:
    """One process. `MPICommunicator` overrides each method with a collective one."""

    comm: Any = None
    rank, size, on_this_machine = 0, 1, 1

    @contextmanager
    def together(self) -> Iterator[None]:
        """A block that every rank enters, and that an error on any ends on all."""
        yield

    def numbers(self, *numbers: float) -> Floats:
        """A row for each argument, holding each rank's."""
        return np.array(numbers, float)[:, None]

    def any(self, vote: bool) -> bool:
        """Whether any rank says so. Their clocks differ, so they vote on when to stop or to save."""
        return bool(self.numbers(vote).any())

    def objects(self, thing: T) -> list[T]:
        """Each rank's small object."""
        return [thing]

    def gathered(self, part: A, counts: Integers, out: A | None = None) -> A:
        """Every rank's part, end to end. `counts` has their lengths."""
        return part

    def swap(self, sent: A, to: Integers, received: A, sources: Integers) -> None:
        """Send each rank its stretch of `sent`, whose lengths are in `to`, and receive likewise."""


ALONE = Communicator()
