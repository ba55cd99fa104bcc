"""Run one kernel over parts of a range at once.

Compiled kernels release the GIL, so Python's own threads do. Unlike Numba's parallel loops they
add no compile time, and are safe under `fork` and under callers' threads.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

    from mdpkit.jit.kernels import Kernel

R = TypeVar("R")

WORK_PER_THREAD = 150_000  # below this, waking a thread costs more than it gives
HEAD_START = 80_000  # the work that the calling thread does while the others wake

_sharers = 1


def cores() -> tuple[int, ...]:
    """The cores that this process may use."""
    return tuple(
        sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    )


def thread_count() -> int:
    """`MDPKIT_THREADS` if it is set, else this process's part of its cores, within the usual limits."""
    return _threads_among(_sharers)


@cache
def _threads_among(processes: int) -> int:
    if chosen := _settings("MDPKIT_THREADS"):
        return max(1, *chosen)
    with _unless_shutting_down():
        from loky import cpu_count  # obeys affinity and a container's quota

        return max(1, min([cpu_count() // processes, *_settings("NUMBA_NUM_THREADS", "OMP_NUM_THREADS")]))
    return 1


def _settings(*names: str) -> list[int]:
    """Those that are counts, unlike "auto". OpenMP's may be a list, whose first entry is the outermost."""
    texts = (os.environ.get(name, "").partition(",")[0].strip() for name in names)
    return [int(text) for text in texts if text.isdecimal()]


@contextmanager
def _unless_shutting_down() -> Iterator[None]:
    """Once the main thread has ended, `concurrent.futures` can be neither imported nor used."""
    try:
        yield
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise


@contextmanager
def sharing_cores(processes: int) -> Iterator[None]:
    """Use fewer threads while so many processes work on the same cores."""
    global _sharers
    before, _sharers = _sharers, processes
    try:
        yield
    finally:
        _sharers = before


def in_parallel(kernel: Kernel[..., R], count: int, work: int, *args: Any) -> list[R]:
    """Call `kernel(low, high, *args)` on parts of `range(count)`, which takes `work` steps in all."""
    run = kernel.sized(work)
    if work < 2 * WORK_PER_THREAD:
        return [run(0, count, *args)]
    parts = min(thread_count(), work // WORK_PER_THREAD)
    ahead = count * HEAD_START // work
    first, *rest = pairwise([0, *(ahead + (count - ahead) * part // parts for part in range(1, parts + 1))])
    others = [_started(run, *span, *args) for span in rest]
    return [run(*first, *args), *(result() for result in others)]


def in_threads(task: Callable[[int], R], count: int) -> list[R]:
    """`task(i)` for each i in `range(count)`, each thread taking the next. The earliest error is raised."""
    numbers, results, errors = iter(range(count)), dict[int, R](), dict[int, BaseException]()

    def work() -> None:
        number = -1
        try:
            while not errors and (number := next(numbers, count)) < count:
                results[number] = task(number)
        except BaseException as error:
            errors[number] = error

    others = [_started(work) for _ in range(min(thread_count(), count) - 1)]
    work()
    for result in others:
        result()
    if errors:
        raise errors[min(errors)]
    return [results[number] for number in range(count)]


def _started(task: Callable[..., R], *args: Any) -> Callable[[], R]:
    """Start a task in another thread if there is one. Returns a function that gives its result."""
    with _unless_shutting_down():
        return _pool(os.getpid()).submit(task, *args).result
    return partial(task, *args)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits no threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_threads_among(1) - 1, thread_name_prefix="mdpkit")
