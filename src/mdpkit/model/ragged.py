"""Rows of uneven length, laid end to end: row `i` is the entries from `first[i]` up to `first[i + 1]`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.model.types import Indices, Integers


def starts(lengths: NDArray[Any]) -> Indices:
    """Where rows of these lengths begin, and where the last ends."""
    return np.concatenate(([0], np.cumsum(lengths, dtype=np.int64))).astype(np.uint32)


def owners(first: NDArray[Any]) -> Indices:
    """The row of each entry."""
    return np.repeat(np.arange(len(first) - 1, dtype=np.uint32), np.diff(first))


def entries_by_row(first: Indices, row: int, count: int) -> tuple[Indices, slice]:
    """The entries of `count` rows from `row` on, with the row of each counted from there."""
    return owners(first[row : row + count + 1]), slice(first[row], first[row + count])


def spans(begins: NDArray[Any], lengths: NDArray[Any]) -> Integers:
    """The ranges from each of `begins`, of these lengths, end to end."""
    lengths = lengths.astype(np.int64)
    shifts: Integers = np.repeat(begins - (np.cumsum(lengths) - lengths), lengths)
    return shifts + np.arange(len(shifts))
