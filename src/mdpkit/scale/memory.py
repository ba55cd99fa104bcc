"""How much more memory this process can have."""

from contextlib import suppress
from pathlib import Path

GROUPS = Path("/sys/fs/cgroup")


def available_memory() -> int:
    """Free bytes on the machine, or fewer under the limit of `ulimit -v`, a container or a batch job."""
    import psutil

    process, room = psutil.Process(), [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(limit - process.memory_info().vms)
    room += [limit - process.memory_info().rss for limit in _group_limits()]
    return max(0, int(min(room)))


def gigabytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB"


def _group_limits() -> list[int]:
    """The limits of this process's control groups on Linux, of either version, and of those above them."""
    limits = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    file = "memory.limit_in_bytes" if controllers else "memory.max"
                    limits.append(int((GROUPS / controllers / folder / file).read_text()))
    return limits
