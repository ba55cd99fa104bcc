"""What a session needs from planning, learning and the tiger game.

An activity is a snapshot. A move gives a new one and leaves the old as it was, which is all that
rewinding takes.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol


class Move(NamedTuple):
    """So many of a unit, such as ("episode", 100), or ("act", position of an action)."""

    unit: str
    amount: int


class Sight(NamedTuple):
    """What the page is looking at, so that nothing else is computed or sent."""

    layer: str
    panel: Any
    state: Any


class Activity(Protocol):
    def moved(self, move: Move, deadline: float) -> tuple[Activity, int, Move]:
        """Work until about the deadline. Gives the result, the units done, and a move that repeats it."""
        ...

    def view(self, sight: Sight) -> dict[str, Any]: ...

    def python(self, moves: tuple[Move, ...]) -> list[str]:
        """The lines that set this activity up and make these moves."""
        ...

    @property
    def ending(self) -> list[str]:
        """The lines that print the result."""
        ...

    @property
    def size(self) -> int:
        """Roughly the bytes that it takes to keep."""
        ...
