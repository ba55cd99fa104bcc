"""Evaluate a policy by sweeps, and jump ahead along whichever direction converges slowest."""

import math
from typing import NamedTuple

import numpy as np

from mdpkit.jit import kernel, vectorized
from mdpkit.model.types import Floats, Indices
from mdpkit.planning.backup import Bellman, Change

BATCH = 4  # sweeps between two looks at the rate of convergence
TRIAL = 30  # sweeps are not given up before they have had one part in so many of their budget


class Swept(NamedTuple):
    values: Floats
    remaining: float  # the sweeps that the goal seems to need, if they were stopped for being too slow


def span_of(change: Change, can_end: bool) -> float:
    """The part of a change that the error bound depends on."""
    return max(change.high, 0) - min(change.low, 0) if can_end else change.high - change.low


def swept(
    bellman: Bellman, values: Floats, choices: Indices, last: Change, goal: float, budget: float
) -> Swept:
    """Sweep for as long as the `last` backup suggests, or until `goal` seems over `budget` sweeps away."""
    span, switching = span_of(last, bellman.can_end), last.switches / bellman.states
    # While the policy is changing, its values are not worth knowing exactly. But a dear backup
    # deserves a good evaluation.
    enough, fewest = span * min(0.2, switching**0.7), min(bellman.work / bellman.policy_work / 4, 40)
    spare, recent = [np.empty_like(values) for _ in range(3)], [values, values, values]
    sweeps, misfit, earlier_span = 0, math.inf, span
    while True:
        change = bellman.follow(recent[2], spare[sweeps % 3], choices)
        recent, sweeps = [*recent[1:], spare[sweeps % 3]], sweeps + 1
        values, span = recent[2], span_of(change, bellman.can_end)
        if span <= goal / 2 or (span <= enough and sweeps >= fewest):
            if bellman.discount < 1 and not bellman.can_end and change.low * change.high > 0:
                values += bellman.discount / (1 - bellman.discount) * (change.low + change.high) / 2
            return Swept(values, 0.0)
        if sweeps % BATCH:
            continue
        shrunk, earlier_span = span / earlier_span, span
        remaining = BATCH * math.log(goal / span) / math.log(shrunk) if 0 < shrunk < 1 else math.inf
        if remaining <= 50 or shrunk == 0:
            continue
        earlier_misfit, (rate, misfit) = misfit, _slowest_mode(*recent, bellman.can_end)
        if 0 < rate < 1 and misfit < (1 - rate) / 3:
            values += rate / (1 - rate) * (values - recent[1])
            earlier_span = misfit = math.inf
        elif remaining > budget and misfit > min(0.6 * earlier_misfit, 0.3) and sweeps >= budget / TRIAL:
            return Swept(values, remaining)


@kernel
def _slowest_mode(first: Floats, second: Floats, third: Floats, can_end: bool) -> tuple[float, float]:
    """The factor that best takes one change to the next, and the share of the next that it misses.
    Unless episodes end, a change common to all states does not count."""
    old, new, both, old_sum, new_sum = _products(first, second, third)
    if not can_end:
        old -= old_sum * old_sum / len(first)
        new -= new_sum * new_sum / len(first)
        both -= old_sum * new_sum / len(first)
    if not (0 < old < math.inf and 0 < new < math.inf):
        return 0.0, 1.0
    return both / old, math.sqrt(max(1e-14, 1 - both / old * (both / new)))


@vectorized
def _products(first: Floats, second: Floats, third: Floats) -> tuple[float, float, float, float, float]:
    old_square = new_square = both = old_sum = new_sum = 0.0
    for state in range(len(first)):
        old, new = second[state] - first[state], third[state] - second[state]
        old_square, new_square, both = old_square + old * old, new_square + new * new, both + old * new
        old_sum, new_sum = old_sum + old, new_sum + new
    return old_square, new_square, both, old_sum, new_sum
