"""Every use of Numba's private parts and low-level API: the file to check against a new release.

It holds mechanisms only. What they are used for is decided in the modules that import it.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any, Protocol

import numba
import numpy as np
from numba import extending, types
from numba.core import caching, cgutils, compiler, compiler_machinery, errors, event, ir, registry, serialize
from numba.core.typed_passes import NopythonTypeInference
from numba.core.typing import templates
from numba.core.unsafe import eh

Function = Callable[..., Any]

# Without Numba's runtime a kernel cannot allocate, and so pays for no reference counts.
KERNEL = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
ENTRY_POINT = {"nogil": True, "no_cfunc_wrapper": True}
CALLEE = {"forceinline": True, "no_cpython_wrapper": True, **ENTRY_POINT}

NumbaError = errors.NumbaError
_typing = registry.cpu_target.typing_context


def is_known(function: Function) -> bool:
    """Whether Numba has its own implementation of this function."""
    _typing.refresh()
    with suppress(ValueError):
        return _typing.resolve_value_type(function) is not None
    return False


def _signature_of(function: Function, *kinds: Any) -> Any:
    """Type a call, which compiles the function if it is a jitted one."""
    return _typing.resolve_function_type(_typing.resolve_value_type(function), kinds, {})


def failed_call(error: Exception, function: Function) -> bool:
    """Whether compilation failed because this function has no form for its arguments."""
    return f">>> {function.__name__}(" in str(error)


def gist(error: Exception) -> str:
    """The first complaint, and the first place that is in the user's code."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    lines = [line.strip() for line in text.splitlines() if line.strip() and "mode pipeline" not in line]
    places = re.findall(r'File "(.*)", line (\d+):\n(?:def .*\n(?: *<source elided>\n)?(.*))?', text)
    places = [place for place in places if not re.search(r"(mdpkit[/\\](jit|model)|numba)[/\\]", place[0])]
    where = "".join(f" ({file}, line {line}: {source.strip()})" for file, line, source in places[:1])
    complaint = " ".join(lines[: 2 if lines and lines[0].endswith(":") else 1])
    return (complaint or repr(error)) + where.replace(": )", ")")


def on_compile(start: Callable[[bool], None], end: Callable[[], None]) -> None:
    """Call these around each compilation. `start` is told whether it is that of a kernel of ours."""

    def on_start(self: Any, started: Any) -> None:
        jitted = started.data["dispatcher"]
        start(jitted.targetoptions.get("_nrt") is False and jitted.py_func.__module__.startswith("mdpkit."))

    members = {"on_start": on_start, "on_end": lambda self, ended: end()}
    event.register("numba:compile", type("Listener", (event.Listener,), members)())


# The disk cache


class KernelStore(Protocol):
    def load(self, key: Any) -> Any: ...

    def save(self, key: Any, entry: Any) -> None: ...


dumps: Callable[[Any], bytes] = serialize.dumps


def enable_caching(jitted: Any, store_in: Callable[[str], KernelStore]) -> None:
    """Keep machine code in a store of ours, in the folder that Numba chooses, if any can be written."""
    with suppress(RuntimeError):
        jitted._cache = _Cache(jitted.py_func)
        jitted._cache._cache_file = store_in(jitted._cache.cache_path)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # such as a full disk
            super().save_overload(signature, result)


# Calls that are resolved by their arguments' types


def dispatched(name: str, choose: Callable[..., Function]) -> Function:
    """A function that compiles as `choose(*types of its arguments)`, with no wrapper to compile as well."""

    def stub(*args: Any) -> None: ...

    def typed(self: Any, args: Any, keywords: Any) -> Any:
        kinds = tuple(map(types.unliteral, args))
        found = _signature_of(choose(*kinds), *kinds)
        return found and templates.signature(found.return_type, *kinds)

    def lowered(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(context, builder, choose(*signature.args), signature.args, args)

    stub.__name__ = stub.__qualname__ = name
    template = type(name, (templates.AbstractTemplate,), {"key": stub, "generic": typed})
    templates.infer_global(stub, types.Function(template))
    extending.lower_builtin(stub, types.VarArg(types.Any))(lowered)
    registry.cpu_target.target_context.refresh()
    _typing.refresh()
    return stub


def _call(context: Any, builder: Any, function: Function, kinds: Any, args: Any) -> Any:
    signature = _signature_of(function, *kinds)
    if isinstance(packed := signature.args[-1], types.StarArgTuple | types.StarArgUniTuple):
        fixed = len(signature.args) - 1
        args = [*args[:fixed], context.make_tuple(builder, packed, args[fixed:])]
        kinds = [*kinds[:fixed], packed]
    omitted = signature.args[len(args) :]
    args, kinds = [*args, *map(context.get_constant_null, omitted)], [*kinds, *omitted]
    args = [context.cast(builder, *each) for each in zip(args, kinds, signature.args, strict=True)]
    return context.get_function(_typing.resolve_value_type(function), signature)(builder, args)


def resolve_methods(find: Callable[[type, str], Function | None]) -> None:
    """Read `named_tuple.name(...)` as a call of the overloaded function `find(its class, name)`.

    Numba's `overload_method` allows one signature for each name, which unrelated classes cannot share.
    """

    @cache
    def template_of(function: Function) -> type:
        def key() -> None: ...

        def typed(self: Any, args: Any, keywords: Any) -> Any:
            callee = self.context.resolve_value_type(function)
            return callee.get_call_type(self.context, (self.this, *args), keywords).as_method()

        def lowered(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if len(args) < len(signature.args):  # Numba leaves out a `self` that has no fields
                args = [context.get_constant_null(signature.args[0]), *args]
            return _call(context, builder, function, signature.args, args)

        extending.lower_builtin(key, types.VarArg(types.Any))(lowered)
        return type("Method", (templates.AbstractTemplate,), {"key": key, "generic": typed})

    def resolved(self: Any, kind: Any, name: str) -> Any:
        if (function := find(kind.instance_class, name)) is None:
            return None
        template = template_of(function)
        self.context.refresh()
        return types.BoundFunction(template, kind)

    members = {"key": types.BaseNamedTuple, "generic_resolve": resolved}
    extending.infer_getattr(type("Methods", (templates.AttributeTemplate,), members))


# Rewriting a function before it is typed

# From an operator or a called function, its last argument if that is a constant, and the outside values
# that its arguments are computed from, to the function to call in its place, if any.
Substitute = Callable[[Any, Any, list[Any]], Function | None]


def rewriting(substitute: Substitute) -> type:
    """A `pipeline_class` that substitutes operations, and raises at an unassigned variable or `except`."""

    class Rewrite(compiler_machinery.FunctionPass):  # type: ignore[misc]
        _name = f"mdpkit_{id(substitute)}"

        def __init__(self) -> None:  # abstract in the base
            super().__init__()

        def run_pass(self, state: Any) -> bool:
            _Rewriter(state.func_ir, substitute, Pipeline).run()
            return True

    class Pipeline(compiler.CompilerBase):  # type: ignore[misc]
        def define_pipelines(self) -> list[Any]:
            manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
            typing_at = [each for each, _ in manager.passes].index(NopythonTypeInference)
            manager.passes.insert(typing_at, (Rewrite, "substitute operations"))
            manager.finalize()
            return [manager]

    compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)(Rewrite)
    return Pipeline


class _Rewriter:
    """Works on static single assignment form, in which each variable has one definition."""

    def __init__(self, code: Any, substitute: Substitute, pipeline: type) -> None:
        self.code, self.substitute, self.pipeline = code, substitute, pipeline
        self.assignments = [each for block in code.blocks.values() for each in block.find_insts(ir.Assign)]
        self.definitions = {each.target.name: each.value for each in self.assignments}
        self.scope, self.outside = code.blocks[min(code.blocks)].scope, code.func_id.func.__globals__

    def run(self) -> None:
        flags = self.assigned_flags()
        for block in self.code.blocks.values():
            statements, block.body = block.body, []
            for statement in statements:
                self.rewrite(statement, block.body, flags)
        entry = self.code.blocks[min(self.code.blocks)].body
        for value in (True, False) if flags else ():
            entry.insert(0, ir.Assign(ir.Const(value, self.code.loc), flags[value], self.code.loc))

    def assigned_flags(self) -> dict[Any, Any]:
        """A flag for each variable that some path leaves unassigned, where Numba would read a zero."""
        joins = {name: value for name, value in self.definitions.items() if _is(value, "phi")}
        doubtful: set[Any] = {False}
        while more := {name for name, phi in joins.items() if doubtful & {*_incoming(phi)}} - doubtful:
            doubtful |= more
        return {name: self.variable() for name in (*doubtful, True)} if len(doubtful) > 1 else {}

    def rewrite(self, statement: Any, body: list[Any], flags: dict[Any, Any]) -> None:
        value: Any = getattr(statement, "value", None)
        loc = statement.loc
        target = statement.target.name if isinstance(statement, ir.Assign) else None
        if _is(value, "phi"):
            if target in flags:
                phi = ir.Expr.phi(loc)
                phi.incoming_blocks = list(value.incoming_blocks)
                phi.incoming_values = [flags.get(name, flags[True]) for name in _incoming(value)]
                body.append(ir.Assign(phi, flags[target], loc))
        else:
            for name in sorted({each.name for each in statement.list_vars()} & flags.keys() - {target}):
                self.emit(_require_assigned, [flags[name]], body, loc)
        if _is(value, "call") and self.constant(value.func) is eh.end_try_block:
            caught = self.emit(eh.exception_check, [], body, loc)
            body.append(statement)
            self.emit(_require_not_caught, [caught], body, loc)
            return
        if (
            isinstance(value, ir.Global)
            and value.name not in self.outside
            and extending.is_jitted(value.value)
        ):
            # An inner function that is passed on, which Numba has just jitted by itself.
            jitted = numba.njit(pipeline_class=self.pipeline, boundscheck=True)(value.value.py_func)
            statement.value = ir.Global(value.name, jitted, loc)
        function, args = self.operation(value)
        if args and (other := self.substitute(function, self.constant(args[-1]), list(self.sources(args)))):
            statement.value = self.call(other, args, body, loc, value.vararg if value.op == "call" else None)
        body.append(statement)

    def operation(self, value: Any) -> tuple[Any, list[Any]]:
        if _is(value, "binop") or _is(value, "inplace_binop"):
            return value.fn, [value.lhs, value.rhs]
        if _is(value, "unary"):
            return value.fn, [value.value]
        if _is(value, "call") and {name for name, _ in value.kws} <= {"ndigits", "start"}:
            return self.constant(value.func), [*value.args, *(each for _, each in value.kws)]
        return None, []

    def constant(self, variable: Any) -> Any:
        value = self.definitions.get(variable.name)
        if isinstance(value, ir.Var):
            return self.constant(value)
        if _is(value, "getattr") and isinstance(module := self.constant(value.value), ModuleType):  # type: ignore[union-attr]
            return getattr(module, value.attr, None)  # type: ignore[union-attr]
        return value.value if isinstance(value, ir.Const | ir.Global | ir.FreeVar) else None

    def sources(self, variables: list[Any]) -> Iterator[Any]:
        waiting, seen = list(variables), set()
        while waiting:
            if (name := waiting.pop().name) in seen:
                continue
            seen.add(name)
            value = self.definitions.get(name)
            if isinstance(value, ir.Global | ir.FreeVar):
                yield value.value
            elif isinstance(value, ir.Var):
                waiting.append(value)
            elif isinstance(value, ir.Expr):
                called = self.constant(value.func) if value.op == "call" else None
                waiting += (
                    [] if any(called is kind for kind in (int, float, bool, len)) else value.list_vars()
                )

    def variable(self) -> Any:
        return self.scope.make_temp(self.code.loc)

    def emit(self, function: Function, args: list[Any], body: list[Any], loc: Any) -> Any:
        call = self.call(function, args, body, loc)
        body.append(ir.Assign(call, result := self.variable(), loc))
        return result

    def call(self, function: Function, args: list[Any], body: list[Any], loc: Any, vararg: Any = None) -> Any:
        body.append(ir.Assign(ir.Global(function.__name__, function, loc), callee := self.variable(), loc))
        self.code._definitions[callee.name] = [body[-1].value]
        return ir.Expr.call(callee, args, (), loc, vararg=vararg)


def _is(value: Any, kind: str) -> bool:
    return isinstance(value, ir.Expr) and value.op == kind


def _incoming(phi: Any) -> list[Any]:
    """The names of the variables that meet here, with False for a path that assigns none."""
    return [isinstance(each, ir.Var) and each.name for each in phi.incoming_values]


def _assigned(flag: bool) -> None:
    if not flag:
        raise UnboundLocalError("a local variable was read before it was assigned")


def _not_caught(flag: bool) -> None:
    if flag:
        raise ArithmeticError("an `except` caught what may not be an error in Python")


_require_assigned, _require_not_caught = map(numba.njit(**CALLEE), (_assigned, _not_caught))


# Machine instructions


def _checked(instruction: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = getattr(builder, instruction)(*args)
        with builder.if_then(builder.extract_value(result, 1), likely=False):
            context.call_conv.return_user_exc(builder, OverflowError, ("an integer needs over 64 bits",))
        return builder.extract_value(result, 0)

    return extending.intrinsic(lambda typing, a, b: (types.int64(types.int64, types.int64), generate))


checked_add, checked_sub, checked_mul = (_checked(f"s{name}_with_overflow") for name in ("add", "sub", "mul"))


def _type_fma(typing: Any, a, b, c):  # type: ignore[no-untyped-def]
    return types.float64(*[types.float64] * 3), lambda _, builder, __, args: builder.fma(*args)


def _type_borrowed(typing: Any, given):  # type: ignore[no-untyped-def]
    def generate(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, value)
            array.meminfo = cgutils.get_null_value(array.meminfo.type)
            return array._getvalue()
        items = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        return context.make_tuple(builder, kind, [generate(context, builder, *item) for item in items])

    return given(given), lambda context, builder, _, args: generate(context, builder, given, args[0])


fma, borrowed = map(extending.intrinsic, (_type_fma, _type_borrowed))


# Outside lists


class ListArray(np.ndarray[Any, Any]):
    """A list of numbers, in the form that compiled code can read."""


class ListType(types.Array):  # type: ignore[misc]
    """Tells such a list, and its slices, from a real array."""

    def __init__(self, dtype: Any, layout: str = "C") -> None:
        super().__init__(dtype, 1, layout, readonly=True, name=f"list({dtype}, {layout})")

    def copy(self, **changes: Any) -> Any:
        plain = super().copy(**changes)
        return plain if plain.mutable or plain.ndim != 1 else ListType(plain.dtype, plain.layout)

    def unify(self, typing: Any, other: Any) -> Any:
        plain = super().unify(typing, other)
        return plain and ListType(plain.dtype, plain.layout)


extending.typeof_impl.register(ListArray)(lambda value, _: ListType(numba.from_dtype(value.dtype)))
extending.register_model(ListType)(extending.models.ArrayModel)


def _unchanged(context: Any, builder: Any, before: Any, after: Any, value: Any) -> Any:
    return value


for _kinds in ((ListType, types.Array), (types.Array, ListType), (ListType, ListType)):
    extending.lower_cast(*_kinds)(_unchanged)


# Tuples of whole numbers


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


@extending.infer_getattr
class _Labels(templates.AttributeTemplate):  # type: ignore[misc]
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
with_labels, as_int64s, with_item = map(extending.intrinsic, (_type_labelled, _type_converted, _type_chosen))
