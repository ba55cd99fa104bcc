"""Compile users' functions, together with the plain Python functions that they call.

Unlike kernels these may allocate and raise, and they are never cached. Their indexing is checked, and
so is their arithmetic: they give what Python gives, or raise.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import Lock
from types import CellType, CodeType, FunctionType
from typing import Any

import numba
import numpy as np
from numba import extending, types

from mdpkit.jit import internals
from mdpkit.jit.arithmetic import WHOLE, NegativePower, checking
from mdpkit.jit.internals import Function
from mdpkit.jit.tuples import borrowed, labelled, replaced, whole_numbers


class Uncompilable(Exception):
    """The message is the gist of Numba's."""


def frozen(function: Function) -> Function:
    """A plain twin of a function, whose outside variables keep the values that they have now."""
    return _Copier().value(function)  # type: ignore[no-any-return]


def compile_foreign(function: Function, *examples: Any) -> Function | None:
    """Compile for arguments like `examples`, unless Numba is switched off.

    A call may start again from the beginning, so it must be safe to repeat.
    """
    return None if numba.config.DISABLE_JIT else _Compiled(function, tuple(map(numba.typeof, examples)))


class _Compiled:
    """Whether `int ** int` is an int depends on a sign. It is compiled as one until that proves wrong."""

    def __init__(self, function: Function, kinds: tuple[Any, ...]) -> None:
        self.function, self.kinds, self.lock, self.retried = function, kinds, Lock(), False
        self.jitted = self.compile(fractions=False)

    def __call__(self, *args: Any) -> Any:
        if not self.retried:
            with suppress(NegativePower):
                return self.jitted(*args)
            with self.lock:
                if not self.retried:
                    with suppress(Uncompilable):  # another power is needed as an int
                        self.jitted = self.compile(fractions=True)
                    self.retried = True
        return self.jitted(*args)

    def compile(self, *, fractions: bool) -> Function:
        def jit(twin: Function) -> Function:
            options = internals.ENTRY_POINT if twin.__code__ is self.function.__code__ else internals.CALLEE
            checks = {} if str(twin.__module__).startswith("mdpkit.") else checking(fractions=fractions)
            return numba.njit(**options, **checks)(twin)  # type: ignore[no-any-return]

        jitted = _Copier(jit).value(self.function)
        try:
            jitted.compile(self.kinds)
        except Exception as error:  # what Numba does not support can fail in any way
            if internals.failed_call(error, whole_numbers):
                reason = "the next state can hold a number that is not whole; use // or int()"
                raise Uncompilable(reason) from error
            raise Uncompilable(internals.gist(error)) from error
        return jitted  # type: ignore[no-any-return]


class _Copier:
    """Makes twins of functions and of what they read: plain copies, or with `jit`, what Numba can read."""

    def __init__(self, jit: Callable[[Function], Function] | None = None) -> None:
        self.jit, self.twins = jit, dict[Any, Any]()

    def function(self, function: FunctionType) -> Any:
        code, outside, closure = function.__code__, function.__globals__, function.__closure__ or ()
        cells, names = tuple(CellType() for _ in closure), dict(outside)
        defaults = function.__defaults__ if self.jit else self.value(function.__defaults__)
        twin = FunctionType(code, names, None, defaults, cells)
        twin.__kwdefaults__ = function.__kwdefaults__
        self.twins[function] = self.jit(twin) if self.jit else twin  # first, in case it recurses
        names.update({name: self.value(outside[name]) for name in _names_in(code) if name in outside})
        for cell, original in zip(cells, closure, strict=True):
            with suppress(ValueError):  # not assigned yet, which Numba reports
                cell.cell_contents = self.value(original.cell_contents)
        return self.twins[function]

    def value(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and not internals.is_known(value):
            return self.twins.get(value) or self.function(value)
        if isinstance(value, list):
            items = list(map(self.value, value))
            return _readable(items) if self.jit else items
        if type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_fields")):
            return tuple.__new__(type(value), map(self.value, value))
        # Compiled twins are made from frozen ones, whose arrays are private already.
        return value.copy() if isinstance(value, np.ndarray) and not self.jit else value


def _readable(items: list[Any]) -> Any:
    """Numba reads no outside list, but reads arrays and tuples."""
    if all(isinstance(item, int | float | np.number | np.bool_) for item in items):
        array = np.array(items)
        if array.dtype != object and all(
            a == b or a != a for a, b in zip(items, array.tolist(), strict=True)
        ):
            return array.view(internals.ListArray)
    return tuple(items)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _overload_labelled(kind, numbers):  # type: ignore[no-untyped-def]
    return lambda kind, numbers: internals.with_labels(kind, numbers)


def _overload_replaced(numbers, place, number):  # type: ignore[no-untyped-def]
    def implementation(numbers, place, number):  # type: ignore[no-untyped-def]
        if not -len(numbers) <= place < len(numbers):
            raise IndexError("tuple index out of range")
        return internals.with_item(numbers, place + len(numbers) if place < 0 else place, number)

    usable = isinstance(numbers, types.UniTuple) and isinstance(place, WHOLE) and isinstance(number, WHOLE)
    return implementation if usable else None


def _overload_whole_numbers(given):  # type: ignore[no-untyped-def]
    if isinstance(given, WHOLE):
        return lambda given: (np.int64(given),)
    if isinstance(given, types.BaseTuple) and all(isinstance(kind, WHOLE) for kind in given):
        return lambda given: internals.as_int64s(given)
    if isinstance(given, types.Array | types.List) and isinstance(given.dtype, WHOLE):
        return lambda given: given
    raise numba.TypingError("a state's variables must be whole numbers")


extending.overload(labelled, jit_options={"forceinline": True})(_overload_labelled)
extending.overload(replaced, jit_options={"forceinline": True})(_overload_replaced)
extending.overload(whole_numbers, jit_options={"forceinline": True})(_overload_whole_numbers)
extending.overload(borrowed, jit_options={"forceinline": True})(
    lambda arrays: lambda arrays: internals.borrowed(arrays)
)
