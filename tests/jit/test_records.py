from typing import NamedTuple

import pytest

import mdpkit as mk
from mdpkit.jit import forced, kernel, optional
from mdpkit.jit.records import Parts

SCALE = 2.0


@optional
def offset(part):
    return 100.0


@kernel
def apply(part, x):
    return part.of(x) + offset(part)


def compiled(part, x):
    parts = Parts(part)
    with forced("compiled"):
        return parts.form(apply, 1)(*parts.adopted, x)


def test_records_of_one_name_are_told_apart():
    class Part(NamedTuple):
        def of(self, x):
            return x + 1

    first = Part()

    class Part(NamedTuple):
        def of(self, x):
            return x + 2

        def offset(self):
            return 0.0

    assert (compiled(first, 1.0), compiled(Part(), 1.0)) == (102, 3)


def test_a_changed_global_is_seen(monkeypatch):
    class Part(NamedTuple):
        def of(self, x):
            return SCALE * x

    assert compiled(Part(), 1.0) == 102
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert compiled(Part(), 1.0) == 103


def test_what_cannot_be_compiled_is_explained():
    class Part(NamedTuple):
        def of(self, x):
            return x.nonsense

    with pytest.raises(mk.ModelError, match="plain class"):
        compiled(Part(), 1.0)


def test_records_without_fields_are_neither_equal_nor_false():
    assert mk.QLearning() and mk.QLearning() == mk.QLearning() != mk.Sarsa()
    assert len({mk.QLearning(), mk.Sarsa(), mk.Sarsa()}) == 2


def test_a_users_methods_have_pythons_arithmetic():
    class Part(NamedTuple):
        table: tuple = (1.0, 2.0, 3.0)

        def of(self, n):
            return 2**-n + self.at(n % 2) + n * n

        def at(self, place, scale=1.0):
            return scale * self.table[2**place]

        def offset(self):
            return 4**-1

    assert compiled(Part(), 3) == Part().of(3) + 0.25 == 12.375
    with pytest.raises(mk.ModelError, match=r"OverflowError.*plain class"):
        compiled(Part(), 2**32)
