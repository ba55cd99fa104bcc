"""Columns held as lists, NumPy arrays or Arrow arrays, reduced to NumPy.

Nothing here interprets a cell. A column becomes its distinct cells and a code for each row, so that
the rules for reading cells are written once, in Python, and applied once to each distinct cell.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Coded, Floats

Column = Any

LONG_COLUMN = 20_000  # rows that repay compiled code


def encode(*columns: Column) -> Coded:
    """The columns, one after the other."""
    if all(map(_is_arrow, columns)) and len(columns[0]) > LONG_COLUMN:
        from mdpkit.formats.tables import arrow

        if (encoded := arrow.encode(columns)) is not None:
            return Coded(*encoded)
    if all(_kind(column) in "iub" for column in columns):
        return _encode_whole_numbers(np.concatenate(columns))
    return _encode_list([cell for column in columns for cell in cells_of(column)])


def plain_numbers(column: Column, decimal: str | None) -> Floats | None:
    """The whole column at once, if it holds only numbers, or text that needs no interpreting."""
    if _is_arrow(column):
        from mdpkit.formats.tables import arrow

        return arrow.numbers(column, decimal)
    if _kind(column) in "iuf":
        return np.array(column, dtype=np.float64)
    kinds = set(map(type, column))
    try:
        if kinds <= {int, float, np.float64} or (kinds == {str} and decimal == "."):
            return np.fromiter(map(float, column), np.float64, len(column))
    except (ValueError, OverflowError):
        pass
    return None


def cells_of(column: Column) -> Sequence[Any]:
    if _is_arrow(column):
        from mdpkit.formats.tables import arrow

        return arrow.cells(column)
    return column.tolist() if isinstance(column, np.ndarray) else column  # type: ignore[no-any-return]


def _is_arrow(column: Column) -> bool:
    return hasattr(column, "chunks")


def _kind(column: Column) -> str:
    return column.dtype.kind if isinstance(column, np.ndarray) and column.ndim == 1 else "O"


def _encode_list(column: Sequence[Any]) -> Coded:
    try:
        positions = {cell: position for position, cell in enumerate(dict.fromkeys(column))}
    except TypeError as error:
        raise ModelError(f"a cell must be text, a number or a tuple, but one is an {error}") from None
    return Coded(list(positions), np.fromiter(map(positions.__getitem__, column), np.int32, len(column)))


def _encode_whole_numbers(column: Any) -> Coded:
    """These are sorted instead."""
    if column.dtype.kind == "f" or not 0 <= column.min() <= column.max() < 4 * len(column):
        cells, codes = np.unique(column, return_inverse=True)
        return Coded(cells.tolist(), codes)
    column = column.view(np.uint8) if column.dtype == bool else column
    present = np.zeros(int(column.max()) + 1, bool)
    present[column] = True
    return Coded(np.flatnonzero(present).tolist(), (np.cumsum(present, dtype=np.int32) - 1)[column])
