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
    from numba.core.errors import NumbaError

    def call(*args: Any) -> Any:
        try:
            return compiled(*args)
        except NumbaError as error:
            raise ModelError(
                "Numba cannot compile a method of your NamedTuple (its reasons are above). Keep to numbers, "
                "array elements and `math`, or make it a plain class, which is interpreted"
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
    from numba.extending import overload

    from mdpkit.jit.compiler import OPTIONS, register_inlined

    register_inlined()
    _resolve_methods()
    while _optional:
        call = _optional.pop()
        overload(call, jit_options={"forceinline": True, **OPTIONS}, strict=False)(_finder(call))


def _finder(call: Callable[..., Any]) -> Callable[..., Any]:
    def find(*types: Any) -> Any:
        return getattr(getattr(types[0], "instance_class", None), call.__name__, inspect.unwrap(call))

    return find


@cache
def _resolve_methods() -> None:
    """Have Numba read `record.method(...)` as a call of the plain function.

    Its own `overload_method` allows one signature for each name, which unrelated records cannot share.
    """
    from numba import extending, types
    from numba.core.typing.templates import AbstractTemplate, AttributeTemplate

    from mdpkit.jit.compiler import OPTIONS

    @cache
    def template_of(function: Callable[..., Any]) -> type:
        def twin(*args: Any) -> None: ...

        def typed(self: Any, args: Any, keywords: Any) -> Any:
            callee = self.context.resolve_value_type(twin)
            return callee.get_call_type(self.context, (self.this, *args), keywords).as_method()

        def lowered(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if len(args) < len(signature.args):  # Numba leaves out a `self` that has no fields
                args = [context.get_constant_null(signature.args[0]), *args]
            callee = context.typing_context.resolve_value_type(twin)
            signature = callee.get_call_type(context.typing_context, signature.args, {})
            return context.get_function(callee, signature)(builder, args)

        options = {"forceinline": True, **OPTIONS}
        extending.overload(twin, jit_options=options, strict=False)(lambda *types: function)
        extending.lower_builtin(function, types.VarArg(types.Any))(lowered)
        return type("Method", (AbstractTemplate,), {"key": function, "generic": typed})

    def resolved(self: Any, record_type: Any, name: str) -> Any:
        function = getattr(record_type.instance_class, name, None)
        if not (record_type.instance_class in _records and inspect.isfunction(function)):
            return None
        template = template_of(function)
        self.context.refresh()
        return types.BoundFunction(template, record_type)

    members = {"key": types.BaseNamedTuple, "generic_resolve": resolved}
    extending.infer_getattr(type("Methods", (AttributeTemplate,), members))
