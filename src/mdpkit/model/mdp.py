"""The one model that every source becomes and every algorithm reads."""

from __future__ import annotations

from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model import validation
from mdpkit.model.arrays import Flags, Floats, Indices, Integers, owners, read_only, row_sums
from mdpkit.model.display import Displayed
from mdpkit.model.parsing import Start, start_distribution
from mdpkit.model.spaces import Space
from mdpkit.model.transitions import Transitions

NO_ACTION = -1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Specification:
    """What every form of a model has: all but its transitions, which may be computed or held elsewhere."""

    states: Space
    actions: Space
    discount: float | None = None
    minimize: bool = False
    given_start: Floats | None = None
    layout: Any = None  # how to draw a grid world

    def with_discount(self, discount: float | None) -> Self:
        """The same model with another discount. The arrays are shared."""
        return self._with(discount=validation.checked_discount(discount))

    def with_start(self, start: Start) -> Self:
        """The same model started from a state, a mapping from states to probabilities, or an array."""
        changed = self._with(given_start=start_distribution(start, self.states))
        changed.__dict__.pop("start", None)
        return changed

    def available(self, state: Hashable) -> list[Any]:
        """The actions that can be taken in a state."""
        actions, _ = self.transitions_from(self.states.index(state))
        return [self.actions[action] for action in actions.tolist() if action != NO_ACTION]

    def always(self, action: Hashable) -> dict[Any, Any]:
        """The policy that takes this action wherever it is available, and elsewhere the first that is."""
        self.actions.index(action)
        choices = ((state, self.pairs.available(state)) for state in self.states)
        return {state: action if action in among else among[0] for state, among in choices if among}

    def transitions_from(self, position: int) -> tuple[Integers, Transitions]:
        """The actions of one state, and their transitions."""
        model = self.stored()
        own, rows = model.pairs_of(position), model.transitions
        first = np.array([0, own.stop - own.start], np.uint32)
        part = rows._replace(
            first_transition=rows.first_transition[own.start : own.stop + 1], rewards=rows.rewards[own]
        )
        return model.pair_actions[own], part._replace(first_pair=read_only(first))

    def stored(self) -> MDP:
        """The whole model in memory."""
        raise ModelError(
            "this needs the model's transitions, which are spread over MPI ranks, were not saved, or are "
            "known only to an environment; load or make the whole model"
        )

    def settings(self) -> dict[str, Any]:
        """The fields of a `Specification`, for making another form of this model."""
        return {each.name: getattr(self, each.name) for each in fields(Specification)}

    @property
    def pairs(self) -> StateActionPairs:
        """The model with its pairs listed, which may mean storing it."""
        return self.stored()

    @property
    def sign(self) -> float:
        """Multiplies this model's numbers into ones to maximise, and back."""
        return -1.0 if self.minimize else 1.0

    @cached_property
    def terminal(self) -> Flags:
        """Which states are terminal."""
        pairs = self.pairs
        return read_only(pairs.pair_actions[pairs.first_pair[:-1]] < 0)

    @cached_property
    def start(self) -> Floats:
        """The probability of starting in each state: as given, or uniform over the non-terminal ones."""
        if self.given_start is not None:
            return self.given_start
        if self.terminal.all():
            raise ModelError("every state is terminal; a model needs a state with an action")
        return read_only(~self.terminal / np.count_nonzero(~self.terminal))

    def _with(self, **changes: object) -> Self:
        changed = copy(self)
        changed.__dict__.update(changes)
        changed.__dict__.pop("_stored", None)
        return changed

    def __repr__(self) -> str:
        size = f"{len(self.next_states):,} transitions, " if isinstance(self, MDP) else ""
        return (
            f"{type(self).__name__}({len(self.states):,} states, {len(self.actions):,} actions, {size}"
            f"discount={self.discount}, {'minimising cost' if self.minimize else 'maximising reward'})"
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StateActionPairs(Specification):
    """A specification that lists the available actions, which is all that a table of Q-values needs.

    A *pair* is a state with one of its actions. State `s` owns the pairs from `first_pair[s]` up to
    `first_pair[s + 1]`, in the order of `actions`. A terminal state has one pair, with `NO_ACTION`.
    """

    first_pair: Indices
    pair_actions: Integers

    def available(self, state: Hashable) -> list[Any]:
        pairs = self.pairs_of(self.states.index(state))
        return [self.actions[a] for a in self.pair_actions[pairs].tolist() if a != NO_ACTION]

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
    def pairs(self) -> Self:
        return self

    @cached_property
    def pair_states(self) -> Indices:
        """The state of each pair."""
        return read_only(owners(self.first_pair))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MDP(StateActionPairs, Displayed):
    """An immutable finite Markov decision process. Make one with `load` or a `from_...` function.

    Pair `i` owns the transitions from `first_transition[i]` up to `first_transition[i + 1]`. A successor
    may be listed twice, with different rewards.

    A terminal state's one pair has no transitions, and its reward is the state's value. An episode ends
    on reaching such a state, or on a transition marked in `ends`, after which nothing is paid.
    """

    rewards: Floats  # expected, by pair; these are costs if `minimize`
    first_transition: Indices
    next_states: Indices
    probabilities: Floats
    transition_rewards: Floats | None = None  # what a sample pays, if not the pair's reward
    ends: Flags | None = None
    notes: tuple[str, ...] = ()  # repairs made to the input
    longest_row: int = field(init=False)
    has_terminals: bool = field(init=False)

    def __post_init__(self) -> None:
        self.__dict__.update(validation.checked_fields(self))

    def stored(self) -> Self:
        return self

    @property
    def can_end(self) -> bool:
        """Whether any state or transition ends an episode."""
        return self.has_terminals or self.ends is not None

    @cached_property
    def transitions(self) -> Transitions:
        """The model as planners see it: rewards to maximise, and no weight on what ends an episode."""
        weights = self.probabilities if self.ends is None else read_only(self.probabilities * ~self.ends)
        rewards = read_only(0.0 - self.rewards) if self.minimize else self.rewards
        return Transitions(self.first_pair, self.first_transition, self.next_states, weights, rewards)

    @cached_property
    def exit_probabilities(self) -> Floats:
        """Each pair's probability of ending the episode. A terminal state's pair ends it for certain."""
        exits = (self.pair_actions == NO_ACTION).astype(np.float64)
        if self.ends is not None:
            exits += row_sums(self.probabilities * self.ends, self.first_transition)
        return read_only(exits)  # type: ignore[no-any-return]


def checked_model(model: object) -> Specification:
    """Refuse what is not an MDP, in any of its forms."""
    if isinstance(model, Specification):
        return model
    if hasattr(model, "observations"):
        raise ModelError("this needs an MDP; for a POMDP use solve or simulate, or give its hidden model.mdp")
    given, makers = f"a {type(model).__name__}", "mk.load, mk.from_arrays, mk.from_gymnasium or the like"
    if hasattr(model, "observation_space"):
        given, makers = "an environment", "mk.from_gymnasium(env, discount=...)"
    raise ModelError(f"this needs an MDP, but was given {given}; make one with {makers}")


def stored_model(model: object) -> MDP:
    """A caller's model, with its transitions in memory."""
    return checked_model(model).stored()


def discount_of(model: Specification) -> float:
    if model.discount is None:
        raise ModelError("the model has no discount; give one from 0 to 1, as in model.with_discount(0.95)")
    return model.discount
