"""Compile kernels with Numba, and keep them on disk."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from time import perf_counter
from types import FunctionType
from typing import Any

import numba
from numba.core import event
from numba.extending import register_jitable

from mdpkit.jit import clock
from mdpkit.jit.kernels import unregistered

# Without Numba's runtime a kernel cannot allocate, and so pays for no reference counts.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compile_kernel(function: Any, *, cache: bool) -> Callable[..., Any]:
    register_inlined()
    # Numba watches only the entry point's file. It names cache files after the function, so a
    # digest in the name also retires them when a callee in another file changes.
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    twin.__qualname__ = f"{function.__qualname__}_{_digest_of_kernel_sources()}"
    compiled: Any = numba.njit(nogil=True, **OPTIONS)(twin)
    if cache:
        with suppress(RuntimeError):  # no writable folder: compile in each process
            compiled.enable_caching()
    return compiled  # type: ignore[no-any-return]


def register_inlined() -> None:
    """Make known to Numba the functions marked `inline` since the last call."""
    while unregistered:
        function, options = unregistered.pop()
        register_jitable(forceinline=True, **OPTIONS, **options)(function)


@cache
def _digest_of_kernel_sources() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return hashlib.sha256(b"".join(text for text in sources if b"mdpkit.jit" in text)).hexdigest()[:12]


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the wait, once, when a kernel is not in the cache, and keeps it off the solvers' clock."""

    announced, depth, began = False, 0, 0.0

    def on_start(self, started: Any) -> None:
        self.depth += 1
        if self.depth == 1:
            self.began = perf_counter()
        dispatcher = started.data["dispatcher"]
        is_kernel = dispatcher.targetoptions.get("_nrt") is False  # users' functions are never cached
        if not self.announced and is_kernel and dispatcher.py_func.__module__.startswith("mdpkit."):
            self.announced = True
            logging.getLogger("mdpkit").warning("mdpkit: compiling for this machine; later runs skip this.")

    def on_end(self, ended: Any) -> None:
        self.depth -= 1
        if self.depth == 0:
            clock.seconds_compiling += perf_counter() - self.began


event.register("numba:compile", _Announcer())
