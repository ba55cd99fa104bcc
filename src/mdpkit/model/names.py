"""The names of a model's states, actions or observations."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.types import Integers

SUGGESTION_POOL = 20_000  # names searched for a near miss; more would delay the error


class Names(Sequence[Any]):
    """An immutable sequence of distinct names that finds a name's position in constant time.

    A subclass that computes its names, such as the cells of a grid, overrides `__len__`,
    `__getitem__`, `__iter__` and `find`.
    """

    def __init__(self, names: Iterable[Hashable], kind: str = "state") -> None:
        self.kind = kind
        listed = names.tolist() if isinstance(names, np.ndarray) else names
        self.items: Sequence[Any] = listed if isinstance(listed, range) else tuple(listed)

    @staticmethod
    def checked(names: Iterable[Hashable] | None, count: int, kind: str) -> Names:
        """A user's names for `count` things, or 0, 1, 2, ... if there are none."""
        if names is None:
            return Names(range(count), kind)
        result = Names(names, kind)
        if len(result) != count:
            raise ModelError(f"there are {count} {kind}s but {len(result)} {kind} names")
        if len(result._positions) < count:
            repeated = Counter(result).most_common(1)[0][0]
            raise ModelError(f"two {kind}s are called {repeated!r}; give each its own name")
        return result

    def find(self, name: Any) -> int | None:
        """The position of `name`, or None."""
        if isinstance(self.items, range):
            whole = isinstance(name, int | np.integer) or (isinstance(name, float) and name.is_integer())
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

    def listed(self, names: Any) -> list[Any]:
        """The names in an option that takes one name or several."""
        several = isinstance(names, Iterable) and not isinstance(names, str)
        if several and not (isinstance(names, tuple) and names and names in self):
            return list(names)
        return [] if names is None else [names]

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
