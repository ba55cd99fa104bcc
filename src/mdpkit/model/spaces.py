"""The sets of a model's states, actions, observations or events: their names, and each name's position."""

from __future__ import annotations

import keyword
import math
import operator
from collections import Counter, namedtuple
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import count as counter, islice, product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdpkit.errors import ModelError
from mdpkit.model.arrays import MAX_TRANSITIONS, Integers

SpaceLike: TypeAlias = int | Sequence[Any] | NDArray[Any] | Mapping[str, int | range]

SUGGESTION_POOL = 20_000  # names searched for a near miss; more would delay the error


class Space(Sequence[Any]):
    """An immutable sequence of distinct names that finds a name's position in constant time.

    A subclass that computes its names, such as the cells of a grid, overrides `__len__`,
    `__getitem__`, `__iter__` and `find`.
    """

    def __init__(self, names: Iterable[Hashable], kind: str = "state") -> None:
        self.kind = kind
        listed = names.tolist() if isinstance(names, np.ndarray) else names
        self.items: Sequence[Any] = listed if isinstance(listed, range) else tuple(listed)

    @staticmethod
    def checked(names: Iterable[Hashable] | None, count: int, kind: str) -> Space:
        """A user's names for `count` things, or 0, 1, 2, ... if there are none."""
        if names is None:
            return Space(range(count), kind)
        result = Space(names, kind)
        if len(result) != count:
            raise ModelError(f"there are {count} {kind}s but {len(result)} {kind} names")
        if len(result._positions) < count:
            repeated = Counter(result).most_common(1)[0][0]
            raise ModelError(f"two {kind}s are called {repeated!r}; give each its own name")
        return result

    def find(self, name: Any) -> int | None:
        """The position of `name`, or None."""
        if isinstance(self.items, range):
            name = name.item() if isinstance(name, np.generic | np.ndarray) and name.ndim == 0 else name
            whole = isinstance(name, int) or (isinstance(name, float) and name.is_integer())
            return self.items.index(int(name)) if whole and int(name) in self.items else None
        try:
            return self._positions.get(name)
        except TypeError:  # unhashable
            return None

    def index(self, name: Any, start: int = 0, stop: int | None = None) -> int:
        """The position of `name`. An unknown name is an error that suggests the nearest."""
        position = self.find(name)
        if position is None:
            raise ModelError(f"there is no {self.kind} {name!r}{suggestion(name, self)}")
        return position

    def from_text(self, text: str) -> Any:
        """The name that prints as `text`, for names typed at a command line or read from a file."""
        if text in self:
            return text
        if text.isdecimal() and len(text) < 20 and int(text) in self:
            return int(text)
        return self[self.index(self._by_text.get(text, text))]

    def positions_of(self, names: Sequence[Any]) -> Integers:
        """The position of each of `names`, or -1. A name from a file matches the one that prints as it."""
        if self == names:
            return np.arange(len(self))
        found = [self.find(name) for name in names]
        if found.count(None) == len(found) and len(self._by_text) == len(self):
            found = [self.find(self._by_text.get(str(name).strip(), name)) for name in names]
        return np.array([-1 if position is None else position for position in found], np.int64)

    @cached_property
    def _by_text(self) -> dict[str, Any]:
        return {str(name).strip(): name for name in self}

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {name: position for position, name in enumerate(self.items)}

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, position: Any) -> Any:
        return self.items[position]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __contains__(self, name: object) -> bool:
        return self.find(name) is not None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence):
            return NotImplemented
        return self is other or (len(self) == len(other) and all(map(operator.eq, self, other)))

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, islice(self, 12)))
        return f"[{shown}, ... {len(self):,} in all]" if len(self) > 12 else f"[{shown}]"


def suggestion(name: Any, known: Iterable[Any], cutoff: float = 0.6) -> str:
    """'; did you mean ...?' with the known name nearest to `name`, or '' if none is near."""
    from difflib import get_close_matches

    by_text = {str(other).casefold(): other for other in islice(known, SUGGESTION_POOL)}
    text = str(name).casefold()
    nearest = [other for other in by_text if _without_zeros(other) == _without_zeros(text)]
    nearest = nearest or get_close_matches(text, by_text, n=1, cutoff=cutoff)
    return f"; did you mean {by_text[nearest[0]]!r}?" if nearest else ""


def _without_zeros(text: str) -> str:
    """The same for 7, 007 and 7.0, which spreadsheets turn into each other."""
    return text.removesuffix(".0").lstrip("0")


MAX_LISTED = 1000  # Numba's limit on the length of a tuple
MAX_VARIABLES = 64


@dataclass(frozen=True, eq=False, repr=False)
class ProductSpace(Space):
    """Every combination of some integer variables, with the last varying fastest.

    Members are named tuples, or plain ones if there are no `variables`. Look-ups
    also take a plain tuple, or a mapping from variables to values.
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
        if hasattr(name, "_fields") and set(name._fields) == set(self.variables):  # perhaps in another order
            name = name._asdict()
        if isinstance(name, Mapping):
            name = [name[key] for key in self.variables] if set(name) == set(self.variables) else None
        try:
            position = 0
            for number, span in zip(
                name if isinstance(name, tuple | list) else np.atleast_1d(name), self.ranges, strict=True
            ):
                position = position * len(span) + span.index(
                    number if type(number) is int else operator.index(number + 0)
                )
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
        members = product(*self.ranges)
        return map(point_class(self.variables)._make, members) if self.variables else members

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ProductSpace):
            return super().__eq__(other)
        reordered = self.variables != other.variables and set(self.variables) == set(other.variables)
        return self.ranges == other.ranges and not reordered


def space(given: Any, kind: str) -> Space:
    """The set described by a count, a range, a mapping from variables to either, or a list."""
    if isinstance(given, Mapping):
        _check_variables(given, kind)
        ranges = tuple(_as_range(span, f"the {kind} variable {name}") for name, span in given.items())
        names: Space = ProductSpace(tuple(given), ranges, kind)
    elif isinstance(given, list | tuple | np.ndarray | range) and kind != "state" and len(given):
        ranges, names = (), Space(given, kind) if isinstance(given, range) else _listed(given, kind)
    else:
        ranges = (_as_range(given, f"`{kind}s`"),)
        names = Space(ranges[0], kind)
    if (count := math.prod(span.stop - span.start for span in ranges)) > MAX_TRANSITIONS:
        raise ModelError(f"there are {count:,} {kind}s; the limit is {MAX_TRANSITIONS:,}")
    return names


def limits(names: Space) -> str:
    """The bounds of a set of states, for messages."""
    variables = names.variables if isinstance(names, ProductSpace) else ("the state",)
    spans = zip(variables or (f"part {at}" for at in counter()), ranges_of(names), strict=False)
    return ", ".join(f"{name} is from {span[0]} to {span[-1]}" for name, span in spans)


def ranges_of(states: Space) -> tuple[range, ...]:
    return states.ranges if isinstance(states, ProductSpace) else (states.items,)  # type: ignore[return-value]


@cache
def point_class(variables: tuple[str, ...]) -> Any:
    methods = {
        "__slots__": (),
        "__repr__": lambda self: f"({', '.join(map('{}={}'.format, variables, self))})",
        "__reduce__": lambda self: (_point, (variables, tuple(self))),
    }
    return type("Point", (namedtuple("Point", variables),), methods)


def _point(variables: tuple[str, ...], numbers: Any) -> Any:
    return point_class(variables)._make(numbers) if variables else tuple(numbers)


def _check_variables(given: Mapping[Any, Any], kind: str) -> None:
    if not 0 < len(given) <= MAX_VARIABLES:
        raise ModelError(f"there are {len(given)} {kind} variables; give from 1 to {MAX_VARIABLES}")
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


def _listed(given: Any, kind: str) -> Space:
    items = given.tolist() if isinstance(given, np.ndarray) else given
    names = Space.checked(
        [tuple(item) if isinstance(item, list) else item for item in items], len(items), kind
    )
    if all(isinstance(item, int | float | np.number) for item in names):
        return names
    forms = {tuple(map(type, item)) if isinstance(item, tuple) else type(item) for item in names}
    if len(forms) > 1 or len(names) > MAX_LISTED:
        raise ModelError(
            f"the {kind}s are {names}; a list must hold numbers, or up to {MAX_LISTED:,} strings or "
            "tuples of one form"
        )
    return names
