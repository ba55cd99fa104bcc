"""Tables in .xlsx, .xls and .ods files."""

import zipfile
import zlib
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, CellError

from mdpkit.errors import ModelError
from mdpkit.formats.disk import FilePath, reading
from mdpkit.formats.tables.delimited import TITLE_LINES, is_blank, table_of_file
from mdpkit.formats.tables.headings import Schema
from mdpkit.formats.tables.table import Table
from mdpkit.formats.tables.workbook_xml import Cell, Survey, surveys

MAX_CELLS = 100_000_000
MAX_EMPTY_CELLS = 10_000_000  # calamine takes 32 bytes for each, and aborts the process if it cannot


class _Sheet(NamedTuple):
    rows: list[list[Any]]
    faults: dict[Cell, str]
    merges: list[tuple[Cell, Cell]]


def read_spreadsheet(path: FilePath, schema: Schema, sheet: str | None, decimal: str | None) -> Table:
    sheets = _sheets(path, sheet)
    headers = [
        min((len(schema.missing(cells)), at, name) for at, cells in enumerate(rows[: TITLE_LINES + 1]))
        for name, (rows, _, _) in sheets.items()
        if rows
    ]
    if not headers:
        raise ModelError("the spreadsheet is empty")
    if len(fitting := [name for missing, _, name in headers if not missing]) > 1:
        raise ModelError(f"the sheets {fitting} each hold such a table; choose one with `sheet`")
    _, at, name = min(headers)
    rows, faults, merges = sheets[name]
    used = set(schema.positions(rows[at]).values())

    def is_data(row: int) -> bool:
        return row > at and not (row < len(rows) and is_blank(rows[row]) and any(rows[row]))

    for (row, column), fault in sorted(faults.items()):
        if column in used and is_data(row):
            raise ModelError(
                f"sheet {name!r}, cell {_address((row, column))} holds {fault}; type its value, or "
                "correct and recalculate the sheet in a spreadsheet program, and save it"
            )
    for (top, left), (bottom, right) in merges:
        if is_data(top) and top < len(rows) and left < len(rows[top]) and rows[top][left] != "":
            if any(left < column <= right for column in used):
                raise ModelError(
                    f"sheet {name!r}, cell {_address((top, left))} is merged across columns, as far as "
                    f"{_address((bottom, right))}; unmerge it, and give each column its own value"
                )
            for cells in rows[top + 1 : bottom + 1]:  # a cell that is merged down counts for each row
                cells[left] = rows[top][left]
    kept = [row for row in range(at + 1, len(rows)) if not is_blank(rows[row])]
    columns = [[rows[row][column] for row in kept] for column in range(len(rows[at]))]
    return table_of_file(
        schema, rows[at], columns, lambda row: f"sheet {name!r}, row {kept[row] + 1}", given_decimal=decimal
    )


def _sheets(path: FilePath, sheet: str | None) -> dict[str, _Sheet]:
    is_ods = str(path).lower().endswith(".ods")  # of which calamine loads every sheet, and no merges
    try:
        with reading(path), open(path, "rb") as file:
            found = surveys(file)
        for name, survey in found.items():
            if is_ods or sheet in (None, name):
                _check_size(name, survey)
        with reading(path), CalamineWorkbook.from_path(path) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise ModelError(f"there is no sheet {sheet!r}; choose from {book.sheet_names}")
            names = book.sheet_names if sheet is None else [sheet]
            return {name: _sheet(book, name, found.get(name, Survey()), is_ods) for name in names}
    except ModelError:
        raise
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        SyntaxError,
        ValueError,
    ) as error:
        raise ModelError(
            f"this is not a readable spreadsheet ({error}); save the table alone, or as CSV"
        ) from None


def _sheet(book: CalamineWorkbook, name: str, survey: Survey, is_ods: bool) -> _Sheet:
    sheet = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells) if CellError in map(type, cells) else ():
            if isinstance(cell, CellError):
                survey.faults[row, column], cells[column] = cell.value, ""
    return _Sheet(rows, survey.faults, survey.merges if is_ods else sheet.merged_cell_ranges)


def _check_size(name: str, survey: Survey) -> None:
    cells = (survey.lowest[0] + 1) * (survey.rightmost[1] + 1)
    if cells > min(MAX_CELLS, MAX_EMPTY_CELLS + 2 * survey.filled):
        far = " and ".join(sorted({_address(survey.lowest), _address(survey.rightmost)}))
        raise ModelError(
            f"sheet {name!r} reaches {far}, so it spans {cells:,} cells, of which {survey.filled:,} are "
            "filled; delete what lies outside the table, or save the table as CSV"
        )


def _address(cell: Cell) -> str:
    letters, column = "", cell[1] + 1
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(65 + letter) + letters
    return f"{letters}{cell[0] + 1}"
