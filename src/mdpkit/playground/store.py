"""The open scenes: one a tab, and only so many."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock
from time import monotonic

from starlette.exceptions import HTTPException

from mdpkit.playground.session import Session

MAX_SCENES = 16
IDLE = 300.0  # seconds after which a scene may give way to a new one; its tab then replays it


@dataclass
class Slot:
    session: Session | None = None  # None while it is being made
    used: float = field(default_factory=monotonic)
    lock: Lock = field(default_factory=Lock)


class Store:
    def __init__(self) -> None:
        self._slots: dict[str, Slot] = {}
        self._lock = Lock()

    def reserve(self) -> str:
        with self._lock:
            if len(self._slots) >= MAX_SCENES:
                oldest = min(self._slots, key=lambda key: self._slots[key].used)
                if monotonic() - self._slots[oldest].used < IDLE:
                    raise HTTPException(
                        429, f"{MAX_SCENES} scenes are in use; close a tab, and reload this one"
                    )
                del self._slots[oldest]
            key = secrets.token_urlsafe(16)
            self._slots[key] = Slot()
            return key

    @contextmanager
    def holding(self, key: str) -> Iterator[Slot]:
        """A scene takes one request at a time. A second is refused, so that waiting ties up no thread."""
        slot = self._slots.get(key)
        if slot is None:
            raise HTTPException(410, "this scene is no longer open; reload the page")
        if not slot.lock.acquire(blocking=False):
            raise HTTPException(409, "this scene is busy; wait for its last answer")
        try:
            slot.used = monotonic()
            yield slot
        finally:
            slot.lock.release()

    def close(self, key: str) -> None:
        with self._lock:
            self._slots.pop(key, None)
