"""The one loop that runs any solver: it owns the clock, progress reports, checkpoints and Ctrl-C."""

from collections.abc import Callable, Generator, Iterable
from typing import Generic, NamedTuple, TypeVar

from mdpkit.errors import Interrupted, ModelError
from mdpkit.jit.state import working_time
from mdpkit.model.arrays import Floats
from mdpkit.model.checks import check_positive
from mdpkit.planning.communicator import ALONE, Communicator
from mdpkit.planning.stats import counting

R = TypeVar("R", covariant=True)
S = TypeVar("S")
T = TypeVar("T")


class Progress(NamedTuple):
    """What a `progress` callback is told after each round of a solver."""

    iterations: int
    error_bound: float
    seconds: float


class Iterate(NamedTuple, Generic[R]):
    """What every solver yields. It must stay valid while the solver works on the next one."""

    error_bound: float
    solution: Callable[[], R]  # built only if it is asked for
    resume_from: Callable[[], Floats] | None = None  # the latest values, which may be past the best bound


def drive(
    iterates: Iterable[Iterate[T]],
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
    *,
    communicator: Communicator = ALONE,
    save: Callable[[Iterate[T], bool], None] = lambda iterate, is_last: None,
) -> T:
    """Run a solver to its end or to the time limit, and return its last solution."""
    check_positive(time_limit, "time_limit", zero=True)
    if not (progress is None or callable(progress)):
        raise ModelError(f"progress is {progress!r}; it must be a function, such as print")
    began, latest = working_time(), None
    with counting():
        try:
            for count, latest in enumerate(iterates, 1):
                save(latest, False)
                seconds = working_time() - began
                if progress is not None:
                    progress(Progress(count, latest.error_bound, seconds))
                if time_limit is not None and communicator.any(seconds >= time_limit):
                    break
        except KeyboardInterrupt:
            if latest is None:
                raise
            save(latest, True)
            raise Interrupted(latest.solution()) from None
        assert latest is not None
        save(latest, True)
        return latest.solution()


def meanwhile(work: Generator[object, None, T], iterate: S) -> Generator[S, None, T]:
    """Do work that has no iterates of its own, yielding this one at each of its pauses."""
    try:
        while True:
            next(work)
            yield iterate
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
