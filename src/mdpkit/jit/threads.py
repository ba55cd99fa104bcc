"""Run one kernel over parts of a range at once.

Compiled kernels release the GIL, so Python's own threads do. Unlike Numba's parallel loops they
add no compile time, and are safe under `fork` and under callers' threads.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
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
    """`MDPKIT_THREADS` if it is set, else this process's part of its cores."""
    return _threads_among(_sharers)


@cache
def _threads_among(processes: int) -> int:
    return max(1, int(os.environ.get("MDPKIT_THREADS") or len(cores()) // processes))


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
    others = [_pool(os.getpid()).submit(run, *span, *args) for span in rest]
    return [run(*first, *args), *(other.result() for other in others)]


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

    others = [_pool(os.getpid()).submit(work) for _ in range(min(thread_count(), count) - 1)]
    work()
    for other in others:
        other.result()
    if errors:
        raise errors[min(errors)]
    return [results[number] for number in range(count)]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits no threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_threads_among(1) - 1, thread_name_prefix="mdpkit")
