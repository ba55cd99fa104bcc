"""The best reward a step within each end component.

For any values h, a component's gain lies between the least and the greatest of T h - h over its states
(Odoni), and the greedy policy earns at least the former.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mdpkit.model.types import Floats, Indices
from mdpkit.planning.accuracy import Headway
from mdpkit.planning.backup import Bellman, Change
from mdpkit.planning.bounds import undiscounted_noise
from mdpkit.planning.driver import meanwhile
from mdpkit.planning.graph import UNSET
from mdpkit.planning.improvement import Improver
from mdpkit.planning.undiscounted import exact
from mdpkit.planning.undiscounted.loops import Loops, Process
from mdpkit.planning.undiscounted.quotient import quotient

STALLS = 3


class Gains(NamedTuple):
    low: Floats  # by component
    high: Floats
    noise: float  # the part of the bounds that rounding explains
    values: Floats  # by state; 0 outside the components
    choices: Indices  # UNSET outside the components

    @property
    def middle(self) -> Floats:
        return (self.low + self.high) / 2

    @property
    def error(self) -> float:
        return float((self.high - self.low).max(initial=0.0)) / 2 + self.noise


def loop_gains(process: Process, loops: Loops, longest_row: int, goal: float) -> Iterator[Gains]:
    """Ever narrower bounds, until rounding stops them. `goal` is about the width that is needed."""
    if loops.total == 0:
        return
    if loops.total == 1 and loops.pairs.all():
        yield from _gains(process, np.array([0, process.states]), longest_row, goal)
        return
    members = np.flatnonzero(loops.number != UNSET)
    members = members[np.argsort(loops.number[members], kind="stable")]
    group = np.full(process.states, UNSET, np.uint32)
    group[members] = np.arange(len(members))
    inner = quotient(process, group, loops.pairs)
    first = np.searchsorted(loops.number[members], np.arange(loops.total + 1))
    for gains in _gains(inner.process, first, longest_row, goal):
        values, choices = np.zeros(process.states), np.full(process.states, UNSET, np.uint32)
        values[members], choices[members] = gains.values, inner.origin.take(gains.choices)
        yield gains._replace(values=values, choices=choices)


def _gains(process: Process, first: np.ndarray, longest_row: int, goal: float) -> Iterator[Gains]:
    """The same, where component `c` is the states from `first[c]` up to `first[c + 1]`."""
    rows, starts, sizes = process.rows, first[:-1], np.diff(first)
    bellman = Bellman(rows, 1.0, can_end=False)
    improver, headway = Improver(bellman), Headway()
    values, choices = np.zeros(process.states), np.full(process.states, UNSET, np.uint32)
    pair_counts, toll = np.diff(rows.first_pair[first]), np.zeros(len(sizes))
    while headway.stalls <= STALLS:
        backed_up, choices = np.empty_like(values), choices.copy()
        change = bellman.backup(values, backed_up, choices)
        residual = backed_up - values
        low, high = np.minimum.reduceat(residual, starts), np.maximum.reduceat(residual, starts)
        noise = undiscounted_noise(longest_row, change.size + float(np.abs(toll).max()))
        yield (gains := Gains(toll + low, toll + high, noise, values, choices))
        width = float((high - low).max())
        if width <= 2 * noise:
            break
        if headway.stalled(width, toll + low, change.switches):
            improver.take_care()
        # Charging each step its estimated gain keeps the values from drifting off.
        shift = np.clip(0.0, low, high)
        toll = toll + shift
        bellman.reprice(rows.rewards - np.repeat(toll, pair_counts))
        backed_up -= np.repeat(shift, sizes)
        centred = Change(float((low - shift).min()), float((high - shift).max()), *change[2:])
        values = improver.improved(values, backed_up, choices, centred, max(min(goal, width / 10), noise))
        values = values - np.repeat(np.maximum.reduceat(values, starts), sizes)
    # Beyond this much rounding, the cause is a bias that is too large for float64.
    scale = float(np.abs(rows.rewards[choices]).max())
    with suppress(exact.TooHard):
        for digits in exact.DIGITS if len(rows.weights) <= exact.MOST_TRANSITIONS else ():
            if gains.error <= 1e-11 * scale:
                return
            residual, values, choices = yield from meanwhile(
                exact.precise_gains(process, choices, digits), gains
            )
            low, high = np.minimum.reduceat(residual, starts), np.maximum.reduceat(residual, starts)
            yield (
                gains := Gains(
                    low, high, undiscounted_noise(0, max(-low.min(), high.max(), scale)), values, choices
                )
            )
