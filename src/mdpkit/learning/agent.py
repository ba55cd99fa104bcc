"""What a learning rule sees: one step of experience, and the agent's own tables.

States and state-action pairs are positions. Agents always maximise: costs reach them negated.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mdpkit.errors import ModelError
from mdpkit.jit import inline, optional, record
from mdpkit.learning.ranking import Ranking
from mdpkit.learning.schedules import at
from mdpkit.learning.stream import Stream
from mdpkit.model.types import Floats, Indices, Integers

NONE = -1
EPISODES, STEPS, STATE, NEXT_PAIR = range(4)  # the entries of `Agent.clock`
NOT_A_PAIR = (
    "the strategy's `choose` must return one of agent.pairs(state), not an action; "
    "return agent.pair(state, action), with the position of an action that is available there"
)


class Step(NamedTuple):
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
class Menu(NamedTuple):
    """The pairs among which each state of a model can choose."""

    first_pair: Indices
    pair_actions: Integers

    def pairs(self, state: int) -> Sequence[int]:
        return range(self.first_pair[state] + 0, self.first_pair[state + 1] + 0)  # adding makes them signed

    def action(self, pair: int) -> int:
        return self.pair_actions[pair]  # type: ignore[no-any-return]

    def any_pair(self, state: int, rng: Stream) -> int:
        first = self.first_pair[state] + 0
        return first + rng.below(self.first_pair[state + 1] - first)  # type: ignore[no-any-return]


@record
class CheckedMenu(Menu):
    """For a user's strategy. The built-in ones are spared the test."""

    def check(self, state: int, pair: int) -> None:
        if pair not in self.pairs(state):
            raise ModelError(NOT_A_PAIR)


@optional
def check(menu: Any, state: int, pair: int) -> None:
    """Refuse to take a pair that is not available in the state."""


@optional
def note(journal: Any, index: int, old: float, error: float, size: float) -> None:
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
    menu: Any
    ranking: Ranking
    rng: Stream  # for the rule
    dice: Stream  # for exploration, so that what a rule draws cannot change the episodes
    clock: Integers
    journal: Any

    def pairs(self, state: int) -> Sequence[int]:
        """The pairs of the actions that are available in a state."""
        return self.menu.pairs(state)  # type: ignore[no-any-return]

    def pair(self, state: int, action: int) -> int:
        """The pair of the action at this position among all actions, or -1 if it is not available."""
        for pair in self.pairs(state):
            if self.menu.action(pair) == action:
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
        note(self.journal, index, table[index], error, size)
        table[index] += size * error
