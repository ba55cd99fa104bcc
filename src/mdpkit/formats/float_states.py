"""Find states that are one state, split in two by rounding: 0.3 and 0.1 + 0.2."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import fields, is_dataclass
from itertools import chain, pairwise

import numpy as np

from mdpkit.errors import ModelError

SAME = 2000  # units in the last place, which covers the drift of some thousands of additions
ISOLATED = 1e9  # a remainder that should be 0 is smaller than the next number by at least this factor
EXACT = {int, str, bool, type(None)}


def check_no_twins(states: Collection[Hashable]) -> None:
    """Refuse states that differ only by rounding, since the user's functions may treat them differently."""
    kinds = set(map(type, states))
    if kinds <= EXACT or (kinds == {tuple} and set(map(type, chain.from_iterable(states))) <= EXACT):  # type: ignore[arg-type]
        return
    parts = [list(_leaves(state)) for state in states]
    by_place = defaultdict(set)
    for place, leaf in chain.from_iterable(map(enumerate, parts)):
        if isinstance(leaf, int | float | np.floating):
            by_place[place].add(leaf)
    twins = {place: _twins(numbers) for place, numbers in by_place.items()}
    seen: dict[Hashable, tuple[Hashable, list[Hashable]]] = {}
    for state, leaves in zip(states, parts, strict=True) if any(twins.values()) else ():
        key = tuple(twins.get(place, {}).get(leaf, leaf) for place, leaf in enumerate(leaves))
        other, its_leaves = seen.setdefault(key, (state, leaves))
        if its_leaves != leaves:
            raise ModelError(
                f"the states {other!r} and {state!r} differ only by rounding; count in whole steps, "
                "or round each next state, as in round(x + 0.1, 9)"
            )


def _leaves(state: Hashable) -> Iterator[Hashable]:
    if isinstance(state, tuple):
        yield from chain.from_iterable(map(_leaves, state))
    elif isinstance(state, frozenset):
        yield from chain.from_iterable(map(_leaves, sorted(state, key=repr)))
    elif is_dataclass(state):
        yield from _leaves(tuple(getattr(state, each.name) for each in fields(state) if each.compare))
    else:
        yield state


def _twins(numbers: set[float]) -> dict[Hashable, float]:
    """For each number that is within rounding of another, the one that stands for both."""
    twins: dict[Hashable, float] = {}
    for low, high in pairwise(sorted(numbers)):
        inexact = [number for number in (low, high) if not isinstance(number, int) and number % 1]
        if inexact and high - low <= SAME * np.spacing(abs(inexact[0])) and high - low < 1e-4 * abs(high):
            twins[high] = twins.get(low, low)
    sizes = sorted(set(map(abs, numbers)) - {0})
    dust = next((small for small, large in pairwise(sizes) if small * ISOLATED < min(large, 1)), 0)
    return twins | {number: 0 for number in numbers if 0 < abs(number) <= dust}
