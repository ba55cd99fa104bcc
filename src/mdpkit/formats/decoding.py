"""A file's bytes as text."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from mdpkit.errors import ModelError

FilePath = str | os.PathLike[str]

MAX_FILE_BYTES = 16 * 2**30


def read_text(path: FilePath) -> str:
    """The text of a file, with plain newlines."""
    with reading(path), open(path, "rb") as file, naming(path):
        return plain_newlines(decode(file.read()))


def decode(data: bytes) -> str:
    """UTF-8 or UTF-16 if it can be, and otherwise Windows-1252, which almost any bytes can be."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    text = str(min(matches, key=lambda match: match.encoding == "cp1252", default="\0"))
    if "\0" in text:
        raise ModelError("this is not text in a known encoding; save it as CSV or text in UTF-8")
    return text


def plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


@contextmanager
def reading(path: FilePath) -> Iterator[None]:
    """Refuse a file that is too large, and explain one that cannot be read."""
    try:
        if (size := os.stat(path).st_size) > MAX_FILE_BYTES:
            raise ModelError(f"{path} has {size:,} bytes; the limit for text is {MAX_FILE_BYTES >> 30} GiB")
        yield
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror or error}") from None


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Begin the message of any `ModelError` with the file's name."""
    try:
        yield
    except ModelError as error:
        if str(error).startswith((str(source), f"cannot read {source}")):
            raise
        joint = ", " if str(error).startswith(("line", "row ", "sheet ")) else ": "
        raise ModelError(f"{source}{joint}{error}") from None
