"""Tables in text files, with commas, semicolons or tabs between the cells.

Python's `csv` module reads small files, and explains faulty ones. Arrow reads large ones, which
repay the time that it takes to import. Both give the cells as text, exactly as typed.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.formats.columns import Column
from mdpkit.formats.decoding import FilePath, read_text
from mdpkit.formats.headings import Schema
from mdpkit.formats.table import Table

DELIMITERS = ",;\t|"
TITLE_LINES = 100  # the most that may stand above the header
LARGE_TEXT = 1_000_000  # characters


def read_delimited(path: FilePath, schema: Schema, decimal: str | None = None) -> Table:
    text = read_text(path)
    delimiter, skipped, header = _find_header(text, schema)
    try:
        positions = schema.positions(header)
    except ModelError as error:
        raise ModelError(f"line {skipped}: {error}") from None

    def rows() -> Iterator[tuple[int, list[str]]]:
        return _rows(text, delimiter, skipped, len(header))

    columns = None
    if len(text) > LARGE_TEXT:
        columns = _arrow_columns(text, delimiter, skipped, len(header), positions)
    if columns is None:
        columns = {role: [] for role in positions}
        for _, cells in rows():
            for role, position in positions.items():
                columns[role].append(cells[position].strip())
    return Table(
        columns,
        place=lambda row: f"line {next(islice(rows(), row, None))[0]}",
        from_file=True,
        usual_decimal=None if delimiter == ";" else ".",
        given_decimal=decimal,
    )


def is_blank(cells: Sequence[Any]) -> bool:
    """Whether a row is empty or only a # comment."""
    first = str(cells[0]).strip() if cells else ""
    return (not first or first.startswith("#")) and not any(str(cell).strip() for cell in cells[1:])


def _find_header(text: str, schema: Schema) -> tuple[str, int, list[str]]:
    """The delimiter, last line and cells of the first row that names the columns, or comes nearest."""
    candidates = []
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text[:100_000]), delimiter=delimiter, skipinitialspace=True)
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


def _rows(text: str, delimiter: str, skipped: int, width: int) -> Iterator[tuple[int, list[str]]]:
    """Each row below the header, with its line."""
    reader = csv.reader(islice(_lines(text), skipped, None), delimiter=delimiter, skipinitialspace=True)
    line = skipped + 1
    try:
        for cells in reader:
            if len(cells) != width and "".join(cells[width:]).strip() and not cells[0].startswith("#"):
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


def _arrow_columns(
    text: str, delimiter: str, skipped: int, width: int, positions: dict[str, int]
) -> dict[str, Column] | None:
    """The columns of a file whose rows are all regular, or else None."""
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv as arrow_csv

    quoted = '"' in text
    if quoted and ' "' in text:  # Arrow would take these quotation marks for part of the cell
        return None
    above = len("".join(islice(_lines(text), skipped)).encode())
    names = [str(position) for position in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(text.encode())[above:],
            arrow_csv.ReadOptions(column_names=names, block_size=1 << 22),
            arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=quoted),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if quoted and any(pc.any(pc.match_substring(column, "\n")).as_py() for column in table.columns):
        return None
    if pc.min(pc.binary_length(table.column(positions["action"]))).as_py() == 0:
        joined = pc.binary_join_element_wise(*table.columns[1:], "")
        blank_rest = pc.match_substring_regex(joined, r"^\s*$")
        table = table.filter(pc.invert(pc.and_(blank_rest, pc.match_substring_regex(table[0], r"^\s*(#|$)"))))
    return {role: table.column(position) for role, position in positions.items()}
