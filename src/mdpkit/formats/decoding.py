"""A file's bytes as text."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from mdpkit.errors import ModelError

FilePath = str | os.PathLike[str]

MAX_FILE_BYTES = 16 * 2**30


def read_text(path: FilePath) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252, with plain newlines."""
    from charset_normalizer import from_bytes

    with reading(path), open(path, "rb") as file:
        data = file.read()
    match = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10).best()
    text = "\0" if match is None else str(match)
    if "\0" in text:
        raise ModelError(f"{path} is not text in a known encoding; save it as UTF-8")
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
