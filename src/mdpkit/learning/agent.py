"""What a learning rule sees: one step of experience, and the agent's own tables.

States and state-action pairs are positions. Agents always maximise: costs reach them negated.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpkit.errors import ModelError
from mdpkit.jit import inline, optional, record
from mdpkit.learning.schedules import at
from mdpkit.model.arrays import Floats, Indices, Integers, read_only
from mdpkit.model.mdp import StateActionPairs

WORD = 2**64 - 1


@record
class SplitMix64(NamedTuple):
    """The SplitMix64 generator. It compiles into the loop, where NumPy's would be a call."""

    counter: NDArray[np.uint64]  # one element

    def bits(self) -> int:
        bits = self.counter[0] = (self.counter[0] + 0x9E3779B97F4A7C15) & WORD
        bits = ((bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9) & WORD
        bits = ((bits ^ (bits >> 27)) * 0x94D049BB133111EB) & WORD
        return bits ^ (bits >> 31)  # type: ignore[no-any-return]

    def random(self) -> float:
        """Uniform in [0, 1)."""
        return (self.bits() >> 11) * 2.0**-53

    def below(self, count: int) -> int:
        """Uniform among 0, 1, ..., count - 1."""
        return int(self.random() * count)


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


def new_ranking(model: StateActionPairs, *, told_of_changes: bool) -> Ranking:
    leaders, ceilings = model.first_pair[:-1].copy(), np.full(len(model.states), math.inf)
    return Ranking(
        leaders, ceilings, read_only(model.pair_states), -math.inf if told_of_changes else math.inf
    )


NONE = -1
EPISODES, STEPS, STATE, NEXT_PAIR = range(4)  # the entries of `Agent.clock`
NOT_A_PAIR = (
    "the strategy's `choose` must return one of agent.pairs(state), not an action; "
    "return agent.pair(state, action), with the position of an action that is available there"
)


class Experience(NamedTuple):
    """One transition. Its return is `reward + discount * (the value of next_state)`.

    Where the episode terminates, `discount` is 0 and `reward` includes the terminal state's discounted
    value. Where it is merely cut short, the step is like any other.
    """

    state: int
    pair: int
    reward: float
    discount: float
    next_state: int


@inline
def position(index: int) -> int:
    """The same index, in a form that spares compiled code the test for a negative one."""
    return index & 0xFFFFFFFF


@record
class AvailableActions(NamedTuple):
    """The pairs among which each state of a model can choose."""

    first_pair: Indices
    pair_actions: Integers

    def pairs(self, state: int) -> Sequence[int]:
        return range(self.first_pair[state] + 0, self.first_pair[state + 1] + 0)  # adding makes them signed

    def action(self, pair: int) -> int:
        return self.pair_actions[pair]  # type: ignore[no-any-return]

    def any_pair(self, state: int, rng: SplitMix64) -> int:
        first = self.first_pair[state] + 0
        return first + rng.below(self.first_pair[state + 1] - first)  # type: ignore[no-any-return]


@record
class CheckedActions(AvailableActions):
    """For a user's strategy. The built-in ones are spared the test."""

    def check(self, state: int, pair: int) -> None:
        if pair not in self.pairs(state):
            raise ModelError(NOT_A_PAIR)


@optional
def check(available: Any, state: int, pair: int) -> None:
    """Refuse to take a pair that is not available in the state."""


@optional
def log_update(observer: Any, index: int, old: float, error: float, size: float) -> None:
    """Tell an observer of an update. Usually there is none, and this costs nothing."""


@record
class Agent(NamedTuple):
    """The tables, and the operations that the rules share."""

    q: Floats  # by pair; exploration reads this
    values: Floats  # by state, for the rules that learn those
    visits: Integers  # by pair, counting the step being learnt from
    familiarity: Floats  # by pair, for `Curious` exploration
    memory: Any  # whatever else the rule asked for
    discount: float
    sign: float  # -1 if the user's numbers are costs
    alpha: Any
    explore: Any
    level: Floats  # one element: this episode's epsilon or temperature
    available: Any
    ranking: Ranking
    rng: SplitMix64  # for the rule
    exploration_rng: SplitMix64  # for exploration, so that what a rule draws cannot change the episodes
    clock: Integers
    observer: Any

    def pairs(self, state: int) -> Sequence[int]:
        """The pairs of the actions that are available in a state."""
        return self.available.pairs(state)  # type: ignore[no-any-return]

    def pair(self, state: int, action: int) -> int:
        """The pair of the action at this position among all actions, or -1 if it is not available."""
        for pair in self.pairs(state):
            if self.available.action(pair) == action:
                return pair
        return NONE

    def best(self, state: int) -> float:
        """max over a of Q(state, a)."""
        return self.ranking.best(self.q, state, self.pairs(state))

    def state_visits(self, state: int) -> int:
        """N(state): how often the agent has acted there."""
        total = 0
        for pair in self.pairs(state):
            total += self.visits[pair]
        return total

    def commit(self, state: int) -> int:
        """Choose now the pair that the next step will take."""
        pair: int = self.explore.choose(self, state)
        self.clock[NEXT_PAIR] = pair
        return pair

    def step_size(self, count: int) -> float:
        """Alpha for an estimate's `count`-th update."""
        return at(self.alpha, count)

    def update_q(self, pair: int, target: float) -> None:
        """Q(s, a) += alpha * (target - Q(s, a))"""
        self.adjust(self.q, pair, target - self.q[pair], self.step_size(self.visits[pair]))
        self.ranking.changed(pair, self.q[pair])

    def update_value(self, state: int, target: float) -> None:
        """V(s) += alpha * (target - V(s))"""
        size = self.step_size(self.state_visits(state))
        self.adjust(self.values, state, target - self.values[state], size)

    def adjust(self, table: Floats, index: int, error: float, size: float) -> None:
        """Move one estimate by a fraction of its error. All learning comes down to this."""
        log_update(self.observer, index, table[index], error, size)
        table[index] += size * error
