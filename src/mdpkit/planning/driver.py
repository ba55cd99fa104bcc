"""The one loop that runs any solver: it owns the clock, stats, progress, checkpoints and Ctrl-C."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypedDict, TypeVar

from mdpkit.errors import Interrupted, ModelError
from mdpkit.jit.state import working_time
from mdpkit.model.arrays import Floats
from mdpkit.model.checks import check_positive
from mdpkit.planning.communicator import ALONE, Communicator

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


class Stats(TypedDict, total=False):
    """Empty for a result that was saved without them."""

    methods: tuple[str, ...]  # in order of first use
    backups: int  # of single actions, counting those that a shortcut shows to be needless
    seconds: float


@dataclass
class _Count:
    methods: dict[str, None] = field(default_factory=dict)
    backups: int = 0
    began: float = field(default_factory=working_time)


_count: ContextVar[_Count | None] = ContextVar("count", default=None)


@contextmanager
def counting() -> Iterator[None]:
    """Count afresh within this block, and in this thread alone."""
    token = _count.set(_Count())
    try:
        yield
    finally:
        _count.reset(token)


def report(method: str | None = None, backups: int = 0) -> None:
    if (count := _count.get()) is not None:
        count.backups += backups
        if method is not None:
            count.methods[method] = None


def stats_so_far() -> Stats:
    count = _count.get() or _Count()
    return Stats(methods=tuple(count.methods), backups=count.backups, seconds=working_time() - count.began)
