"""A model given by functions, whose transitions are computed when they are needed."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model import storing
from mdpkit.model.arrays import Flags, Floats, Indices, Integers, read_only
from mdpkit.model.blocks import TransitionBlock
from mdpkit.model.mdp import MDP, NO_ACTION, Specification
from mdpkit.model.parsing import Start, labels_of, start_distribution
from mdpkit.model.spaces import SpaceLike, space
from mdpkit.model.transition_function import TransitionFunction
from mdpkit.model.transitions import Transitions
from mdpkit.model.validation import checked_discount, checked_flag

MAX_OUTCOMES = 20_000_000  # actions times events, since one state's rows are held at once


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dynamics(Specification):
    """A model that holds functions in place of transitions. Make one with `from_dynamics`."""

    function: TransitionFunction

    def estimate(self) -> storing.Size:
        """What `solve` would need to store the model, judged from a sample of its states."""
        return storing.estimate(self.function, range(len(self.states)))

    def stored(self) -> MDP:
        """The same model as an `MDP`, with each transition's own reward. It is built once and kept."""
        return self._stored

    @cached_property
    def _stored(self) -> MDP:
        return self.in_memory(exact=True)

    def in_memory(self, *, exact: bool) -> MDP:
        """Unless `exact`, it keeps only mean rewards, which is smaller and all that planning needs."""
        arrays: dict[str, Any] = storing.build(self.function, range(len(self.states)), exact)._asdict()
        if not exact:
            del arrays["transition_rewards"]
        return MDP(**self.settings(), **arrays)

    @property
    def can_end(self) -> bool:
        return self.function.can_end

    def transitions_from(self, position: int) -> tuple[Integers, Transitions]:
        block = storing.room_for(self.function, 1)
        self.function.write(block, np.array([position], np.uint32))
        pairs, rows = block.first_pair[1], block.transitions(self.sign)
        own = rows._replace(first_transition=rows.first_transition[: pairs + 1], rewards=rows.rewards[:pairs])
        return block.pair_actions[:pairs], own

    def are_terminal(self, positions: Indices) -> Flags:
        if not self.can_end:
            return np.zeros(len(positions), bool)
        block = TransitionBlock.with_room(len(positions), len(positions), 0)
        self.function.write(block, positions, np.full(len(positions), NO_ACTION, np.int32))
        return np.diff(block.first_pair) > 0

    @cached_property
    def terminal(self) -> Flags:
        """Which states are terminal."""
        return read_only(self.are_terminal(np.arange(len(self.states), dtype=np.uint32)))


def from_dynamics(
    step: Callable[[Any, Any, Any], tuple[Any, float]],
    *,
    states: SpaceLike,
    actions: SpaceLike,
    events: SpaceLike | None = None,
    probabilities: Sequence[float] | Floats | Callable[[Any, Any, Any], float] | None = None,
    allowed: Callable[[Any, Any], bool] | None = None,
    terminal: Callable[[Any], bool] | None = None,
    discount: float | None = None,
    minimize: bool = False,
    start: Start = None,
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
    happenings = space(len(cast(Sized, probabilities)) if events is None else events, "event")
    if len(names[1]) * len(happenings) > MAX_OUTCOMES:
        raise ModelError(
            f"each state has {len(names[1]):,} actions times {len(happenings):,} events; "
            f"the limit is {MAX_OUTCOMES:,} in all"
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
        function=TransitionFunction(*names, happenings, functions, minimize),
    )
