"""Kernels: plain Python that is interpreted on tiny jobs and compiled by Numba on the rest."""

from mdpkit.jit.kernels import Kernel, forced, inline, kernel, vectorized
from mdpkit.jit.records import optional, record
from mdpkit.jit.threads import in_parallel, thread_count

__all__ = [
    "Kernel",
    "forced",
    "in_parallel",
    "inline",
    "kernel",
    "optional",
    "record",
    "thread_count",
    "vectorized",
]
