"""What a solve did. Operators and evaluators report here, and the driver starts the count."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypedDict

from mdpkit.jit.state import working_time


class Stats(TypedDict, total=False):
    """Empty for a result that was saved without them."""

    methods: tuple[str, ...]  # in order of first use
    backups: int  # of single actions, counting those that a shortcut shows to be needless
    seconds: float


@dataclass
class _Count:
    methods: dict[str, None] = field(default_factory=dict)
    backups: int = 0
    began: float = field(default_factory=working_time)


_count: ContextVar[_Count | None] = ContextVar("count", default=None)


@contextmanager
def counting() -> Iterator[None]:
    """Count afresh within this block, and in this thread alone."""
    token = _count.set(_Count())
    try:
        yield
    finally:
        _count.reset(token)


def report(method: str | None = None, backups: int = 0) -> None:
    if (count := _count.get()) is not None:
        count.backups += backups
        if method is not None:
            count.methods[method] = None


def stats_so_far() -> Stats:
    count = _count.get() or _Count()
    return Stats(methods=tuple(count.methods), backups=count.backups, seconds=working_time() - count.began)
