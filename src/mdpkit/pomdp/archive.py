"""The alpha vectors, each of a conditional plan, that the search has dropped, but with which others go on.

A policy that takes the best vector's action is sure to earn that vector's value only if the plans that
it goes on with are there too. Scanning them all would slow the search, so they wait here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from mdpkit.model.arrays import Floats
from mdpkit.pomdp.alpha_vectors import AlphaVectors
from mdpkit.pomdp.policy_graph import Layer

MAX_NUMBERS = 60_000_000
FEW_NUMBERS = 50_000  # in the vectors in use; with no more, one that covers an old plan is looked for


class AlphaVector(NamedTuple):
    vector: Floats
    action: int
    sequels: list[int]


Archive = dict[int, AlphaVector]  # by serial number


def with_dropped(archive: Archive, before: AlphaVectors, after: AlphaVectors, start: Floats) -> Archive:
    """Add what a pruning dropped. An archive that grows too large keeps what is nearest to a plan in use."""
    count, room = int(after.used[0]), _room(after)
    dropped = np.flatnonzero(~np.isin(before.serials[: before.used[0]], after.serials[:count]))
    for column in dropped.tolist():
        vector, sequels = before.table[:, column].copy(), before.links[column].tolist()
        archive[int(before.serials[column])] = AlphaVector(vector, int(before.actions[column]), sequels)
    if len(archive) <= 1.5 * room:
        return archive
    best = int(np.argmax(start @ after.table[:, :count]))
    kept = _sequels(archive, after, count, [best], room // 2)
    return kept | _sequels(archive, after, count, range(count), room - len(kept))


def policy_of(archive: Archive, alphas: AlphaVectors, count: int, start: Floats, slack: float) -> Layer:
    """The first `count` vectors, and the dropped ones with which the best at the start goes on."""
    vectors = alphas.table[:, :count].T

    def cover(vector: Floats) -> int | None:
        shortfalls = (vector - vectors).max(axis=1)
        return int(shortfalls.argmin()) if shortfalls.min() <= slack else None

    best, search = int(np.argmax(vectors @ start)), cover if vectors.size <= FEW_NUMBERS else None
    dropped = _sequels(archive, alphas, count, [best], _room(alphas), search).values()
    actions = np.array([*alphas.actions[:count], *(alpha.action for alpha in dropped)])
    return np.vstack([vectors, *(alpha.vector for alpha in dropped)]), actions


def _sequels(
    archive: Archive,
    alphas: AlphaVectors,
    count: int,
    columns: Iterable[int],
    most: int,
    cover: Callable[[Floats], int | None] | None = None,
) -> Archive:
    """The dropped vectors that some in use go on with, nearest first. `cover` may find one to stand in."""
    in_use = {serial: column for column, serial in enumerate(alphas.serials[:count].tolist())}
    queue = [int(alphas.serials[column]) for column in columns]
    seen, found = set(queue), Archive()
    for serial in queue:  # which grows meanwhile
        if len(found) >= most:
            break
        if serial in in_use:
            sequels = alphas.links[in_use[serial]].tolist()
        elif serial not in archive:
            continue
        elif cover and (column := cover(archive[serial].vector)) is not None:
            sequels = [int(alphas.serials[column])]
        else:
            found[serial], sequels = archive[serial], archive[serial].sequels
        queue += sorted(fresh := set(sequels) - seen)
        seen |= fresh
    return found


def _room(alphas: AlphaVectors) -> int:
    return min(max(2000, 2 * len(alphas.actions)), MAX_NUMBERS // len(alphas.table))
