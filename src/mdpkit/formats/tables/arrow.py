"""Large tables, through Arrow. Importing this takes longer than reading a small one."""

import functools
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from mdpkit.formats.disk import decode
from mdpkit.formats.tables.interning import Chunk, intern
from mdpkit.jit import thread_count
from mdpkit.model.arrays import Floats, Integers

BLOCK_BYTES = 1 << 23
CHUNK_ROWS = 1 << 17
TEXT_TYPES = {pa.binary(): np.int32, pa.string(): np.int32, pa.large_string(): np.int64}


def read_csv(data: Any, delimiter: str, width: int, numeric: Collection[int], decimal: str | None) -> Any:
    """The columns of rows that are all regular, or else None.

    The `numeric` ones are floats if all their cells are plain numbers. The rest are undecoded bytes.
    """
    names = [str(position) for position in range(width)]
    types = {name: pa.float64() if decimal and int(name) in numeric else pa.binary() for name in names}
    try:
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(column_types=types, null_values=[""], decimal_point=decimal or "."),
        )
    except pa.ArrowInvalid as error:
        odd_number = "conversion error" in str(error)
        return read_csv(data, delimiter, width, (), None) if odd_number and decimal else None
    if not all(_is_plain(column, at == 0) for at, column in enumerate(table.columns)):
        return None
    if not numeric or any(column.null_count for column in table.columns):
        table = _without_blank_rows(table)
    return table.columns


def _is_plain(column: Any, is_first: bool) -> bool:
    """Whether it has no comment, and no quotation mark that is left open or follows a space."""
    buffers = (array.buffers()[2] for array in column.chunks if column.type in TEXT_TYPES)
    for text in (buffer.to_pybytes() for buffer in buffers if buffer):
        if any(byte in text for byte in b"\n\r\0") or (b'"' in text and b' "' in text):
            return False
        if is_first and b"#" in text:
            import pyarrow.compute as pc

            if pc.any(pc.match_substring_regex(column, r"^[^!-~]*#")).as_py():
                return False
            is_first = False
    return True


def _without_blank_rows(table: Any) -> Any:
    import pyarrow.compute as pc

    blanks = (
        pc.match_substring_regex(column, r"^\s*$") if column.type in TEXT_TYPES else column.is_null()
        for column in table.columns
    )
    return table.filter(pc.invert(functools.reduce(pc.and_, blanks)))


def encode(columns: Sequence[Any]) -> tuple[list[Any], Integers] | None:
    """The distinct cells of text columns, and each row's position among them."""
    if all(column.type in TEXT_TYPES and not column.null_count for column in columns):
        lines, codes = intern([chunk for column in columns for chunk in _chunks(column)])
        cells = (decode(lines) if columns[0].type == pa.binary() else lines.decode()).split("\n")
        return (cells, codes) if len(cells) == codes.max() + 1 else None
    return None


def numbers(column: Any, decimal: str | None) -> Floats | None:
    """The column as floats, if it holds numbers, or text that is plain with this decimal mark."""
    if column.type in TEXT_TYPES and decimal:
        import pyarrow.compute as pc

        if decimal == ",":
            column = pc.replace_substring(pc.replace_substring(column, ".", "?"), ",", ".")
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.float64())
    if column.null_count or not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return None
    return np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks], dtype=np.float64)


def cells(column: Any) -> list[Any]:
    listed: list[Any] = column.to_pylist()
    return decode(b"\n".join(listed)).split("\n") if column.type == pa.binary() and listed else listed


def csv_blocks(columns: Sequence[Any], rows: int, delimiter: str) -> Iterator[str]:
    """The lines for columns that are arrays of numbers, or pairs of texts and their codes."""
    import pyarrow.compute as pc

    texts = [pa.array(column[0], pa.string()) if isinstance(column, tuple) else None for column in columns]

    def block(low: int) -> str:
        part = slice(low, low + CHUNK_ROWS)
        fields = [
            pa.array(column[part]).cast(pa.string()) if text is None else text.take(column[1][part])
            for column, text in zip(columns, texts, strict=True)
        ]
        lines = pc.binary_join_element_wise(*fields, delimiter)
        return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_py() + "\n"  # type: ignore[no-any-return]

    stride = thread_count() * CHUNK_ROWS
    with ThreadPoolExecutor(thread_count()) as pool:
        for low in range(0, rows, stride):
            yield from pool.map(block, range(low, min(low + stride, rows), CHUNK_ROWS))


def _chunks(column: Any) -> list[Chunk]:
    chunks = []
    for array in column.chunks:
        _, offsets, text = array.buffers()
        for low in range(array.offset, array.offset + len(array), CHUNK_ROWS):
            high = min(low + CHUNK_ROWS, array.offset + len(array))
            bounds = np.frombuffer(offsets, TEXT_TYPES[array.type])[low : high + 1]
            chunks.append(Chunk(bounds, np.frombuffer(text or b"", np.uint8)))
    return chunks
