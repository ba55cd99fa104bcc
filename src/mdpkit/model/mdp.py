"""The one model that every source becomes and every algorithm reads."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model import validation
from mdpkit.model.display import Displayed
from mdpkit.model.names import Names
from mdpkit.model.ragged import owners
from mdpkit.model.rows import Rows
from mdpkit.model.types import Flags, Floats, Indices, Integers, read_only

NO_ACTION = -1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MDP(Displayed):
    """An immutable finite Markov decision process. Make one with `load` or a `from_...` function.

    A *pair* is a state with one of its actions. State `s` owns the pairs from `first_pair[s]` up to
    `first_pair[s + 1]`, in the order of `actions`, and pair `i` owns the transitions from
    `first_transition[i]` up to `first_transition[i + 1]`. A successor may be listed twice, with
    different rewards.

    A terminal state has one pair, with `NO_ACTION` and no transitions, whose reward is the state's
    value. An episode ends on reaching such a state, or on a transition marked in `ends`, after which
    nothing is paid.
    """

    states: Names
    actions: Names
    first_pair: Indices
    pair_actions: Integers
    rewards: Floats  # expected, by pair; these are costs if `minimize`
    first_transition: Indices
    next_states: Indices
    probabilities: Floats
    transition_rewards: Floats | None = None  # what a sample pays, if not the pair's reward
    ends: Flags | None = None
    discount: float | None = None
    minimize: bool = False
    given_start: Floats | None = None
    layout: Any = None  # how to draw a grid world
    notes: tuple[str, ...] = ()  # repairs made to the input
    longest_row: int = field(init=False)
    has_terminals: bool = field(init=False)

    def __post_init__(self) -> None:
        self.__dict__.update(validation.checked_fields(self))

    def with_discount(self, discount: float | None) -> MDP:
        """The same model with another discount. The arrays are shared."""
        return self._with(discount=validation.checked_discount(discount))

    def with_start(self, start: Any) -> MDP:
        """The same model started from a state, a mapping from states to chances, or an array of them."""
        changed = self._with(given_start=start_distribution(start, self.states))
        changed.__dict__.pop("start", None)
        return changed

    def available(self, state: Any) -> list[Any]:
        """The actions that can be taken in a state."""
        pairs = self.pairs_of(self.states.index(state))
        return [self.actions[a] for a in self.pair_actions[pairs].tolist() if a != NO_ACTION]

    def always(self, action: Any) -> dict[Any, Any]:
        """The policy that takes this action wherever it is available, and elsewhere the first that is."""
        self.actions.index(action)
        menus = ((state, self.available(state)) for state in self.states)
        return {state: action if action in menu else menu[0] for state, menu in menus if menu}

    def pairs_of(self, position: int) -> slice:
        """The pairs of the state at this position."""
        return slice(int(self.first_pair[position]), int(self.first_pair[position + 1]))

    def describe_pair(self, pair: int) -> str:
        """Where a pair is, in the user's names, for messages."""
        state = self.states[int(np.searchsorted(self.first_pair, pair, side="right")) - 1]
        action = int(self.pair_actions[pair])
        return f"state {state!r}" + ("" if action == NO_ACTION else f", action {self.actions[action]!r}")

    def by_state_and_action(self, by_pair: Floats, missing: float) -> Floats:
        """Spread numbers held by pair over a (states, actions) table. A terminal state fills its row."""
        table = np.full((len(self.states), len(self.actions)), missing)
        table[self.pair_states, self.pair_actions] = by_pair
        table[self.terminal] = by_pair[self.first_pair[:-1][self.terminal], None]
        return table

    @property
    def sign(self) -> float:
        """Multiplies this model's numbers into ones to maximise, and back."""
        return -1.0 if self.minimize else 1.0

    @property
    def can_end(self) -> bool:
        """Whether any state or transition ends an episode."""
        return self.has_terminals or self.ends is not None

    @cached_property
    def terminal(self) -> Flags:
        """Which states are terminal."""
        return read_only(self.pair_actions[self.first_pair[:-1]] < 0)

    @cached_property
    def start(self) -> Floats:
        """The chance of starting in each state: as given, or uniform over the non-terminal ones."""
        if self.given_start is not None:
            return self.given_start
        return read_only(~self.terminal / np.count_nonzero(~self.terminal))

    @cached_property
    def pair_states(self) -> Indices:
        """The state of each pair."""
        return read_only(owners(self.first_pair))

    @cached_property
    def rows(self) -> Rows:
        """The model as planners see it: rewards to maximise, and no weight on what ends an episode."""
        weights = self.probabilities if self.ends is None else read_only(self.probabilities * ~self.ends)
        rewards = read_only(0.0 - self.rewards) if self.minimize else self.rewards
        return Rows(self.first_pair, self.first_transition, self.next_states, weights, rewards)

    def _with(self, **changes: Any) -> MDP:
        changed = copy(self)
        changed.__dict__.update(changes)
        return changed

    def __repr__(self) -> str:
        return (
            f"MDP({len(self.states):,} states, {len(self.actions):,} actions, "
            f"{len(self.next_states):,} transitions, discount={self.discount}, "
            f"{'minimising cost' if self.minimize else 'maximising reward'})"
        )


def start_distribution(start: Any, states: Names) -> Floats | None:
    """Chances by state, from one state's name, a mapping from names to chances, or an array."""
    if start is None:
        return None
    if isinstance(start, list | np.ndarray) or (isinstance(start, tuple) and start not in states):
        if np.ndim(start) == 1 and len(start) == len(states):
            return validation.checked_start(validation.as_floats(start, "start"), states)
        if not isinstance(start, tuple):
            raise ModelError(
                f"start needs a chance for each of the {len(states)} states, or one state's name"
            )
    chances = np.zeros(len(states))
    for name, chance in start.items() if isinstance(start, Mapping) else [(start, 1.0)]:
        chances[states.index(name)] += validation.as_floats(chance, "start")
    return validation.checked_start(chances, states)
