"""The T, O or R table of a Cassandra file, kept as the list of entries that define it.

A wildcard stays a wildcard, and a cell's value is that of the last entry that covers it. So only the
cells that matter are ever worked out: those that some entry makes possible.
"""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterator, Sequence
from copy import copy

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Integers

ANY = -1
MAX_IMPLIED = 20_000_000  # cells that wildcards and keywords may fill, beyond those that are written out


def check_size(cells: int, written: int, letter: str) -> None:
    if cells > written + MAX_IMPLIED:
        raise ModelError(
            f"wildcards and keywords give {letter} {cells:,} entries, and the limit is {MAX_IMPLIED:,} more "
            "than are written out; list the entries that are not 0"
        )


class Entries:
    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = tuple(sizes)
        self.indices, self.values, self.places = array("i"), array("d"), array("q")
        self.implied = 0  # rules made by keywords such as `identity`

    @property
    def written(self) -> int:
        return len(self.values) - self.implied

    def add(self, indices: list[int], value: float, place: int) -> None:
        """One entry, found at a `place` in the file."""
        self.indices.extend(indices)
        self.values.append(value)
        self.places.append(place)

    def add_block(self, leading: list[int], trailing: Sequence[Integers], values: Floats, place: int) -> None:
        """A row or matrix, by its cells that are not 0. It replaces all that it covers."""
        self.add(leading + [ANY] * len(trailing), 0.0, place)
        indices = np.empty((len(values), len(self.sizes)), np.intc)
        indices[:, : len(leading)], indices[:, len(leading) :] = leading, np.transpose(trailing)
        self.indices.frombytes(indices.tobytes())
        self.values.frombytes(values.tobytes())
        self.places.extend(array("q", [place]) * len(values))

    def uses(self, index: int) -> bool:
        """Whether any entry has something other than a wildcard there."""
        return bool((self._table()[:, index] != ANY).any())

    def without(self, index: int) -> Entries:
        """The same rules, less an index that none of them uses."""
        fewer = copy(self)
        fewer.sizes = self.sizes[:index] + self.sizes[index + 1 :]
        fewer.indices = array("i", np.delete(self._table(), index, axis=1).tobytes())
        return fewer

    def cells(self, letter: str) -> list[Integers]:
        """In order, the cells to which some entry gives a value other than 0."""
        values, found, count = np.asarray(self.values), [np.zeros(0, np.int64)], 0
        for fixed, keys, rules in self._patterns():
            keys = keys[values[rules] != 0]
            free = [index for index in range(len(self.sizes)) if index not in fixed]
            count += len(keys) * math.prod(self.sizes[index] for index in free)
            check_size(count, self.written, letter)
            for index in free if len(keys) else ():
                keys = np.add.outer(keys, np.arange(self.sizes[index]) * self._stride(index)).ravel()
            found.append(keys)
        keys = np.sort(np.concatenate(found))
        return list(np.unravel_index(keys[np.diff(keys, prepend=-1) > 0], self.sizes))

    def at(self, cells: Sequence[Integers]) -> tuple[Floats, Integers]:
        """The value of each cell, and the place of the entry that sets it."""
        latest = np.full(len(cells[0]), -1)
        for fixed, keys, rules in self._patterns():
            wanted = self._keys(cells, fixed)
            found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
            np.maximum(latest, np.where(keys[found] == wanted, rules[found], -1), out=latest)
        return np.append(self.values, 0.0)[latest], np.append(self.places, 0)[latest]

    def _patterns(self) -> Iterator[tuple[list[int], Integers, Integers]]:
        """For each set of indices that are not wildcards: those, the sorted keys, and their last rules."""
        table = self._table()
        patterns = (table != ANY) @ (1 << np.arange(len(self.sizes)))
        for pattern in np.flatnonzero(np.bincount(patterns)):
            fixed = [index for index in range(len(self.sizes)) if pattern >> index & 1]
            rules = np.flatnonzero(patterns == pattern)[::-1]
            keys, last = np.unique(self._keys(list(table[rules].T), fixed), return_index=True)
            yield fixed, keys, rules[last]

    def _keys(self, cells: Sequence[Integers], fixed: list[int]) -> Integers:
        keys = np.zeros(len(cells[0]), np.int64)
        for index in fixed:
            keys += cells[index].astype(np.int64, copy=False) * self._stride(index)
        return keys

    def _stride(self, index: int) -> int:
        return math.prod(self.sizes[index + 1 :])

    def _table(self) -> Integers:
        return np.asarray(self.indices).reshape(-1, len(self.sizes))
