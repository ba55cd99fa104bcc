"""Let kernels call the methods of NamedTuples, which we call records.

A record's class is part of its Numba type, so each call is resolved while compiling, and inlined.
That gives interchangeable parts, such as learning rules, at no cost and with a cache that works.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache, lru_cache, wraps
from itertools import count
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.jit import kernels
from mdpkit.jit.kernels import Kernel

C = TypeVar("C", bound=type)
F = TypeVar("F", bound=Callable[..., Any])

TINY_JOB = 2000  # steps

_records: set[type] = set()
_optional: list[Callable[..., Any]] = []
_registering = Lock()
_serial_numbers = count()

_IDENTITY: dict[str, Callable[..., Any]] = {
    "__eq__": lambda self, other: type(self) is type(other) and tuple.__eq__(self, other),
    "__ne__": object.__ne__,
    "__hash__": tuple.__hash__,
    "__bool__": lambda self: True,
}


def record(cls: C) -> C:
    """Let kernels call this NamedTuple's methods."""
    _records.add(cls)
    # As plain tuples, all records without fields would be equal, and false.
    for name, method in _IDENTITY.items():
        setattr(cls, name, method)
    return cls


def optional(default: F) -> F:
    """Make `f(x, ...)` mean `x.f(...)` if x has such a method, and this function otherwise."""
    name = default.__name__

    @wraps(default)
    def call(*args: Any) -> Any:
        return getattr(type(args[0]), name, default)(*args)

    _optional.append(call)
    return call  # type: ignore[return-value]


def is_foreign(value: Any) -> bool:
    """Whether this is, or holds, a record of a user's own class."""
    if not isinstance(value, tuple):
        return False
    own = type(value) is tuple or type(value).__module__.startswith("mdpkit.")
    return not own or any(map(is_foreign, value))


def adopted(value: Any) -> Any:
    """`value`, with users' records made fit for kernels.

    Numba tells records apart by their class's name, and treats global variables as constants. So
    that it never runs old code, each version of a class gets a twin with a name of its own.
    """
    if not is_foreign(value):
        return value
    cls: Any = type(value)
    if cls is not tuple and not cls.__module__.startswith("mdpkit."):
        cls = _twin(cls, tuple(map(outside_values, _methods(cls).values())))
    return tuple.__new__(cls, map(adopted, value))


def outside_values(function: Callable[..., Any]) -> str:
    """A fingerprint of the global and enclosing variables that a function reads."""
    seen = inspect.getclosurevars(function)
    values = (*seen.globals.values(), *seen.nonlocals.values())
    return repr([hash(v.tobytes()) if hasattr(v, "strides") and not callable(v) else v for v in values])


class Parts:
    """The interchangeable arguments of a kernel, and the form of the kernel that suits them."""

    def __init__(self, *parts: Any) -> None:
        self.compilable, self.foreign = _is_compilable(parts), is_foreign(parts)
        self.adopted = adopted(parts) if self.compilable else parts

    def form(self, kernel: Kernel[..., Any], work: float) -> Callable[..., Any]:
        """Like `kernel.sized(work)`. Safe to use from several threads."""
        # Each combination of parts is compiled anew, so tiny jobs are interpreted even with Numba loaded.
        if not self.compilable or (work <= TINY_JOB and kernels._forced != "compiled"):
            return kernel.interpreted
        with _registering:
            form = kernel.sized(work)
            if form == kernel.interpreted:
                return form
            _register()
            return _explaining(kernel.uncached) if self.foreign else form


def _is_compilable(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_compilable, value))
    return value is None or isinstance(value, int | float | np.generic | np.ndarray)


def _explaining(compiled: Callable[..., Any]) -> Callable[..., Any]:
    from mdpkit.jit.internals import NumbaError

    def call(*args: Any) -> Any:
        try:
            return compiled(*args)
        except NumbaError as error:
            raise ModelError(
                "Numba cannot compile a method of your NamedTuple (its reasons are above). Keep to numbers, "
                "array elements and `math`, or make it a plain class, which is interpreted"
            ) from error
        except (ArithmeticError, IndexError, UnboundLocalError) as error:
            raise ModelError(
                f"a compiled method of your NamedTuple raised {error!r}. If it is right in Python, "
                "make it a plain class, which is interpreted"
            ) from error

    return call


def _methods(cls: type) -> dict[str, Callable[..., Any]]:
    return {name: f for name, f in inspect.getmembers(cls, inspect.isfunction) if not name.startswith("_")}


@lru_cache(maxsize=256)
def _twin(cls: type, version: object) -> type:
    name = f"{cls.__name__}_{next(_serial_numbers)}"
    return record(type(name, (cls,), {"__module__": cls.__module__, "__slots__": ()}))


def _register() -> None:
    """Make known to Numba the functions and optional methods declared since the last call."""
    from mdpkit.jit.compiler import register_inlined

    register_inlined()
    _resolve_methods()
    while _optional:
        call = _optional.pop()
        _overload(call, call.__name__, inspect.unwrap(call))


def _overload(call: Callable[..., Any], name: str | None, default: Callable[..., Any]) -> None:
    """Compile `call(x, ...)` as x's method of this name, or else as the default."""
    from numba.extending import overload

    from mdpkit.jit.arithmetic import checking
    from mdpkit.jit.internals import KERNEL

    def find(ours: bool, *kinds: Any) -> Any:
        method = getattr(getattr(kinds[0], "instance_class", None), name or "", default)
        return method if str(method.__module__).startswith("mdpkit.") == ours else None

    # Numba takes the first form that compiles. A run cannot start again on meeting a negative exponent,
    # so users' powers are floats wherever floats will do.
    for checks in ({}, *(checking(fractions=each, in_kernel=True) for each in (True, False))):
        options = {"forceinline": True, **KERNEL, **checks}
        overload(call, jit_options=options, strict=False)(lambda *kinds, ours=not checks: find(ours, *kinds))


@cache
def _resolve_methods() -> None:
    from mdpkit.jit.internals import resolve_methods

    @cache
    def overloaded(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> None: ...

        _overload(call, None, method)
        return call

    def find(cls: type, name: str) -> Callable[..., Any] | None:
        method = getattr(cls, name, None)
        return overloaded(method) if cls in _records and inspect.isfunction(method) else None

    resolve_methods(find)
