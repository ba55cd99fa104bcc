"""Read a file as text, and write one completely or not at all."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from mdpkit.errors import ModelError
from mdpkit.registry import WRITERS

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


@contextmanager
def replacing(path: FilePath) -> Iterator[str]:
    """A temporary name with the same suffix, whose file replaces `path` if the block succeeds."""
    if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
        yield os.fspath(path)  # a pipe or device must be written to, not replaced
        return
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".{os.urandom(6).hex()}{os.path.splitext(path)[1]}")
    try:
        yield temporary
        if os.path.isfile(target):
            os.chmod(temporary, os.stat(target).st_mode)
        os.replace(temporary, target)
    except OSError as error:
        raise ModelError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            os.remove(temporary)


@contextmanager
def text_file(path: FilePath) -> Iterator[IO[str]]:
    """The same for text, in UTF-8 with plain newlines."""
    if (descriptor := _descriptor(path)) is not None:
        with open(descriptor, "w", encoding="utf-8", newline="", closefd=False) as file:
            yield file
        return
    with replacing(path) as temporary, open(temporary, "w", encoding="utf-8", newline="") as file:
        yield file


def _descriptor(path: FilePath) -> int | None:
    """The open stream that a name such as /dev/stdout stands for. Opening it anew would erase its file."""
    name = os.path.abspath(path)
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", name)
    return int(numbered[1]) if numbered else {"/dev/stdout": 1, "/dev/stderr": 2}.get(name)


def cannot_save(thing: object, path: FilePath) -> ModelError:
    uses = "; ".join(f"{entry.name} for {entry.title}" for entry in WRITERS.values())
    return ModelError(f"cannot save this {type(thing).__name__} as {path}; use {uses}")


def suffix_of(path: FilePath) -> str:
    return os.path.splitext(path)[1].lower()
