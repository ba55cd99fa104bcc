"""Compiled functions against the interpreter: each gives Python's result, or raises."""

import itertools
import math
import random

import numpy as np
import pytest

from mdpkit.jit.foreign import compile_foreign

INTS = [0, 1, -1, 2, -2, 3, 7, -10, 40, 63, 64, 2**31, 2**53 + 1, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, 0.5, -0.5, 2.5, 2.675, -8.0, 0.1, 1234.5678, 2.0**53, 1e300, -1e-300, math.inf, math.nan]
OUTSIDE = {
    "math": math,
    "np": np,
    "A": [1, 2],
    "B": [10, 20],
    "MIXED": [1, 2.5],
    "U8": np.array([0, 200], np.uint8),
    "I32": np.array([-5, 2**31 - 1], np.int32),
    "U64": np.array([3, 2**64 - 1], np.uint64),
    "F32": np.array([0.1, 0.5], np.float32),
    "FLAGS": np.array([False, True]),
    "GAMMA": 2,
}


def power(base, exponent):
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1 and exponent > 2000:
        raise OverflowError("too large to wait for")
    return base**exponent


def shift(number, places):
    return number << min(places, 2000)


def outcome(function, *args):
    try:
        with np.errstate(all="ignore"):
            return function(*args)
    except (ArithmeticError, ValueError, TypeError):
        return None


def share_compiled(expressions):
    """Check each on every edge value. Returns the share of Python's small results that were compiled."""
    branches = "".join(f"    if k == {k}: return ({text}),\n" for k, text in enumerate(expressions))
    source = f"def f(k, i, j, x, y):\n{branches}    raise ValueError"
    exec(source, python := {**OUTSIDE, "power": power, "shift": shift})
    exec(source.replace("(power(", "(pow(").replace("shift(", "lshift("), names := dict(OUTSIDE))
    exec("def power(a, b): return a ** b", names)
    exec("def lshift(a, b): return a << b", names)
    compiled = compile_foreign(names["f"], 0, 0, 0, 0.0, 0.0)
    pairs = zip(itertools.product(INTS, INTS), itertools.cycle(itertools.product(FLOATS, FLOATS)))
    answered = []
    for (ints, floats), (k, text) in itertools.product(pairs, enumerate(expressions)):
        right, got = (outcome(f, k, *ints, *floats) for f in (python["f"], compiled))
        if got is not None:
            assert right is not None, (text, ints, floats, got)
            assert got == right or (got[0] != got[0] and right[0] != right[0]), (text, ints, floats)
        if right is not None and max(map(abs, ints)) < 8:
            answered.append(got is not None)
    return np.mean(answered)


@pytest.mark.parametrize(
    "expressions",
    [
        "i + j; i - j; i * j; i // j; i % j; -i; ~i; abs(i); shift(i, j); "
        "i >> j; i ** 2; i ** 3; sum((i, j, i))",
        "int(x); round(x); math.floor(x); math.ceil(i); round(i); "
        "round(i, 1); np.power(i % 5, j % 5 - 1); divmod(i, j)[0]; int(i == x)",
        "(i > 0) + (j > 0); (i > 0) - (j > 0); ~(i > 0); -(i > 0); "
        "(i > 0) * j; abs(i > 0); int(float(i > 0)); (i > 0) << 2",
        "x ** y; x ** 3; x / y; x // y; x % y; round(x, 2); round(x, ndigits=1); "
        "min(x, y); max(x, y); max(0.0, x)",
        "math.sqrt(x); math.log(x); math.exp(x); math.pow(x, y); math.acos(x); math.sin(x); math.log(i)",
        "i ** (1 - 2); power(j % 5, 1 - GAMMA); power(2, -(i % 70)); "
        "power(i % 9 - 4, j % 7 - 3); MIXED[i % 2] / 2",
        "(A + B)[i % 2]; len(A * 2); len(A[1:] + B); A[i % 2] + B[j % 2]; "
        "sum(A); max(B); len(A); int(i in A)",
        "U8[i % 2] - 1; U8[i % 2] + U8[j % 2]; -U8[i % 2]; I32[i % 2] + 1; "
        "U64[i % 2] % 7; int(U8[i % 2]) * j",
        "int(FLAGS[i % 2] + FLAGS[j % 2]); int(~FLAGS[i % 2]); int(F32[i % 2] == 0.1); int((U8 - 1)[i % 2])",
    ],
)
def test_each_operation_gives_what_python_gives(expressions):
    assert share_compiled(expressions.split("; ")) > 0.3


def generated(rng, depth):
    if not depth:
        return rng.choice(["i", "j", "i", "j", "2", "3", "-7", "GAMMA", "(i < j)", "B[j % 2]"])
    forms = "{} + {}; {} - {}; {} * {}; {} // {}; {} % {}; {} ** 2; shift({}, {}); {} >> {}; {} & {}"
    form = rng.choice(
        [*forms.split("; "), "-{}", "abs({})", "min({}, {})", "{} if i > 2 else {}", "power({}, abs({}))"]
    )
    return "(" + form.format(*(f"({generated(rng, rng.randrange(depth))})" for _ in range(2))) + ")"


@pytest.mark.parametrize("seed", range(2))
def test_generated_expressions_give_what_python_gives(seed):
    rng = random.Random(seed)
    assert share_compiled([generated(rng, 4) for _ in range(20)]) > 0.9


def test_a_variable_that_was_never_assigned_is_not_zero():
    def f(n):
        for turn in range(n):
            if turn == 2:
                found = 5
        return found + 1

    compiled = compile_foreign(f, 0)
    assert compiled(4) == 6
    with pytest.raises(UnboundLocalError):
        compiled(2)


def test_inner_functions_and_comprehensions_are_checked_too():
    def apply(function, n):
        return function(n)

    def f(k, n):
        def inner(m):
            return m * m

        if k == 0:
            return apply(inner, n)
        return apply(lambda m: m * m, n) if k == 1 else inner(n) if k == 2 else [m * m for m in (n, n)][1]

    compiled = compile_foreign(f, 0, 0)
    for k in range(4):
        assert compiled(k, 3) == 9
        with pytest.raises(OverflowError):
            compiled(k, 2**32)


def test_an_except_clause_does_not_swallow_a_check():
    def f(n):
        try:
            return 10**n // 10 ** (n - 1)
        except Exception:
            return -1

    compiled = compile_foreign(f, 0)
    assert compiled(3) == 10
    with pytest.raises(ArithmeticError):
        compiled(30)


def test_rounding_to_digits():
    compiled = compile_foreign(lambda x, digits: round(x, digits), 0.0, 0)
    cases = [(n / 1000, digits) for n in range(-3000, 3000) for digits in range(3)]
    answers = [(outcome(compiled, *case), round(*case)) for case in cases]
    assert all(got in (None, right) for got, right in answers)
    assert np.mean([got is None for got, _ in answers]) < 0.03


def test_a_variable_may_hold_a_list_or_an_array():
    listed, array = [1, 2], np.array([3, 4])
    compiled = compile_foreign(lambda k: (listed if k else array)[0] + (array * listed)[1], 0)
    assert (compiled(0), compiled(1)) == (11, 9)
