"""Tables in text files, with commas, semicolons or tabs between the cells.

Python's `csv` module defines how a file is read. Arrow is a faster way to split a large file in which every
line is a plain row; it hands any other back, so that the answer never depends on a file's size.
"""

import csv
import io
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from mdpkit.errors import ModelError
from mdpkit.formats.disk import FilePath, decode, plain_newlines, read_text, reading
from mdpkit.formats.tables.headings import Schema
from mdpkit.formats.tables.table import NUMBER_ROLES, Table

DELIMITERS = ",;\t|"
TITLE_LINES = 100  # the most that may stand above the header
HEAD = 100_000  # bytes in which to look for it
LARGE_FILE = 2_000_000


def read_delimited(path: FilePath, schema: Schema, decimal: str | None = None) -> Table:
    with reading(path):
        large = os.path.getsize(path) > LARGE_FILE
        table = _read_large(path, schema, decimal) if large else None
    return table or _read_rows(read_text(path), schema, decimal)


def table_of_file(
    schema: Schema,
    header: Sequence[Any],
    columns: list[list[Any]],
    place: Callable[[int], str],
    **fields: Any,
) -> Table:
    """The table of a file's columns, without the rows that are commented out."""
    kept: Sequence[int] = range(len(columns[0]))
    if marks := commented_out(columns, schema.positions(header)):
        kept = [row for row in kept if str(columns[0][row]).strip() not in marks]
        columns = [[column[row] for row in kept] for column in columns]
    return Table.of(schema, header, columns, place=lambda row: place(kept[row]), from_file=True, **fields)


class _Layout(NamedTuple):
    delimiter: str
    skipped: int  # lines, up to the end of the header
    header: list[str]
    positions: dict[str, int]

    def settings(self, decimal: str | None) -> dict[str, Any]:
        usual = None if self.delimiter == ";" else "."
        return {"commas": self.delimiter == ",", "usual_decimal": usual, "given_decimal": decimal}


def _read_rows(text: str, schema: Schema, decimal: str | None) -> Table:
    layout = _layout(text, schema)
    cells: list[str] = []
    width = len(layout.header)
    for _, row in _rows(text, layout):
        cells += row[:width]
    columns = [cells[at::width] for at in range(width)]
    return table_of_file(
        schema, layout.header, columns, lambda row: _place(text, layout, row), **layout.settings(decimal)
    )


def _read_large(path: FilePath, schema: Schema, decimal: str | None) -> Table | None:
    """The first rows, read as a small file, tell Arrow how to read the rest."""
    import mmap

    from mdpkit.formats.tables import arrow

    with open(path, "rb") as file:
        data: Any = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if b"\0" in data[:HEAD]:  # Arrow cannot split UTF-16
        data = read_text(path).encode()
    lines = data[:HEAD].splitlines(keepends=True)[:-1]
    head = plain_newlines(decode(b"".join(lines)))
    try:
        layout, sample = _layout(head, schema), _read_rows(head, schema, decimal)
    except ModelError:
        return None
    numeric = [position for role, position in layout.positions.items() if role in NUMBER_ROLES]
    body = memoryview(data)[sum(map(len, lines[: layout.skipped])) :]
    columns = arrow.read_csv(body, layout.delimiter, len(layout.header), numeric, sample.early_decimal)
    if columns is None:
        return None
    return Table.of(
        schema,
        layout.header,
        columns,
        place=lambda row: _place(read_text(path), layout, row),
        from_file=True,
        **layout.settings(decimal),
    )


def _layout(text: str, schema: Schema) -> _Layout:
    delimiter, skipped, header = _find_header(text, schema)
    try:
        return _Layout(delimiter, skipped, header, schema.positions(header))
    except ModelError as error:
        raise ModelError(f"line {skipped}: {error}") from None


def _place(text: str, layout: _Layout, row: int) -> str:
    return f"line {next(islice(_rows(text, layout), row, None))[0]}"


def _find_header(text: str, schema: Schema) -> tuple[str, int, list[str]]:
    """The delimiter, last line and cells of the first row that names the columns, or comes nearest."""
    candidates = []
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text[:HEAD]), delimiter=delimiter, skipinitialspace=True)
        for cells in islice(reader, TITLE_LINES + 1):
            if not is_blank(cells):
                candidates.append(
                    (len(schema.missing(cells)), reader.line_num, -len(cells), delimiter, cells)
                )
                if not candidates[-1][0]:
                    return delimiter, reader.line_num, cells
    if not candidates:
        raise ModelError("the file is empty")
    _, line, _, delimiter, cells = min(candidates)
    return delimiter, line, cells


def _rows(text: str, layout: _Layout) -> Iterator[tuple[int, list[str]]]:
    """Each row below the header, with its line."""
    delimiter, skipped, width = layout.delimiter, layout.skipped, len(layout.header)
    reader = csv.reader(islice(_lines(text), skipped, None), delimiter=delimiter, skipinitialspace=True)
    line = skipped + 1
    try:
        for cells in reader:
            if len(cells) != width and "".join(cells[width:]).strip() and not is_blank(cells):
                raise ModelError(
                    f"line {line}: there are {len(cells)} cells, but {width} in the header; "
                    f"put quotes around a name or number that holds {delimiter!r}"
                )
            if reader.line_num + skipped > line and _swallows_rows(cells, delimiter, width):
                raise ModelError(f"line {line}: a quotation mark opens here and is not closed on the line")
            if not is_blank(cells):
                yield line, cells if len(cells) >= width else cells + [""] * (width - len(cells))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ModelError(f"line {line}: {error}; is a quotation mark left open?") from None


def _swallows_rows(cells: list[str], delimiter: str, width: int) -> bool:
    """Whether a cell of several lines holds what looks like a whole row."""
    return any(line.count(delimiter) >= width - 1 for cell in cells for line in cell.split("\n")[1:])


def _lines(text: str) -> Iterator[str]:
    """Lazily, since `io.StringIO` would take four bytes a character."""
    begin = 0
    while begin < len(text):
        end = text.find("\n", begin) + 1 or len(text)
        yield text[begin:end]
        begin = end


_ERROR_VALUE = re.compile(r"#(N/A|NAME\?|[A-Z/0]+!)")  # as a spreadsheet exports them


def is_blank(cells: Sequence[Any]) -> bool:
    """Whether a row is empty, or is a comment whatever the other rows hold."""
    first = str(cells[0]).strip() if cells else ""
    if first and not _is_marked(first):
        return False
    return first[1:2] in (" ", "\t", "#") or not any(str(cell).strip() for cell in cells[1:])


def commented_out(columns: Sequence[Sequence[Any]], positions: Mapping[str, int]) -> set[str]:
    """The first cells, such as #3 or #worn, that mark a row as left out and are not an id or a name."""
    firsts = {str(cell).strip() for cell in set(columns[0])}
    marked = set(filter(_is_marked, firsts))
    if not marked or marked == firsts:
        return set()
    if 0 not in (positions["state"], positions["action"], positions.get("next_state")):
        return marked
    if "next_state" not in positions:  # the model will tell whether these are names
        return set()
    others = {str(cell).strip() for at in positions.values() if at for cell in set(columns[at])}
    known = firsts | others
    left_out = {name for name in marked - others if name[1:] in known}
    doubtful = sorted(name for name in marked - others - left_out if not name[1:2].isdigit())
    if doubtful and not any(map(_is_marked, others)):
        raise ModelError(
            f"the row that begins {doubtful[0]!r} could be a comment or hold a name; put a space after "
            "the # of a comment, or an apostrophe before the # of a name"
        )
    return left_out


def _is_marked(first: str) -> bool:
    return first.startswith("#") and not _ERROR_VALUE.fullmatch(first)
