"""Kernels: plain Python that is interpreted on tiny jobs and compiled by Numba on the rest."""

from mdpkit.jit.kernels import (
    LARGE_JOB,
    Kernel,
    forced,
    inline,
    is_interpreted,
    kernel,
    vectorized,
    without_compiling,
)
from mdpkit.jit.records import optional, record
from mdpkit.jit.threads import in_parallel, in_threads, thread_count

__all__ = [
    "LARGE_JOB",
    "Kernel",
    "forced",
    "in_parallel",
    "in_threads",
    "inline",
    "is_interpreted",
    "kernel",
    "optional",
    "record",
    "thread_count",
    "vectorized",
    "without_compiling",
]
