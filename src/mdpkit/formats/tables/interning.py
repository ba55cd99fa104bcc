"""Number millions of names in order of first appearance.

This is most of the work of reading a large table, and Arrow's `dictionary_encode` waits for memory
at every row. The hash table here reads names eight bytes at a time, fetches its entries in batches
so that the waits overlap, and is searched by all threads at once.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpkit.jit import inline, kernel, thread_count
from mdpkit.model.arrays import Indices, Integers

BATCH = 256
MIXER = -0x61C8864680B583EB  # 2^64 over the golden ratio
UNKNOWN, NEWLINE = -1, 10


class Chunk(NamedTuple):
    """Name `i` is `text[offsets[i] : offsets[i + 1]]`."""

    offsets: Integers
    text: NDArray[np.uint8]


class _Table(NamedTuple):
    slots: Indices  # where a name's record begins, or 0
    records: Integers  # for each name: its length << 32 | its code, then its bytes, eight to a word
    lines: NDArray[np.uint8]  # the names, each followed by a newline
    used: Integers  # how many names, words of `records` and bytes of `lines` there are


def intern(chunks: Sequence[Chunk]) -> tuple[bytes, Integers]:
    """The distinct names, a line each, and the line of each row."""
    ends = np.cumsum([len(chunk.offsets) - 1 for chunk in chunks])
    codes = np.full(ends[-1], UNKNOWN, np.int32)
    jobs = list(zip(chunks, np.split(codes, ends[:-1]), strict=True))
    size = sum(int(chunk.offsets[-1] - chunk.offsets[0]) for chunk in chunks)
    # There is room for every row to be distinct; what is never written takes no memory.
    table = _Table(
        np.zeros(1, np.uint32),
        np.zeros(size // 8 + 2 * len(codes) + 1, np.int64),
        np.empty(size + len(codes), np.uint8),
        np.array([0, 1, 0]),
    )
    # Only one thread can add names. Once a chunk finds nearly all of its own there, the rest will too.
    while jobs:
        (chunk, out), known = jobs.pop(0), table.used[0]
        table = _add(table, chunk, out)
        if np.count_nonzero(out >= known) < len(out) // 20:
            break
    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(lambda job: _visit(table, job[0], job[1], add=False), jobs))
    for chunk, out in jobs:
        if out.min() == UNKNOWN:
            table = _add(table, chunk, out)
    return table.lines[: table.used[2] - 1].tobytes(), codes


def _add(table: _Table, chunk: Chunk, codes: Integers) -> _Table:
    if (needed := 2 * (int(table.used[0]) + len(codes))) > len(table.slots):
        table = table._replace(slots=np.zeros(2 << needed.bit_length(), np.uint32))
        _refill.compiled(table)
    _visit(table, chunk, codes, add=True)
    return table


def _visit(table: _Table, chunk: Chunk, codes: Integers, add: bool) -> None:
    low, high = int(chunk.offsets[0]), int(chunk.offsets[-1])
    text = np.concatenate((chunk.text[low:high], np.zeros(16, np.uint8)))
    words: Any = np.ndarray(len(text) - 7, np.int64, text, strides=1)  # one beginning at each byte
    offsets = np.subtract(chunk.offsets, low, dtype=np.int64)
    _look_up.compiled(table, offsets, text, words, codes, add, tuple(np.zeros((3, BATCH), np.int64)))


@inline
def _word(words: Integers, at: int, end: int) -> int:
    """The eight bytes from `at`, with zeros for those from `end` on."""
    return words[np.uint64(at)] & ~(-256 << 8 * min(end - at - 1, 7))  # type: ignore[no-any-return]


@inline
def _mixed(digest: int, word: int) -> int:
    digest = (digest ^ word) * MIXER
    return digest ^ (digest >> 32 & 0xFFFFFFFF)


@inline
def _slot(digest: int, slots: Indices) -> int:
    return (digest * MIXER >> 31) & (len(slots) - 1)


@kernel
def _look_up(
    table: _Table, offsets: Integers, text: Any, words: Integers, codes: Integers, add: bool, batch: Any
) -> None:
    """Fill in the codes that are still unknown."""
    (slots, records, lines, used), (rows, homes, fetched) = table, batch
    following = 0
    while following < len(codes):
        count = 0
        while count < BATCH and following < len(codes):
            rows[count] = following
            count, following = count + (codes[following] == UNKNOWN), following + 1
        for item in range(count):
            at, end, digest = offsets[rows[item]], offsets[rows[item] + 1], 0
            while at < end:
                digest, at = _mixed(digest, _word(words, at, end)), at + 8
            homes[item] = _slot(digest, slots)
        for item in range(count):  # only to bring the entries into the cache
            fetched[item] = records[slots[np.uint64(homes[item])]]
        for item in range(count):
            begin, end, slot = offsets[rows[item]], offsets[rows[item] + 1], homes[item]
            record = np.int64(slots[np.uint64(slot)])
            while record and not _holds(records, record, words, begin, end):  # type: ignore[arg-type]
                slot = (slot + 1) & (len(slots) - 1)
                record = np.int64(slots[np.uint64(slot)])
            if add and not record:
                record = slots[slot] = used[1]
                records[record] = (end - begin) << 32 | used[0]
                for word in range((end - begin + 7) >> 3):
                    records[record + 1 + word] = _word(words, begin + 8 * word, end)
                for byte in range(end - begin):
                    lines[used[2] + byte] = text[begin + byte]
                lines[used[2] + end - begin] = NEWLINE
                used[0] += 1
                used[1] += (end - begin + 15) >> 3
                used[2] += end - begin + 1
            if record:
                codes[rows[item]] = records[np.uint64(record)] & 0xFFFFFFFF


@inline
def _holds(records: Integers, record: int, words: Integers, at: int, end: int) -> bool:
    same = records[np.uint64(record)] >> 32 == end - at
    while same and at < end:
        record += 1
        same, at = records[np.uint64(record)] == _word(words, at, end), at + 8
    return same  # type: ignore[no-any-return]


@kernel
def _refill(table: _Table) -> None:
    slots, records, record = table.slots, table.records, 1
    while record < table.used[1]:
        following, digest = record + (((records[record] >> 32) + 15) >> 3), 0
        for word in range(record + 1, following):
            digest = _mixed(digest, records[word])
        slot = _slot(digest, slots)
        while slots[slot]:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot], record = record, following
