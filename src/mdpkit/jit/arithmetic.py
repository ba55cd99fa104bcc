"""Python's arithmetic for users' compiled functions: each operation gives Python's result, or raises.

Numba's own integers wrap round, its `2 ** -1` is 0, and its `math` returns NaN where Python raises.
An exception here need not be one in Python. It means that only the interpreter can tell the result.
"""

import math
import operator as op
from functools import cache, partial
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from mdpkit.jit import internals
from mdpkit.jit.internals import Function, ListType, checked_add, checked_mul, checked_sub, fma

WHOLE = types.Integer, types.Boolean
REAL = *WHOLE, types.Float
TO_INT = int, round, math.floor, math.ceil, math.trunc
EXACT = 2.0**53  # floats hold every integer below this
POWERS_OF_TEN = np.array([float(10**digits) for digits in range(23)])  # all that are exact


class Inexact(ArithmeticError):
    """Compiled code might not give what Python gives."""


class NegativePower(Inexact):
    """A power that was compiled as an int is a fraction."""


class Site(NamedTuple):
    """What is known of one operation in a function, besides its arguments' types."""

    function: Any
    fraction: bool  # `int ** int` is compiled as a float
    numpy_bools: bool  # a bool may be NumPy's
    numpy_ints: bool  # an integer that is not an int64 is NumPy's


def _jit(function: Function) -> Function:
    return numba.njit(**internals.CALLEE)(function)  # type: ignore[no-any-return]


# Operations on 64-bit integers


@_jit
def _power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise NegativePower("an integer has a negative exponent")
    result = 1
    while exponent > 1:
        if exponent & 1:
            result = checked_mul(result, base)
        base, exponent = checked_mul(base, base), exponent >> 1
    return checked_mul(result, base) if exponent else result


@_jit
def _left_shift(number: int, places: int) -> int:
    if not 0 <= places < 64 or (number << places) >> places != number:
        raise OverflowError("a shift is negative, or needs over 64 bits")
    return number << places


@_jit
def _right_shift(number: int, places: int) -> int:
    if places < 0:
        raise Inexact("a shift is negative")
    return number >> min(places, 63)


@_jit
def _round_whole(number: int, digits: int = 0) -> int:
    if digits < 0:
        raise Inexact("an integer is rounded to tens")
    return number


_floor_divide = _jit(lambda a, b: checked_sub(0, a) if b == -1 else a // b)
_same = _jit(lambda a: a)

ON_INTEGERS: dict[Any, Function] = {
    op.add: checked_add,
    op.sub: checked_sub,
    op.mul: checked_mul,
    op.floordiv: _floor_divide,
    op.mod: op.mod,
    op.pow: _power,
    op.lshift: _left_shift,
    op.rshift: _right_shift,
    op.neg: _jit(lambda a: checked_sub(0, a)),
    op.invert: op.invert,
    abs: _jit(lambda a: checked_sub(0, a) if a < 0 else a),
    divmod: _jit(lambda a, b: (_floor_divide(a, b), a % b)),
    round: _round_whole,
    float: _jit(lambda a: np.float64(a)),
    **dict.fromkeys((op.pos, int, math.floor, math.ceil, math.trunc), _same),
}


@_jit
def _widened(number: Any) -> Any:
    if number > 0 > np.int64(number):
        raise OverflowError("an integer needs over 64 bits")
    return np.int64(number)


def _on_integers(function: Any, kinds: tuple[Any, ...], site: Site) -> Function:
    exact = ON_INTEGERS[function]
    if all(kind == types.int64 for kind in kinds):
        return exact
    if len(kinds) == 1:
        wide = _jit(lambda a: exact(_widened(a)))
    else:
        wide = _jit(lambda a, b: exact(_widened(a), _widened(b)))
    bools = all(kind == types.boolean for kind in kinds)
    if not (site.numpy_bools if bools else site.numpy_ints) or function in (*TO_INT, float, divmod):
        return wide
    if all(kind == types.uint64 for kind in kinds):  # as in a hash, which is meant to wrap round
        return function  # type: ignore[no-any-return]
    if bools:
        # NumPy's True + True and ~True are not Python's, and Numba has one type for both.
        return _unless(lambda *args: args[0] == args[-1] and (args[0] or len(args) == 1), wide, len(kinds))
    narrow = [str(kind) for kind in kinds if kind not in (types.int64, types.boolean)]
    dtype = np.result_type(*narrow or ["int64"])
    if dtype.kind == "f":
        return _unless(lambda *args: True, wide, len(kinds))
    # NumPy keeps the narrow type. Larger ones are widened here, so that they mix with a state's variables.
    fitted, result = dtype.type, dtype.type if dtype.itemsize < 4 else np.int64

    def fitting(*args: Any) -> Any:
        number = wide(*args)
        if fitted(number) != number:
            raise OverflowError("an integer does not fit its NumPy type")
        return result(number)

    return _spread(fitting, len(kinds))


@_jit
def _total(numbers: Any, start: int = 0) -> int:
    for number in numbers:
        start = checked_add(start, _widened(number))
    return start


# Operations on floats


@_jit
def _real_power(base: float, exponent: float) -> float:
    result: float = np.float64(base) ** np.float64(exponent)
    if not math.isfinite(result) and math.isfinite(base) and math.isfinite(exponent):
        raise Inexact("a power is complex, or out of range")
    return result


@_jit
def _fraction(base: int, exponent: int) -> float:
    result = _real_power(base, exponent)
    if abs(result) >= EXACT:
        raise OverflowError("an integer is too large for a float to hold exactly")
    return result  # type: ignore[no-any-return]


@_jit
def _round_digits(number: float, digits: int) -> float:
    if not math.isfinite(number):
        return number
    if not 0 <= digits < len(POWERS_OF_TEN):
        raise Inexact("a number is rounded to tens, or to over 22 digits")
    scale = POWERS_OF_TEN[digits]
    scaled = number * scale
    whole = np.rint(scaled)
    # Scaling misleads only where it rounds onto a tie. There NumPy's floats may differ from Python's.
    is_tie = abs(scaled - whole) == 0.5
    if abs(scaled) >= EXACT / 2 or (is_tie and fma(number, scale, -scaled) * (scaled - whole) > 0):
        raise Inexact("a number is rounded too near a tie")
    return whole / scale  # type: ignore[no-any-return]


# Python keeps the first of two numbers if either is NaN.
_smaller, _larger = _jit(lambda a, b: b if b < a else a), _jit(lambda a, b: b if b > a else a)


def _in_domain(function: Function) -> Function:
    def checked(*args: Any) -> Any:
        result = function(*args)
        if math.isnan(result) or (math.isinf(result) and math.isfinite(args[0])):
            raise Inexact("a function of `math` is out of its domain or range")
        return result

    return checked


def _on_floats(function: Any, kinds: tuple[Any, ...]) -> Function:
    if function is op.pow:
        return _real_power
    if function is round and len(kinds) == 2:
        return _round_digits
    if function in (op.mod, op.floordiv, divmod, *TO_INT):
        # Such a float may stand for an int, as when a variable holds both.
        return _unless(lambda *args: not abs(args[0]) < EXACT or math.isinf(args[-1]), function, len(kinds))
    if function in COMPARISONS and kinds[0] != kinds[1]:
        if types.float32 in kinds:  # NumPy rounds a Python float to match
            return _unless(lambda a, b: a != b and np.float32(a) == np.float32(b), function, 2)
        return _unless(lambda a, b: a == b and abs(a) >= EXACT, function, 2)
    return function  # type: ignore[no-any-return]


# The choice among them

IN_PLACE = {
    getattr(op, f"i{name}"): getattr(op, name)
    for name in ("add", "sub", "mul", "floordiv", "mod", "pow", "lshift", "rshift")
}
COMPARISONS = op.eq, op.ne, op.lt, op.le, op.gt, op.ge
PARTIAL = (  # those of `math` that raise for some floats
    "acos acosh asin atanh cos cosh exp exp2 expm1 gamma ldexp lgamma log log10 log1p log2 pow sin sinh "
    "sqrt tan"
)
MATH = [getattr(math, name) for name in PARTIAL.split()]
CHECKED = {*ON_INTEGERS, *IN_PLACE, *COMPARISONS, *MATH, pow, np.power, sum, min, max, bool, op.not_}


@cache
def _implementation(site: Site, *kinds: Any) -> Function:
    given = site.function
    function = op.pow if given is pow else IN_PLACE.get(given, given)
    if function is np.power:
        return _power if kinds == (types.int64, types.int64) else np.power
    if function is sum:
        items = getattr(kinds[0], "dtype", None) if getattr(kinds[0], "ndim", 1) == 1 else None
        return _total if all(isinstance(kind, WHOLE) for kind in (items, *kinds[1:])) else sum
    if len(kinds) <= 2 and function not in (min, max) and _differ_as_arrays(function, kinds):
        return _unless(lambda *args: True, given, len(kinds))
    if len(kinds) > 2 or not all(isinstance(kind, REAL) for kind in kinds):
        return given  # type: ignore[no-any-return]
    if function in (min, max) and len(kinds) == 2:
        return _smaller if function is min else _larger
    if function in MATH:
        return _spread(_in_domain(function), len(kinds))
    if any(isinstance(kind, types.Float) for kind in kinds):
        return _on_floats(function, kinds)
    if function is op.pow and site.fraction:
        return _fraction
    return _on_integers(function, kinds, site) if function in ON_INTEGERS else function


def _differ_as_arrays(function: Any, kinds: tuple[Any, ...]) -> bool:
    """Lists are not added element by element, and Numba widens the integers that NumPy keeps narrow."""
    dtypes = [
        kind.dtype for kind in kinds if isinstance(kind, types.Array) and not isinstance(kind, ListType)
    ]
    if not dtypes:
        return any(isinstance(kind, ListType) for kind in kinds)
    narrow = (isinstance(each, types.Integer) and (each.bitwidth < 32 or not each.signed) for each in dtypes)
    return function in ON_INTEGERS and any(narrow)


def _unless(is_doubtful: Function, function: Function, count: int) -> Function:
    doubtful = _jit(is_doubtful)

    def guarded(*args: Any) -> Any:
        if doubtful(*args):
            raise Inexact("an operation may have another result in Python")
        return function(*args)

    return _spread(guarded, count)


def _spread(function: Function, count: int) -> Function:
    """Compile a function of `*args` as one of so many arguments, which is how operators are called."""
    jitted = _jit(function)
    return _jit(lambda a: jitted(a)) if count == 1 else _jit(lambda a, b: jitted(a, b))


@cache
def _stub(site: Site) -> Function:
    return internals.dispatched(site.function.__name__, partial(_implementation, site))


@cache
def checking(*, fractions: bool, in_kernel: bool = False) -> dict[str, Any]:
    """Numba's options. With `fractions`, `int ** int` is a float if the exponent may be negative.

    An interpreted kernel reads its arrays as Python's numbers, whatever their types.
    """

    def substitute(function: Any, last: Any, sources: list[Any]) -> Function | None:
        if not callable(function) or function not in CHECKED:
            return None
        fraction = function in (pow, op.pow, op.ipow) and (last < 0 if isinstance(last, int) else fractions)
        numpy = any(map(_may_be_numpy, sources))
        return _stub(Site(function, fraction, numpy, numpy or not in_kernel))

    return {"pipeline_class": internals.rewriting(substitute), "boundscheck": True, "error_model": "python"}


def _may_be_numpy(value: Any) -> bool:
    """Whether what is computed from this outside value may be one of NumPy's scalars."""
    if isinstance(value, tuple):
        return any(map(_may_be_numpy, value))
    module = getattr(value, "__module__", None)
    return not (type(value) in (bool, int, float, str) or value is math or module in ("builtins", "math"))
