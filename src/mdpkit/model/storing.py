"""Go through a model's states in blocks, in parallel: to read their rows once, or to store them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.jit import in_threads, thread_count
from mdpkit.model.arrays import MAX_TRANSITIONS, Integers
from mdpkit.model.blocks import BY_PAIR, BY_TRANSITION, TransitionBlock
from mdpkit.model.transition_function import EVERY_ACTION, TransitionFunction

R = TypeVar("R")

BLOCK_WORK = 100_000  # outcomes in a block: few enough to stay in the cache, and enough to hide Python
BATCH = 16  # blocks for each thread, between copies into the whole
SAMPLE_WORK = 1_000_000
SOLVER_BYTES = 300  # for each state, in the default solver's vectors and linear solves


class Size(NamedTuple):
    """The size of a model, were it stored."""

    states: int
    pairs: int
    transitions: int
    bytes: int  # of its arrays

    @property
    def bytes_to_solve(self) -> int:
        """With the solver's own arrays, which include copies of one policy's rows."""
        return self.bytes + self.states * (SOLVER_BYTES + 48 * self.transitions // max(self.pairs, 1))


def room_for(
    function: TransitionFunction, states: int, *, one_action: bool = False, exact: bool = False
) -> TransitionBlock:
    pairs = states * (1 if one_action else len(function.actions))
    return TransitionBlock.with_room(states, pairs, pairs * len(function.events), exact)


def each_block(
    function: TransitionFunction,
    states: range,
    read: Callable[[TransitionBlock, slice], R],
    actions: Integers | None = None,
    exact: bool = False,
) -> list[R]:
    """Call `read(block, part)` with the rows of each part of `states`, for all actions or the given ones."""
    size = _block_size(len(function.events) * (len(function.actions) if actions is None else 1))

    def visit(number: int) -> R:
        part = slice(number * size, min(len(states), (number + 1) * size))
        positions = np.arange(states[part].start, states[part].stop, dtype=np.uint32)
        block = room_for(function, len(positions), one_action=actions is not None, exact=exact)
        function.write(block, positions, EVERY_ACTION if actions is None else actions[part])
        return read(block, part)

    return in_threads(visit, -(-len(states) // size))


def estimate(function: TransitionFunction, states: range, exact: bool = False) -> Size:
    count = min(len(states), max(1, SAMPLE_WORK // (len(function.actions) * len(function.events))))
    sample = states.start + np.sort(np.random.default_rng(0).choice(len(states), count, replace=False))
    block, again = (room_for(function, count, exact=exact) for _ in range(2))
    for each in (block, again):
        function.write(each, sample.astype(np.uint32))
    if not block.matches(again):
        raise ModelError(
            "the model's functions gave different results for the same arguments; they must not draw random "
            "numbers. List what can happen as `events`, with their `probabilities`"
        )
    pairs, transitions = (number * len(states) // max(count, 1) for number in block.size(count))
    return Size(
        len(states), pairs, transitions, 4 * len(states) + 16 * pairs + (12 + 8 * exact) * transitions
    )


def build(function: TransitionFunction, states: range, exact: bool = False) -> TransitionBlock:
    """The rows of `states`, computed once and in parallel, in arrays of just their size."""
    size = estimate(function, states, exact)
    if size.transitions > MAX_TRANSITIONS or size.bytes > available_memory():
        raise ModelError(
            f"storing the model's {size.transitions:,} transitions would take about {gigabytes(size.bytes)}; "
            f"{gigabytes(available_memory())} is free, and the limit is {MAX_TRANSITIONS:,} transitions. "
            "mk.solve with store=False, and mk.simulate, work without storing them"
        )
    # Room that is never written takes no memory.
    whole = TransitionBlock.with_room(len(states), size.pairs * 9 // 8, size.transitions * 9 // 8, exact)
    batch = BATCH * thread_count() * _block_size(len(function.actions) * len(function.events))
    for low in range(0, len(states), batch):
        _append(
            whole,
            low,
            each_block(function, states[low : low + batch], lambda block, _: block, None, exact),
            exact,
        )
    _resize(whole, *whole.size(len(states)), exact)
    return whole


def _block_size(outcomes: int) -> int:
    return max(1, BLOCK_WORK // (outcomes + 2))


def _append(whole: TransitionBlock, state: int, blocks: list[TransitionBlock], exact: bool) -> None:
    """Copy the blocks to follow the first `state` states."""
    sizes = [(len(block.first_pair) - 1, *block.size(-1)) for block in blocks]
    starts = np.cumsum([(state, *whole.size(state)), *sizes], axis=0).tolist()
    _, pairs, entries = starts[-1]
    if entries > MAX_TRANSITIONS:
        raise ModelError(f"the model has over {MAX_TRANSITIONS:,} transitions; solve it with store=False")
    if pairs > len(whole.rewards) or entries > len(whole.next_states):
        _resize(
            whole,
            max(pairs * 9 // 8, len(whole.rewards)),
            max(entries * 9 // 8, len(whole.next_states)),
            exact,
        )

    def copy(number: int) -> None:
        block, (states, pairs, entries), (state, pair, entry) = blocks[number], sizes[number], starts[number]
        whole.first_pair[state + 1 :][:states] = block.first_pair[1:] + pair
        whole.first_transition[pair + 1 :][:pairs] = block.first_transition[1 : pairs + 1] + entry
        for name in BY_PAIR:
            getattr(whole, name)[pair:][:pairs] = getattr(block, name)[:pairs]
        for name in BY_TRANSITION:
            getattr(whole, name)[entry:][:entries] = getattr(block, name)[:entries]

    in_threads(copy, len(blocks))


def _resize(whole: TransitionBlock, pairs: int, entries: int, exact: bool) -> None:
    """In place, which moves no data. No view of the arrays exists yet."""
    lengths = dict.fromkeys(BY_PAIR, pairs) | dict.fromkeys(BY_TRANSITION[: 2 + exact], entries)
    for name, length in {**lengths, "first_transition": pairs + 1}.items():
        getattr(whole, name).resize(length, refcheck=False)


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
