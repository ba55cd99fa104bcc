"""The arrays that the package passes around.

Rows of uneven length lie end to end: row `i` is the entries from `first[i]` up to `first[i + 1]`.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mdpkit.jit import LARGE_JOB, in_parallel, kernel

Floats = NDArray[np.float64]
Indices = NDArray[np.uint32]  # unsigned, which spares compiled code the test for a negative index
Integers = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]

A = TypeVar("A", bound=NDArray[Any])

ROUNDOFF = 2.0**-53  # the largest relative error of one float64 operation
MAX_TRANSITIONS = 2**32 - 2


def read_only(array: A) -> A:
    """A view that cannot be written to; the array itself stays as it was."""
    view = array.view()
    view.setflags(write=False)
    return view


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


def row_sums(numbers: Floats, first: NDArray[Any]) -> Floats:
    """The sum of each stretch `numbers[first[i] : first[i + 1]]`, which may be empty."""
    sums = np.zeros(len(first) - 1)
    filled = first[:-1] < first[1:]
    sums[filled] = np.add.reduceat(numbers, first[:-1][filled].astype(np.intp))
    return sums


class Coded(NamedTuple):
    """Row `i` holds `cells[codes[i]]`. The cells are distinct, in order of first appearance."""

    cells: list[Any]
    codes: Integers

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    def mapped(self, function: Callable[[Any], Hashable]) -> "Coded":
        """With each cell replaced, and those merged that become equal."""
        cells = list(map(function, self.cells))
        if cells == self.cells:
            return Coded(cells, self.codes)
        numbers: dict[Hashable, int] = {}
        codes = np.array([numbers.setdefault(cell, len(numbers)) for cell in cells], self.codes.dtype)
        return Coded(list(numbers), codes[self.codes])


def taken(array: A, positions: Indices | Integers) -> A:
    """`array.take(positions)`, in threads if there are many. They must all be in range."""
    if len(positions) <= LARGE_JOB:
        return array.take(positions)  # type: ignore[return-value]
    out = np.empty_like(array, shape=len(positions))
    in_parallel(_gather, len(positions), 2 * len(positions), array, positions, out)
    return out  # type: ignore[no-any-return]


@kernel
def _gather(low: int, high: int, array: A, positions: Indices | Integers, out: A) -> None:
    for at in range(low, high):
        out[at] = array[positions[at]]
