"""Skip the actions that cannot have caught up with a state's best one (Hastings' test).

When the values move, the gap between two actions' Q-values closes by at most the span of the move.
So an action that led by some margin still leads until the spans add up to that margin.
"""

from typing import NamedTuple

import numpy as np

from mdpkit.model.rows import Rows, span_of
from mdpkit.model.types import ROUNDOFF, Floats, Indices

LEAST_TRANSITIONS = 100_000
LEAST_PER_STATE = 16  # with fewer transitions a state, the bookkeeping costs what it saves


class Leaders(NamedTuple):
    """State `s` still prefers `pairs[s]` while `drift < safe_until[s]`. The arrays are empty if unused."""

    pairs: Indices
    safe_until: Floats
    drift: float


class Leads:
    """Adds up how far the values move from one backup to the next."""

    def __init__(self, rows: Rows, can_end: bool, wanted: bool) -> None:
        states, transitions = len(rows.first_pair) - 1, len(rows.weights)
        worthwhile = wanted and transitions >= max(LEAST_TRANSITIONS, LEAST_PER_STATE * states)
        self.values = np.zeros(states if worthwhile and len(rows.rewards) > states else 0)
        self.leaders = Leaders(np.empty(len(self.values), np.uint32), np.zeros(len(self.values)), 0.0)
        self.can_end, self.size = can_end, 0.0
        self.rounding = 32 * transitions * ROUNDOFF  # of Q-values and of row sums, were one row all there is

    def at(self, values: Floats) -> Leaders:
        if len(self.values):
            if len(self.values) < len(values):  # one rank's rows also lead to other ranks' states
                self.values = np.zeros(len(values))
            self.values -= values
            low, high = float(self.values.min()), float(self.values.max())
            span = span_of(low, high, self.can_end)
            self.size += max(high, -low)
            self.values[:] = values
            drift = self.leaders.drift + span + self.rounding * self.size
            self.leaders = self.leaders._replace(drift=drift)
        return self.leaders
