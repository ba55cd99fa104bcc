"""Compiled kernels on disk, one file for each kernel and argument types.

Numba's own cache numbers its files in a shared index, so two writers can swap their kernels. It also
watches only the entry point's source file.
"""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from time import time
from typing import Any
from uuid import uuid4

import numba
import numpy as np

from mdpkit.jit import internals
from mdpkit.jit.state import IMPORTED_AT

CHECKSUM_BYTES = sha256().digest_size


def enable_caching(jitted: Any) -> None:
    if stamp := _stamp():
        internals.enable_caching(jitted, lambda folder: KernelFiles(Path(folder), jitted.py_func, stamp))


class KernelFiles:
    """A file starts with a checksum of the stamp and the rest, so a stale or damaged one is a miss."""

    def __init__(self, folder: Path, function: Callable[..., Any], stamp: bytes) -> None:
        self.folder, self.function, self.stamp = folder, function, stamp

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            contents = self._path(key).read_bytes()
            if contents[:CHECKSUM_BYTES] == self._checksum(payload := contents[CHECKSUM_BYTES:]):
                saved_key, entry = pickle.loads(payload)
                return entry if saved_key == key else None  # two classes can have one name
        return None

    def save(self, key: Any, entry: Any) -> None:
        payload, partial = internals.dumps((key, entry)), self.folder / f"{uuid4().hex}.partial"
        try:
            partial.write_bytes(self._checksum(payload) + payload)
            os.replace(partial, self._path(key))
        finally:
            partial.unlink(missing_ok=True)

    def _checksum(self, payload: bytes) -> bytes:
        return sha256(self.stamp + payload).digest()

    def _path(self, key: Any) -> Path:
        identity = self.function.__module__, self.function.__qualname__, sys.implementation.cache_tag, key
        return (
            self.folder / f"{self.function.__name__}-{sha256(repr(identity).encode()).hexdigest()[:24]}.nbc"
        )


@cache
def _stamp() -> bytes | None:
    """A digest of all that a kernel can read, unless this process may be running older sources."""
    digest = sha256(f"{sys.version} {numba.__version__} {np.__version__}".encode())
    try:
        for path in sorted(Path(__file__).parents[1].rglob("[!.]*.py")):
            digest.update(path.read_bytes())
            if IMPORTED_AT < path.stat().st_mtime <= time():
                return None
    except OSError:
        return None
    return digest.digest()
