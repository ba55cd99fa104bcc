"""Write a file completely or not at all."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from mdpkit.errors import ModelError
from mdpkit.formats.decoding import FilePath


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
