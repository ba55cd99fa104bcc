"""A model given by functions, whose transitions are computed when they are needed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.labels import labels_of
from mdpkit.model.mdp import MDP, NO_ACTION
from mdpkit.model.parsing import start_distribution
from mdpkit.model.types import Flags, Floats, Indices, read_only
from mdpkit.model.validation import checked_discount, checked_flag
from mdpkit.scale import building
from mdpkit.scale.blocks import Block
from mdpkit.scale.outline import Outline, settings_of
from mdpkit.scale.rules import Rules
from mdpkit.scale.spaces import space

MOST_OUTCOMES = 20_000_000  # actions times events, since one state's rows are held at once


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dynamics(Outline):
    """A model that holds functions in place of transitions. Make one with `from_dynamics`."""

    rules: Rules

    def estimate(self) -> building.Estimate:
        """What `solve` would need to store the model, judged from a sample of its states."""
        return building.estimate(self.rules, range(len(self.states)))

    def stored(self) -> MDP:
        """The same model as an `MDP`, with each transition's own reward. It is built once and kept."""
        return self._stored

    @cached_property
    def _stored(self) -> MDP:
        return self.in_memory(exact=True)

    def in_memory(self, *, exact: bool) -> MDP:
        """Unless `exact`, it keeps only mean rewards, which is smaller and all that planning needs."""
        arrays: dict[str, Any] = building.build(self.rules, range(len(self.states)), exact)._asdict()
        if not exact:
            del arrays["transition_rewards"]
        return MDP(**settings_of(self), **arrays)

    @property
    def can_end(self) -> bool:
        return self.rules.can_end

    def available(self, state: Any) -> list[Any]:
        """The actions that can be taken in a state."""
        actions = self.block_of(state).pair_actions.tolist()
        return [self.actions[action] for action in actions if action != NO_ACTION]

    def block_of(self, state: Any) -> Block:
        position = self.states.index(state)
        block = building.room_for(self.rules, 1)
        self.rules.write(block, np.array([position], np.uint32))
        return block._replace(pair_actions=block.pair_actions[: block.first_pair[1]])

    def are_terminal(self, positions: Indices) -> Flags:
        if not self.can_end:
            return np.zeros(len(positions), bool)
        block = Block.with_room(len(positions), len(positions), 0)
        self.rules.write(block, positions, np.full(len(positions), NO_ACTION, np.int32))
        return np.diff(block.first_pair) > 0

    @cached_property
    def terminal(self) -> Flags:
        """Which states are terminal."""
        return read_only(self.are_terminal(np.arange(len(self.states), dtype=np.uint32)))

    @cached_property
    def start(self) -> Floats:
        """The probability of starting in each state: as given, or uniform over the non-terminal ones."""
        if self.given_start is not None:
            return self.given_start
        if self.terminal.all():
            raise ModelError("every state is terminal; a model needs a state with an action")
        return read_only(~self.terminal / np.count_nonzero(~self.terminal))


def from_dynamics(
    step: Callable[[Any, Any, Any], tuple[Any, float]],
    *,
    states: Any,
    actions: Any,
    events: Any = None,
    probabilities: Any = None,
    allowed: Callable[[Any, Any], bool] | None = None,
    terminal: Callable[[Any], bool] | None = None,
    discount: float | None = None,
    minimize: bool = False,
    start: Any = None,
) -> Dynamics:
    """A model in which `step(state, action, event)` returns `(next_state, reward)`. Numba compiles it.

    `states`, `actions` and `events` are each a count, a range, or a dict of these by variable, such as
    `{"stock": 21, "backlog": range(-5, 1)}`, whose members are named tuples. Actions and events may
    also be lists. `probabilities` has one for each event, or is a function of `(state, action, event)`;
    `step` is not called where it is 0. An action can be taken where `allowed(state, action)`, unless
    its reward is -inf (a cost of +inf). A state for which `terminal(state)` is true ends the episode, and
    is worth 0.
    """
    discount, minimize = checked_discount(discount), checked_flag(minimize, "minimize")
    if probabilities is None and events is None:
        probabilities = [1.0]
    elif probabilities is None or (events is None and not hasattr(probabilities, "__len__")):
        raise ModelError(
            "give `probabilities` as a list with one for each event, or as a function with `events`"
        )
    events = labels_of(probabilities, 0) if events is None else events
    names = space(states, "state"), space(actions, "action")
    happenings = space(len(probabilities) if events is None else events, "event")
    if len(names[1]) * len(happenings) > MOST_OUTCOMES:
        raise ModelError(
            f"each state has {len(names[1]):,} actions times {len(happenings):,} events; "
            f"the limit is {MOST_OUTCOMES:,} in all"
        )
    if step is None:
        raise ModelError("`step` must be a function of (state, action, event)")
    functions = {"step": step, "probabilities": probabilities, "allowed": allowed, "terminal": terminal}
    return Dynamics(
        states=names[0],
        actions=names[1],
        discount=discount,
        minimize=minimize,
        given_start=start_distribution(start, names[0]),
        rules=Rules(*names, happenings, functions, minimize),
    )
