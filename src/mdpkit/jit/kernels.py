"""Decide, call by call, whether a kernel is interpreted or compiled.

Loading Numba takes about half a second, more than a small model needs in all. So a process
interprets its kernels until one job is large or the small ones add up, and compiles from then on.

To run both ways, a kernel reads and writes its arrays one element at a time, takes their `len`, and
leaves allocation to its caller. The interpreter is handed memoryviews of one-dimensional arrays,
which it indexes three times faster.
"""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, update_wrapper
from time import thread_time
from typing import Any, Generic, Literal, ParamSpec, TypeVar

import numpy as np

from mdpkit.jit.state import unregistered

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

LARGE_JOB = 50_000  # array elements, or steps of a simple loop
PATIENCE = 0.3  # seconds of interpreting, about the price of loading the compiler


_forced: Literal["compiled", "interpreted"] | None = None
_seconds_interpreted = 0.0
_hurried = ContextVar("hurried", default=False)


def inline(function: F) -> F:
    """Let kernels call this plain function."""
    unregistered.append((function, {"fastmath": False}))
    return function


def vectorized(function: F) -> F:
    """Like `inline`, but its sums may be reordered to use SIMD, which changes their last bits."""
    unregistered.append((function, {"fastmath": {"reassoc", "contract"}}))
    return function


@contextmanager
def forced(mode: Literal["compiled", "interpreted"]) -> Iterator[None]:
    """Run every kernel one way, whatever its size: for tests, benchmarks and debuggers."""
    global _forced
    before, _forced = _forced, mode
    try:
        yield
    finally:
        _forced = before


@contextmanager
def without_compiling() -> Iterator[None]:
    """Interpret every kernel in this thread alone, for work that cannot wait for the compiler."""
    token = _hurried.set(True)
    try:
        yield
    finally:
        _hurried.reset(token)


class Kernel(Generic[P, R]):
    """A function that Python calls, with positional arguments, and that may run compiled."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.function = function
        update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        work = 0 if _compiler_is_paid_for() else _largest_array(args)
        return self.sized(work)(*args, **kwargs)

    def sized(self, work: float) -> Callable[P, R]:
        """The form to use for about `work` steps, for kernels whose arrays do not show their cost."""
        return self.interpreted if is_interpreted(work) else self.compiled

    def interpreted(self, *args: P.args, **kwargs: P.kwargs) -> R:
        global _seconds_interpreted
        began = thread_time()
        result = self.function(*map(_as_views, args), **kwargs)
        _seconds_interpreted += thread_time() - began
        return result

    @cached_property
    def compiled(self) -> Callable[P, R]:
        return _compile(self.function, cache=True) or self._stand_in

    @cached_property
    def uncached(self) -> Callable[P, R]:
        """For arguments of users' own types: a cache entry would break processes that lack them."""
        return _compile(self.function, cache=False) or self._stand_in

    def _stand_in(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Under NUMBA_DISABLE_JIT. Kernels that are always compiled count on integers that wrap round."""
        with np.errstate(over="ignore"):
            return self.interpreted(*args, **kwargs)


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Mark an entry point. Compiled, it releases the GIL."""
    return Kernel(function)


def is_interpreted(work: float) -> bool:
    """Whether a job of about `work` steps would be, if it ran now."""
    return _forced == "interpreted" or _hurried.get() or not (work > LARGE_JOB or _compiler_is_paid_for())


def _compile(function: Callable[P, R], *, cache: bool) -> Callable[P, R] | None:
    with _ctrl_c_deferred():  # a half-imported Numba would break every later call
        from mdpkit.jit.compiler import compile_kernel
    return compile_kernel(function, cache=cache)


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield
        return
    pressed: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, frame: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if pressed:
        signal.raise_signal(signal.SIGINT)


def _compiler_is_paid_for() -> bool:
    return "numba" in sys.modules or _forced == "compiled" or _seconds_interpreted > PATIENCE


def _largest_array(value: Any) -> int:
    if isinstance(value, tuple):
        return max(map(_largest_array, value), default=0)
    return value.size if isinstance(value, np.ndarray) else 0


def _as_views(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return value.data
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_as_views, value))
    return value
