"""Columns held as lists, NumPy arrays, pandas series or Arrow arrays, reduced to NumPy.

Nothing here interprets a cell. A column becomes its distinct cells and a code for each row, so that
the rules for reading cells are written once, in Python, and applied once to each distinct cell.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.types import Floats, Integers

Column = Any


class Coded(NamedTuple):
    """Row `i` holds `cells[codes[i]]`. The cells are distinct, in order of first appearance."""

    cells: list[Any]
    codes: Integers

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    def renamed(self, cells: list[Any]) -> "Coded":
        """With each cell replaced by its counterpart, merging those that become equal."""
        if cells == self.cells:
            return self
        merged = _encode_list(cells)
        return Coded(merged.cells, merged.codes[self.codes])

    def mapped(self, function: Callable[[Any], Hashable]) -> "Coded":
        return self.renamed(list(map(function, self.cells)))


def encode(*columns: Column) -> Coded:
    """The columns, one after the other."""
    if all(_is_arrow(column) and column.type == columns[0].type for column in columns):
        return _encode_arrow(columns)
    if len(columns) > 1:
        parts = [encode(column) for column in columns]
        joint = _encode_list([cell for part in parts for cell in part.cells])
        offsets = np.cumsum([0, *(len(part.cells) for part in parts[:-1])])
        codes = [joint.codes[offset:][part.codes] for part, offset in zip(parts, offsets, strict=True)]
        return Coded(joint.cells, np.concatenate(codes))
    (column,) = columns
    if hasattr(column, "factorize"):
        codes, cells = column.factorize(use_na_sentinel=False)
        return Coded(cells.tolist(), np.asarray(codes))
    return _encode_list(column.tolist() if isinstance(column, np.ndarray) else column)


def plain_numbers(column: Column, decimal: str | None) -> Floats | None:
    """The whole column at once, if it holds only numbers, or text that needs no interpreting."""
    if _is_arrow(column):
        return _arrow_numbers(column, decimal)
    if getattr(getattr(column, "dtype", None), "kind", "O") in "iuf" and isinstance(column.dtype, np.dtype):
        return np.array(column, dtype=np.float64)
    kinds = set(map(type, column))
    try:
        if kinds <= {int, float, np.float64} or (kinds == {str} and decimal == "."):
            return np.fromiter(map(float, column), np.float64, len(column))
    except (ValueError, OverflowError):
        pass
    return None


def head(column: Column, count: int) -> list[Any]:
    """The first cells."""
    return column[:count].to_pylist() if _is_arrow(column) else list(getattr(column, "iloc", column)[:count])


def _is_arrow(column: Column) -> bool:
    return hasattr(column, "chunks")


def _encode_list(column: Sequence[Any]) -> Coded:
    try:
        positions = {cell: position for position, cell in enumerate(dict.fromkeys(column))}
    except TypeError as error:
        raise ModelError(f"a cell must be text, a number or a tuple, but one is an {error}") from None
    return Coded(list(positions), np.fromiter(map(positions.__getitem__, column), np.int32, len(column)))


def _encode_arrow(columns: Sequence[Column]) -> Coded:
    import pyarrow as pa

    joined = pa.chunked_array([chunk for column in columns for chunk in column.chunks], columns[0].type)
    if pa.types.is_dictionary(joined.type):
        joined = joined.cast(joined.type.value_type)
    chunks = joined.dictionary_encode(null_encoding="encode").chunks
    codes = np.concatenate([np.from_dlpack(chunk.indices) for chunk in chunks])
    return Coded(chunks[-1].dictionary.to_pylist(), codes)


def _arrow_numbers(column: Column, decimal: str | None) -> Floats | None:
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            if decimal is None or (decimal == "," and pc.any(pc.match_substring(column, ".")).as_py()):
                return None
            column = pc.replace_substring(column, ",", ".") if decimal == "," else column
        return np.concatenate([np.from_dlpack(chunk) for chunk in column.cast(pa.float64()).chunks])
    except pa.ArrowException:
        return None
