"""What the compiler needs to know from before it was loaded, and a clock that leaves out its work."""

from collections.abc import Callable
from time import perf_counter, time
from typing import Any

IMPORTED_AT = time()

# Functions that kernels may call, with their Numba options, until the compiler takes them.
unregistered: list[tuple[Callable[..., Any], dict[str, Any]]] = []

seconds_compiling = 0.0


def working_time() -> float:
    """Seconds that stand still during compilation, so that a first run gets its whole time limit."""
    return perf_counter() - seconds_compiling
