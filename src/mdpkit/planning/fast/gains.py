"""The best reward a step within each end component.

For any values h, a component's gain lies between the least and the greatest of T h - h over its states
(Odoni, 1969; Puterman, section 8.5.5), and the greedy policy earns at least the former.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mdpkit.model.arrays import Floats, Indices, Integers
from mdpkit.model.graph import UNSET
from mdpkit.planning.bounds import undiscounted_noise
from mdpkit.planning.driver import meanwhile
from mdpkit.planning.end_components import EndComponents, TransitionSystem
from mdpkit.planning.fast import precise
from mdpkit.planning.fast.iteration import InexactPolicyIteration
from mdpkit.planning.quotient import quotient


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


def component_gains(
    system: TransitionSystem, mecs: EndComponents, goal: float, guess: Floats | None = None
) -> Iterator[Gains]:
    """Ever narrower bounds, until rounding stops them. `goal` is about the width that is needed."""
    if mecs.total == 0:
        return
    if mecs.total == 1 and mecs.pairs.all():
        yield from _gains(system, np.array([0, system.states]), goal, guess)
        return
    members = np.flatnonzero(mecs.number != UNSET)
    members = members[np.argsort(mecs.number[members], kind="stable")]
    group = np.full(system.states, UNSET, np.uint32)
    group[members] = np.arange(len(members))
    inner = quotient(system, group, mecs.pairs)
    first = np.searchsorted(mecs.number[members], np.arange(mecs.total + 1))
    for gains in _gains(inner.system, first, goal, None if guess is None else guess[members]):
        values, choices = np.zeros(system.states), np.full(system.states, UNSET, np.uint32)
        values[members], choices[members] = gains.values, inner.origin.take(gains.choices)
        yield gains._replace(values=values, choices=choices)


def _gains(system: TransitionSystem, first: Integers, goal: float, guess: Floats | None) -> Iterator[Gains]:
    """The same, where component `c` is the states from `first[c]` up to `first[c + 1]`."""
    rows, starts, sizes = system.transitions, first[:-1], np.diff(first)
    T = system.operator(can_end=False)
    solver, values = InexactPolicyIteration(T), np.zeros(system.states) if guess is None else guess
    pair_counts, charged = np.diff(rows.first_pair[first]), np.zeros(len(sizes))
    while True:
        values = values - np.repeat(np.maximum.reduceat(values, starts), sizes)
        backup = solver.back_up(values)
        residual, choices = backup.values - values, backup.choices
        low, high = np.minimum.reduceat(residual, starts), np.maximum.reduceat(residual, starts)
        noise = undiscounted_noise(T.longest_row, backup.residual.size + float(np.abs(charged).max()))
        yield (gains := Gains(charged + low, charged + high, noise, values, choices))
        if (width := float((high - low).max())) <= 2 * noise:
            break
        # Charging each step its estimated gain keeps the values from drifting off.
        shift = np.clip(0.0, low, high)
        charged = charged + shift
        T.set_rewards(rows.rewards - np.repeat(charged, pair_counts))
        centred = backup.residual._replace(low=float((low - shift).min()), high=float((high - shift).max()))
        backup = backup._replace(values=backup.values - np.repeat(shift, sizes), residual=centred)
        if (improved := solver.improved(backup, width, max(min(goal, width / 10), noise), gains.low)) is None:
            break
        values = improved
    # Beyond this much rounding, the cause is a bias that is too large for float64.
    scale = float(np.abs(rows.rewards[choices]).max())
    with suppress(precise.TooHard):
        for digits in precise.DIGITS if len(rows.weights) <= precise.MAX_EXACT_TRANSITIONS else ():
            if gains.error <= 1e-11 * scale:
                return
            residual, values, choices = yield from meanwhile(
                precise.precise_gains(system, choices, digits), gains
            )
            low, high = np.minimum.reduceat(residual, starts), np.maximum.reduceat(residual, starts)
            yield (
                gains := Gains(
                    low, high, undiscounted_noise(0, max(-low.min(), high.max(), scale)), values, choices
                )
            )
