"""Skip the actions that cannot have caught up with a state's best one (Hastings, 1976; Puterman, 6.7.2).

When the values move, the gap between two actions' Q-values closes by at most the span of the move.
So an action that led by some margin still leads until the spans add up to that margin.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mdpkit.jit import kernel
from mdpkit.model.arrays import ROUNDOFF, Floats, Indices
from mdpkit.model.transitions import Transitions
from mdpkit.planning.backup import Part, action_value, larger, smaller, widened
from mdpkit.planning.bounds import Residual
from mdpkit.planning.shortcuts.policy_matrix import PolicyMatrix, policy_value

LEAST_TRANSITIONS = 100_000
LEAST_PER_STATE = 16  # with fewer transitions a state, the bookkeeping costs what it saves


class Margins(NamedTuple):
    """State `s` still prefers `pairs[s]` while `drift < safe_until[s]`."""

    pairs: Indices
    safe_until: Floats
    drift: float


class ActionElimination:
    """Adds up how far the values move from one backup to the next."""

    def __init__(self, rows: Transitions, can_end: bool) -> None:
        states = len(rows.first_pair) - 1
        self.margins = Margins(np.empty(states, np.uint32), np.zeros(states), 0.0)
        self.values, self.can_end, self.size = np.zeros(0), can_end, 0.0
        self.rounding = (
            32 * len(rows.weights) * ROUNDOFF
        )  # of Q-values and row sums, were one row all there is

    @staticmethod
    def pays_for(rows: Transitions) -> bool:
        states = len(rows.first_pair) - 1
        return (
            len(rows.weights) >= max(LEAST_TRANSITIONS, LEAST_PER_STATE * states)
            and len(rows.rewards) > states
        )

    def at(self, values: Floats) -> Margins:
        if not len(self.values):  # one rank's rows also lead to other ranks' states
            self.values = np.zeros(len(values))
        self.values -= values
        move = Residual(float(self.values.min()), float(self.values.max()), 0.0)
        self.values[:], self.size = values, self.size + move.norm
        drift = self.margins.drift + move.span(self.can_end) + self.rounding * self.size
        self.margins = self.margins._replace(drift=drift)
        return self.margins


@kernel
def back_up_eliminating(
    low: int,
    high: int,
    rows: Transitions,
    discount: float,
    sign: float,
    margins: Margins,
    matrix: PolicyMatrix,
    values: Floats,
    out: Floats,
    choices: Indices,
) -> Part:
    extremes, switches, discount = (math.inf, -math.inf, 0.0), 0, sign * discount
    for state in range(max(low, 0), high):
        best, second, choice = -math.inf, -math.inf, margins.pairs[state]
        if discount and margins.drift < margins.safe_until[state]:
            best = policy_value(matrix, rows, state, choice, discount, values)
        else:
            for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
                q = action_value(rows, pair, discount, values) if discount else rows.rewards[pair]
                best, second, choice = (
                    larger(q, best),
                    larger(second, smaller(q, best)),
                    pair if q > best else choice,
                )
            margins.pairs[state], margins.safe_until[state] = choice, margins.drift + (best - second)
        switches += choice != choices[state]
        out[state], choices[state] = sign * best + 0.0, choice
        extremes = widened(extremes, values[state], sign * best)
    return extremes[0], extremes[1], extremes[2], switches
