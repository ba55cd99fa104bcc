"""Compile kernels with Numba."""

import logging
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numba
from numba.extending import register_jitable

from mdpkit.jit import state
from mdpkit.jit.cache import enable_caching
from mdpkit.jit.internals import KERNEL, on_compile
from mdpkit.jit.state import unregistered


def compile_kernel(function: Callable[..., Any], *, cache: bool) -> Callable[..., Any] | None:
    """The compiled function, unless Numba is switched off."""
    if numba.config.DISABLE_JIT:
        return None
    register_inlined()
    compiled: Callable[..., Any] = numba.njit(nogil=True, **KERNEL)(function)
    if cache:
        enable_caching(compiled)
    return compiled


def register_inlined() -> None:
    """Make known to Numba the functions marked `inline` since the last call."""
    while unregistered:
        function, options = unregistered.pop()
        register_jitable(forceinline=True, **KERNEL, **options)(function)


class _Announcer:
    """Explains the wait, once, when a kernel is not in the cache, and keeps it off the solvers' clock."""

    announced, depth, began = False, 0, 0.0

    def start(self, is_kernel: bool) -> None:
        self.depth += 1
        if self.depth == 1:
            self.began = perf_counter()
        if is_kernel and not self.announced:  # users' functions are never cached
            self.announced = True
            logging.getLogger("mdpkit").warning("mdpkit: compiling for this machine; later runs skip this.")

    def end(self) -> None:
        self.depth -= 1
        if self.depth == 0:
            state.seconds_compiling += perf_counter() - self.began


_announcer = _Announcer()
on_compile(_announcer.start, _announcer.end)
