"""Find a state's best action without looking at them all. This changes no result, only the speed.

Each state remembers its leading pair, and a ceiling over the Q-values of the others. While the leader
stays above that ceiling it is still the one best, so most steps need no search.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpkit.jit import record
from mdpkit.model.mdp import MDP
from mdpkit.model.types import Floats, Indices, read_only


@record
class Ranking(NamedTuple):
    leaders: Indices  # by state
    ceilings: Floats  # by state
    pair_states: Indices
    floor: float  # for the ceilings; infinite if Q may change without `changed` hearing of it

    def changed(self, pair: int, value: float) -> None:
        state = self.pair_states[pair]
        if pair != self.leaders[state]:
            self.ceilings[state] = max(self.ceilings[state], value)

    def is_clear(self, q: Floats, state: int) -> bool:
        """Whether the leader is known to beat every other pair."""
        return q[self.leaders[state]] > self.ceilings[state]  # type: ignore[no-any-return]

    def best(self, q: Floats, state: int, pairs: Sequence[int]) -> float:
        if self.is_clear(q, state):
            return q[self.leaders[state]]  # type: ignore[no-any-return]
        leader, best, ceiling = self.leaders[state] + 0, -math.inf, self.floor
        for pair in pairs:
            value = q[pair & 0xFFFFFFFF]
            leader = pair if value > best else leader
            best, ceiling = max(best, value), max(ceiling, min(best, value))
        self.leaders[state], self.ceilings[state] = leader, ceiling
        return best


def new_ranking(model: MDP, *, told_of_changes: bool) -> Ranking:
    leaders, ceilings = model.first_pair[:-1].copy(), np.full(len(model.states), math.inf)
    return Ranking(
        leaders, ceilings, read_only(model.pair_states), -math.inf if told_of_changes else math.inf
    )
