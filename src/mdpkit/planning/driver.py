"""The one loop that runs any solver: it owns the clock, progress reports and Ctrl-C."""

import math
from collections.abc import Callable, Generator, Iterable
from numbers import Real
from typing import NamedTuple, Protocol, TypeVar

from mdpkit.errors import Interrupted, ModelError
from mdpkit.jit.clock import working_time

R = TypeVar("R")
S = TypeVar("S")
R_co = TypeVar("R_co", covariant=True)


class Progress(NamedTuple):
    """What a `progress` callback is told after each step of a solver."""

    iterations: int
    error_bound: float
    seconds: float


class Stage(Protocol[R_co]):
    """What a solver yields. It must stay valid while the solver works on the next one."""

    @property
    def error_bound(self) -> float: ...

    def solution(self) -> R_co: ...


def drive(
    stages: Iterable[Stage[R_co]],
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> R_co:
    """Run a solver to its end or to the time limit, and return its last solution."""
    check_positive(time_limit, "time_limit", zero=True)
    began, latest = working_time(), None
    try:
        for count, latest in enumerate(stages, 1):
            seconds = working_time() - began
            if progress is not None:
                progress(Progress(count, latest.error_bound, seconds))
            if time_limit is not None and seconds >= time_limit:
                break
    except KeyboardInterrupt:
        if latest is None:
            raise
        raise Interrupted(latest.solution()) from None
    assert latest is not None
    return latest.solution()


def check_positive(number: object, name: str, *, zero: bool = False) -> None:
    """Refuse an optional setting that is not a positive number."""
    if number is None:
        return
    value = float(number) if isinstance(number, Real) else math.nan
    if not (value > 0 or (zero and value == 0)):
        raise ModelError(f"{name} is {number!r}; it must be a positive number")


def meanwhile(work: Generator[None, None, R], stage: S) -> Generator[S, None, R]:
    """Do work that has no stages of its own, yielding this one at each of its pauses."""
    try:
        while True:
            next(work)
            yield stage
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
