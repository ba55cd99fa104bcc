"""Run one kernel over parts of a range at once.

Compiled kernels release the GIL, so Python's own threads do. Unlike Numba's parallel loops they
add no compile time, and are safe under `fork` and under callers' threads.
"""

from __future__ import annotations

import os
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

    from mdpkit.jit.kernels import Kernel

R = TypeVar("R")

WORK_PER_THREAD = 150_000  # below this, waking a thread costs more than it gives


@cache
def thread_count() -> int:
    """`MDPKIT_THREADS` if it is set, else the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(os.environ.get("MDPKIT_THREADS") or cores or 1))


def in_parallel(kernel: Kernel[..., R], count: int, work: int, *args: Any) -> list[R]:
    """Call `kernel(low, high, *args)` on parts of `range(count)`, which takes `work` steps in all."""
    run = kernel.sized(work)
    if work < 2 * WORK_PER_THREAD:
        return [run(0, count, *args)]
    parts = min(thread_count(), work // WORK_PER_THREAD)
    first, *rest = pairwise(count * part // parts for part in range(parts + 1))
    others = [_pool(os.getpid()).submit(run, *span, *args) for span in rest]
    return [run(*first, *args), *(other.result() for other in others)]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits no threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_count() - 1, thread_name_prefix="mdpkit")
