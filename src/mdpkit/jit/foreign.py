"""Compile users' functions, together with the plain Python functions that they call.

Unlike kernels these may allocate and raise, their indexing is checked, and they are never cached.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType
from typing import Any

import numba
import numpy as np
from numba import extending, types
from numba.core import cgutils, errors, registry
from numba.core.typing.templates import AttributeTemplate, infer_getattr

from mdpkit.jit.tuples import labelled, replaced, whole_numbers

OPTIONS = {"nogil": True, "no_cfunc_wrapper": True}
CALLED = {"forceinline": True, "no_cpython_wrapper": True, **OPTIONS}
WHOLE = types.Integer, types.Boolean


class Uncompilable(Exception):
    """The message is the gist of Numba's."""


def compile_foreign(function: Any, *examples: Any) -> Callable[..., Any]:
    """Compile for arguments like `examples`. Outside variables keep the values that they have now."""
    registry.cpu_target.typing_context.refresh()
    compiled = _Copier().function(function, OPTIONS)
    try:
        compiled.compile(tuple(map(numba.typeof, examples)))
    except Exception as error:  # what Numba does not support can fail in any way
        raise Uncompilable(_gist(error)) from error
    return compiled  # type: ignore[no-any-return]


class _Copier:
    """Makes twins of functions, in which each outside variable is replaced by one that Numba can read."""

    def __init__(self) -> None:
        self.twins: dict[Any, Any] = {}

    def function(self, function: Any, options: dict[str, bool]) -> Any:
        code, outside, closure = function.__code__, function.__globals__, function.__closure__ or ()
        cells, names = tuple(CellType() for _ in closure), dict(outside)
        twin = FunctionType(code, names, None, function.__defaults__, cells)
        checked = not str(function.__module__).startswith("mdpkit.")
        self.twins[function] = numba.njit(boundscheck=checked, **options)(twin)  # first, in case it recurses
        names.update({name: self.value(outside[name]) for name in _names_in(code) if name in outside})
        for cell, original in zip(cells, closure, strict=True):
            with suppress(ValueError):  # not assigned yet, which Numba reports
                cell.cell_contents = self.value(original.cell_contents)
        return self.twins[function]

    def value(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and not _known_to_numba(value):
            return self.twins.get(value) or self.function(value, CALLED)
        if isinstance(value, list):  # Numba reads no outside list, but reads these
            numbers = all(isinstance(item, int | float | np.number) for item in value)
            return np.array(value) if numbers else tuple(map(self.value, value))
        return value.copy() if isinstance(value, np.ndarray) else value


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _known_to_numba(function: FunctionType) -> bool:
    with suppress(ValueError):
        return registry.cpu_target.typing_context.resolve_value_type(function) is not None
    return False


def _gist(error: Exception) -> str:
    """The first complaint, and the first place that is in the user's code."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    lines = [line.strip() for line in text.splitlines() if line.strip() and "mode pipeline" not in line]
    places = re.findall(r'File "(.*)", line (\d+):\n(?:def .*\n(?: *<source elided>\n)?(.*))?', text)
    places = [place for place in places if not re.search(r"(mdpkit[/\\](jit|scale)|numba)[/\\]", place[0])]
    where = "".join(f" ({file}, line {line}: {source.strip()})" for file, line, source in places[:1])
    if f">>> {whole_numbers.__name__}(" in text:
        return "the next state can hold a number that is not whole; use // or int()"
    complaint = " ".join(lines[: 2 if lines and lines[0].endswith(":") else 1])
    return (complaint or repr(error)) + where.replace(": )", ")")


class _Labelled(types.UniTuple):  # type: ignore[misc]
    """Numba's own named tuples cannot share a variable or a return value with plain tuples. These can."""

    def __init__(self, fields: tuple[str, ...]) -> None:
        self.fields = fields
        super().__init__(types.int64, len(fields))
        self.name = f"({', '.join(fields)})"

    @property
    def key(self) -> tuple[str, ...]:
        return self.fields

    def __unliteral__(self) -> Any:
        return self


extending.register_model(_Labelled)(extending.models.UniTupleModel)


@infer_getattr
class _Labels(AttributeTemplate):  # type: ignore[misc]
    key = _Labelled

    def generic_resolve(self, numbers: Any, name: str) -> Any:
        return types.int64 if name in numbers.fields else None


def _get_label(context: Any, builder: Any, kind: Any, numbers: Any, name: str) -> Any:
    return builder.extract_value(numbers, kind.fields.index(name))


def _type_labelled(typing: Any, kind, numbers):  # type: ignore[no-untyped-def]
    return _Labelled(kind.instance_class._fields)(kind, numbers), lambda _, __, ___, given: given[1]


def _type_converted(typing: Any, numbers):  # type: ignore[no-untyped-def]
    plain = types.UniTuple(types.int64, len(numbers))
    return plain(numbers), lambda context, builder, _, given: context.make_tuple(
        builder,
        plain,
        [
            context.cast(builder, item, kind, types.int64)
            for item, kind in zip(cgutils.unpack_tuple(builder, given[0]), numbers, strict=True)
        ],
    )


def _type_chosen(typing: Any, numbers, place, number):  # type: ignore[no-untyped-def]
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        items = [
            builder.select(builder.icmp_signed("==", given[1], given[1].type(at)), given[2], item)
            for at, item in enumerate(cgutils.unpack_tuple(builder, given[0]))
        ]
        return context.make_tuple(builder, numbers, items)

    return numbers(numbers, types.int64, numbers.dtype), generate


extending.lower_getattr_generic(_Labelled)(_get_label)
_labelled, _converted, _chosen = map(extending.intrinsic, (_type_labelled, _type_converted, _type_chosen))


def _overload_labelled(kind, numbers):  # type: ignore[no-untyped-def]
    return lambda kind, numbers: _labelled(kind, numbers)


def _overload_replaced(numbers, place, number):  # type: ignore[no-untyped-def]
    def implementation(numbers, place, number):  # type: ignore[no-untyped-def]
        if not -len(numbers) <= place < len(numbers):
            raise IndexError("tuple index out of range")
        return _chosen(numbers, place + len(numbers) if place < 0 else place, number)

    usable = isinstance(numbers, types.UniTuple) and isinstance(place, WHOLE) and isinstance(number, WHOLE)
    return implementation if usable else None


def _overload_whole_numbers(given):  # type: ignore[no-untyped-def]
    if isinstance(given, WHOLE):
        return lambda given: (np.int64(given),)
    if isinstance(given, types.BaseTuple) and all(isinstance(kind, WHOLE) for kind in given):
        return lambda given: _converted(given)
    if isinstance(given, types.Array | types.List) and isinstance(given.dtype, WHOLE):
        return lambda given: given
    raise errors.TypingError("a state's variables must be whole numbers")


extending.overload(labelled, jit_options={"forceinline": True})(_overload_labelled)
extending.overload(replaced, jit_options={"forceinline": True})(_overload_replaced)
extending.overload(whole_numbers, jit_options={"forceinline": True})(_overload_whole_numbers)
