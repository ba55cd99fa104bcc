"""A table from a file, a spreadsheet, a data frame, or rows and columns in Python."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.formats.disk import FilePath, suffix_of
from mdpkit.formats.tables.delimited import read_delimited
from mdpkit.formats.tables.headings import Schema
from mdpkit.formats.tables.table import Table


class DataFrame(Protocol):
    """Of pandas, Polars or Arrow."""

    @property
    def columns(self) -> object: ...


TableLike: TypeAlias = FilePath | DataFrame | Mapping[str, Any] | Iterable[Sequence[Any] | Mapping[str, Any]]

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")


def read_table(source: Any, schema: Schema, *, sheet: str | None = None, decimal: str | None = None) -> Table:
    is_file = isinstance(source, str | os.PathLike)
    if is_file and suffix_of(source) in SPREADSHEETS:
        from mdpkit.formats.tables.spreadsheets import read_spreadsheet

        return read_spreadsheet(source, schema, sheet, decimal)
    if sheet is not None:
        raise ModelError("only a spreadsheet has sheets; leave out `sheet`")
    if is_file:
        return read_delimited(source, schema, decimal)
    header, columns = _as_columns(source, schema)
    table = Table.of(schema, header, columns, place=lambda row: f"row {row}", given_decimal=decimal)
    if len(set(map(len, table.columns.values()))) > 1:
        lengths = ", ".join(f"{role} has {len(column):,}" for role, column in table.columns.items())
        raise ModelError(f"the columns differ in length: {lengths}")
    return table


def _as_columns(source: Any, schema: Schema) -> tuple[Sequence[Any], Sequence[Any]]:
    if hasattr(source, "iloc") and source.ndim == 2:  # pandas
        frame = (
            source.reset_index()
            if schema.missing(list(source.columns)) and any(source.index.names)
            else source
        )
        return list(frame.columns), [_from_pandas(column) for _, column in frame.items()]
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):  # Polars, Arrow and the like
        import pyarrow as pa

        table = pa.table(source)
        return table.column_names, table.columns
    if isinstance(source, np.ndarray) and source.dtype.names:
        source = {name: source[name] for name in source.dtype.names}
    if isinstance(source, Mapping):
        if not all(isinstance(column, Iterable) for column in source.values()):
            raise ModelError("a table given as a mapping needs a list of cells for each column")
        return list(source), [
            column if isinstance(column, np.ndarray) else list(column) for column in source.values()
        ]
    if not isinstance(source, Iterable):
        raise ModelError(f"a table is a file, a data frame or a list of rows, not {type(source).__name__}")
    return _transposed(source.tolist() if isinstance(source, np.ndarray) else list(source), schema)


def _from_pandas(series: Any) -> Any:
    if getattr(series.dtype, "storage", None) == "pyarrow":
        return series.array.__arrow_array__()
    return series.to_numpy() if series.dtype.kind in "iufb" else series.to_numpy(object)


def _transposed(rows: list[Any], schema: Schema) -> tuple[Sequence[Any], Sequence[Any]]:
    if not rows:
        raise ModelError("the table has no rows")
    if all(isinstance(row, Mapping) for row in rows):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        return keys, [[row.get(key) for row in rows] for key in keys]
    if not all(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, rows))):
        raise ModelError("the rows of a table must be all tuples or lists, or all dictionaries")
    header: Sequence[Any] = (*schema.required, schema.optional[0])
    least = len(schema.required)
    if not schema.missing(getattr(rows[0], "_fields", ())):
        header = rows[0]._fields
    elif len(schema.roles(rows[0])) >= least - 1 and all(isinstance(cell, str) for cell in rows[0]):
        header, rows = rows[0], rows[1:]
    if wrong := {length for length in set(map(len, rows)) if not least <= length <= len(header)}:
        row = next(number for number, cells in enumerate(rows) if len(cells) in wrong)
        raise ModelError(f"row {row} has {len(rows[row])} cells; a row is ({', '.join(header)})")
    width = len(header) if schema.chosen or schema.ignored else max(map(len, rows), default=len(header))
    columns = [[row[at] if at < len(row) else None for row in rows] for at in range(width)]
    return header[:width], columns
