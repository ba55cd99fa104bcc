"""Sets of states, actions or events, and the arithmetic between their members and their positions."""

from __future__ import annotations

import keyword
import math
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.jit.tuples import labelled, replaced, whole_numbers
from mdpkit.model.names import Names
from mdpkit.model.types import MAX_TRANSITIONS, Integers

MOST_LISTED = 1000  # Numba's limit on the length of a tuple
MOST_VARIABLES = 64


@dataclass(frozen=True, eq=False, repr=False)
class Box(Names):
    """Every combination of some integer variables, with the last varying fastest.

    Members are named tuples. Look-ups also take a plain tuple, or a mapping from variables to values.
    """

    variables: tuple[str, ...]
    ranges: tuple[range, ...]
    kind: str = "state"

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """`values.reshape(shape)` has an axis for each variable."""
        return tuple(map(len, self.ranges))

    def columns(self) -> dict[str, Integers]:
        """Each variable's value in every member, as for a data frame."""
        grids = np.meshgrid(*self.ranges, indexing="ij")
        return {name: grid.ravel() for name, grid in zip(self.variables, grids, strict=True)}

    def find(self, name: Any) -> int | None:
        if set(getattr(name, "_fields", ())) == set(self.variables):  # perhaps in another order
            name = name._asdict()
        if isinstance(name, Mapping):
            name = [name[key] for key in self.variables] if set(name) == set(self.variables) else None
        try:
            position = 0
            for number, span in zip(whole_numbers(name), self.ranges, strict=True):
                position = position * len(span) + span.index(number)
        except (TypeError, ValueError):
            return None
        return position

    def index(self, name: Any, start: int = 0, stop: int | None = None) -> int:
        if (position := self.find(name)) is None:
            raise ModelError(f"there is no {self.kind} {name!r}; {limits(self)}")
        return position

    def from_text(self, text: str) -> Any:
        parts = [part.rpartition("=") for part in text.strip("() ").split(",")]
        try:
            numbers = [int(number) for _, _, number in parts]
        except ValueError:
            return self[self.index(text)]
        keys = [key.strip() for key, _, _ in parts]
        return self[self.index(dict(zip(keys, numbers, strict=True)) if any(keys) else numbers)]

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return tuple(map(self.__getitem__, range(len(self))[position]))
        digits = np.unravel_index(range(len(self))[position], self.shape)
        return _point(self.variables, [span[digit] for span, digit in zip(self.ranges, digits, strict=True)])

    def __iter__(self) -> Iterator[Any]:
        return map(_point_class(self.variables)._make, product(*self.ranges))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Box):
            return super().__eq__(other)
        reordered = self.variables != other.variables and set(self.variables) == set(other.variables)
        return self.ranges == other.ranges and not reordered


def space(given: Any, kind: str) -> Names:
    """The set described by a count, a range, a mapping from variables to either, or a list."""
    if isinstance(given, Mapping):
        _check_variables(given, kind)
        ranges = tuple(_as_range(span, f"the {kind} variable {name}") for name, span in given.items())
        names: Names = Box(tuple(given), ranges, kind)
    elif isinstance(given, list | tuple | np.ndarray | range) and kind != "state" and len(given):
        ranges, names = (), Names(given, kind) if isinstance(given, range) else _listed(given, kind)
    else:
        ranges = (_as_range(given, f"`{kind}s`"),)
        names = Names(ranges[0], kind)
    if (count := math.prod(span.stop - span.start for span in ranges)) > MAX_TRANSITIONS:
        raise ModelError(f"there are {count:,} {kind}s; the limit is {MAX_TRANSITIONS:,}")
    return names


def limits(names: Names) -> str:
    """The bounds of a set of states, for messages."""
    variables = names.variables if isinstance(names, Box) else ("the state",)
    spans = zip(variables, ranges_of(names), strict=True)
    return ", ".join(f"{name} is from {span[0]} to {span[-1]}" for name, span in spans)


def ranges_of(states: Names) -> tuple[range, ...]:
    return states.ranges if isinstance(states, Box) else (states.items,)  # type: ignore[return-value]


def decoder(names: Names) -> Callable[[int], Any]:
    """A function that can be compiled, from a position to its member."""
    if not isinstance(names, Box):
        if isinstance(names.items, range):
            first, step = names.items.start, names.items.step
            return lambda position: first + step * position
        items = list(names.items)
        return lambda position: items[position]
    lows, sizes, kind = tuple(span.start for span in names.ranges), names.shape, _point_class(names.variables)
    strides = tuple(math.prod(sizes[place + 1 :]) for place in range(len(sizes)))

    def decode(position: int) -> Any:
        numbers = lows
        for place in range(len(lows)):  # unsigned division is the faster
            digit = np.uint64(position) // np.uint64(strides[place]) % np.uint64(sizes[place])
            numbers = replaced(numbers, place, lows[place] + np.int64(digit))  # type: ignore[arg-type]
        return labelled(kind, numbers)

    return decode


def encoder(states: Names) -> Callable[[Any], int]:
    """A function that can be compiled, from a state to its position, or to -1 if there is no such state."""
    lows, sizes = zip(*((span.start, len(span)) for span in ranges_of(states)), strict=True)

    def encode(state: Any) -> int:
        numbers = whole_numbers(state)
        if len(numbers) != len(lows):
            return -1
        position, inside = 0, True
        for place in range(len(lows)):
            digit = np.int64(numbers[place]) - lows[place]
            inside &= np.uint64(digit) < np.uint64(sizes[place])  # type: ignore[assignment]
            position = position * sizes[place] + digit
        return position if inside else -1

    return encode


@cache
def _point_class(variables: tuple[str, ...]) -> Any:
    methods = {
        "__slots__": (),
        "__repr__": lambda self: f"({', '.join(map('{}={}'.format, variables, self))})",
        "__reduce__": lambda self: (_point, (variables, tuple(self))),
    }
    return type("Point", (namedtuple("Point", variables),), methods)


def _point(variables: tuple[str, ...], numbers: Any) -> Any:
    return _point_class(variables)._make(numbers)


def _check_variables(given: Mapping[Any, Any], kind: str) -> None:
    if not 0 < len(given) <= MOST_VARIABLES:
        raise ModelError(f"there are {len(given)} {kind} variables; give from 1 to {MOST_VARIABLES}")
    for name in given:
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name[0] == "_":
            raise ModelError(f"{name!r} cannot name a {kind} variable; use a Python name, such as 'stock'")


def _as_range(given: Any, what: str) -> range:
    span = range(given) if isinstance(given, int | np.integer) else given
    if not isinstance(span, range) or span.step != 1 or not -(2**62) < span.start < span.stop < 2**62:
        raise ModelError(
            f"{what} is {given!r:.60}; it must be a count above 0, or a range in steps of 1 such as "
            "range(-5, 6). Several variables go in a dict, as in {'stock': 21, 'season': 4}"
        )
    return span


def _listed(given: Any, kind: str) -> Names:
    items = given.tolist() if isinstance(given, np.ndarray) else given
    names = Names.checked(
        [tuple(item) if isinstance(item, list) else item for item in items], len(items), kind
    )
    if all(isinstance(item, int | float | np.number) for item in names):
        return names
    forms = {tuple(map(type, item)) if isinstance(item, tuple) else type(item) for item in names}
    if len(forms) > 1 or len(names) > MOST_LISTED:
        raise ModelError(
            f"the {kind}s are {names}; a list must hold numbers, or up to {MOST_LISTED:,} strings or "
            "tuples of one form"
        )
    return names
