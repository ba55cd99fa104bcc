"""Evaluate a policy by sweeps, and jump ahead along whichever direction converges slowest."""

import math

import numpy as np

from mdpkit.jit import kernel, vectorized
from mdpkit.model.rows import span_of
from mdpkit.model.types import Floats, Indices
from mdpkit.planning.backup import Bellman, Change

BATCH = 4  # sweeps between two looks at the rate of convergence
TRIAL = 40  # sweeps are not given up before they have had one part in so many of their budget
SETTLED = 0.0005  # the share of states that switch in a round, below which the policy hardly changes


class Sweeper:
    """`needed` is how many more sweeps the goal seemed to take, once that is known to be over `budget`."""

    def __init__(self, bellman: Bellman, budget: float) -> None:
        self.bellman, self.budget = bellman, budget
        self.backup_cost = bellman.work / bellman.policy_work
        self.done, self.needed = 0, 0.0

    def swept(self, values: Floats, choices: Indices, last: Change, goal: float) -> Floats:
        """Sweep for as long as the `last` backup suggests."""
        bellman, span, switching = self.bellman, self._span(last), last.switches / self.bellman.states
        # While the policy is changing, its values are not worth knowing exactly. But a dear backup
        # deserves a good evaluation.
        enough, fewest = span * min(0.2, switching**0.7), min(self.backup_cost / 4, 24)
        most = 8 + 4 * self.backup_cost if switching > SETTLED else math.inf
        spare, recent = [np.empty_like(values) for _ in range(3)], [values, values, values]
        sweeps, misfit, earlier_span = 0, math.inf, span
        while True:
            change = bellman.follow(recent[2], spare[sweeps % 3], choices)
            recent, sweeps, self.done = [*recent[1:], spare[sweeps % 3]], sweeps + 1, self.done + 1
            values, span = recent[2], self._span(change)
            if span <= goal / 2 or (span <= enough and sweeps >= fewest):
                break
            if sweeps % BATCH:
                continue
            shrunk, earlier_span = span / earlier_span, span
            remaining = BATCH * math.log(goal / span) / math.log(shrunk) if 0 < shrunk < 1 else math.inf
            if remaining > 50 and shrunk > 0:
                earlier_misfit, (rate, misfit) = (
                    misfit,
                    _slowest_mode(recent[0], recent[1], values, bellman.can_end),
                )
                if 0 < rate < 1 and misfit < (1 - rate) / 3:
                    values += rate / (1 - rate) * (values - recent[1])
                    earlier_span = misfit = math.inf
                    continue
                if misfit <= min(0.6 * earlier_misfit, 0.3):  # one mode is emerging
                    continue
                if remaining > self.budget and self.done >= self.budget / TRIAL:
                    self.needed = remaining
                    return values
            if sweeps >= most:
                break
        if bellman.discount < 1 and not bellman.can_end and change.low * change.high > 0:
            # A change common to all states will recur, discounted, in every later sweep.
            common = min(change.low, change.high, key=abs)
            values += bellman.discount / (1 - bellman.discount) * common
        return values

    def _span(self, change: Change) -> float:
        """The part of a change that the error bound depends on."""
        return span_of(change.low, change.high, self.bellman.can_end)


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
