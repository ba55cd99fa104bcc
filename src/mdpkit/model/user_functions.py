"""A model's functions in plain Python, and the words for what is wrong with their results."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, ModelWarning
from mdpkit.jit.tuples import whole_numbers
from mdpkit.model.arrays import Floats
from mdpkit.model.mdp import NO_ACTION
from mdpkit.model.parsing import aligned
from mdpkit.model.spaces import Space, limits, ranges_of
from mdpkit.model.validation import (
    LARGEST_REWARD,
    NEGLIGIBLE,
    WORTH_TELLING,
    as_floats,
    rounding_allowance,
    without_negative_zeros,
)

SIGNATURES = {
    "step": "state, action, event",
    "probabilities": "state, action, event",
    "allowed": "state, action",
    "terminal": "state",
}


class UserFunctions:
    def __init__(
        self, states: Space, actions: Space, events: Space, functions: dict[str, Any], minimize: bool = False
    ) -> None:
        """`functions` has the keys of `SIGNATURES`. `probabilities` may be an array, the last two None."""
        self.states, self.actions, self.events = states, actions, events
        self.can_end = functions["terminal"] is not None
        self.unavailable = math.inf if minimize else -math.inf  # the reward of an action that cannot be taken
        self.allowance = float(rounding_allowance(len(events)))
        self.table = None if callable(functions["probabilities"]) else self._table(functions["probabilities"])
        if self.table is not None:
            functions = {**functions, "probabilities": None}
        self.functions = {name: _plain(given, name) for name, given in functions.items() if given is not None}
        self._check_state(0, range(len(actions))[:100])

    def _table(self, given: Any) -> Floats:
        probabilities = without_negative_zeros(
            as_floats(aligned(given, "the probabilities", self.events, fill=0), "the probabilities")
        )
        if probabilities.shape != (len(self.events),):
            raise ModelError(
                f"the probabilities have shape {probabilities.shape}; give one for each of the "
                f"{len(self.events):,} events, or a function of a state, an action and an event"
            )
        total = self._checked_sum(probabilities.tolist(), "")
        if abs(total - 1) > WORTH_TELLING:
            message = f"the events' probabilities sum to {total:.10g} and were rescaled to sum to 1"
            warnings.warn(message, ModelWarning, stacklevel=5)
        return probabilities / total

    def _check_state(self, position: int, choices: Any) -> None:
        """Raise the error for the first fault that Python finds among these actions."""
        state, usable = self.states[position], 0
        if self.can_end and self._call("terminal", self._where(position), state):
            return
        for choice in choices:
            where, action = self._where(position, choice), self.actions[choice]
            if "allowed" not in self.functions or self._call("allowed", where, state, action):
                usable += self._check_pair(state, action, where)
        if not usable and len(choices) == len(self.actions):
            raise ModelError(f"{self._where(position)} allows no action; allow one, or make it `terminal`")

    def _check_pair(self, state: Any, action: Any, where: str) -> bool:
        """Whether the action is available, as it is unless a reward says otherwise."""
        places = [f"{where}, event {event!r}" for event in self.events] if len(self.events) > 1 else [where]
        calls = [(place, state, action, event) for place, event in zip(places, self.events, strict=True)]
        probabilities = self.table
        if probabilities is None:
            probabilities = [self._call("probabilities", *call) for call in calls]  # type: ignore[assignment]
        for call, p in zip(calls, probabilities, strict=True):  # type: ignore[arg-type]
            if _is_number(p) and p > 0:
                match outcome := self._call("step", *call):
                    case (_, float() | np.floating() as reward) if reward == self.unavailable:
                        return False
                self._check_outcome(outcome, call[0])
        self._checked_sum(probabilities, f"{where}: ")
        return True

    def _check_outcome(self, outcome: Any, where: str) -> None:
        if not isinstance(outcome, tuple) or len(outcome) != 2:
            raise ModelError(f"{where}: step returned {outcome!r:.80}; it must return (next state, reward)")
        after, reward = outcome
        try:
            numbers, spans = whole_numbers(after), ranges_of(self.states)
        except TypeError as error:
            raise ModelError(f"{where}: the next state is {after!r}, but {error}") from None
        if len(numbers) != len(spans):
            raise ModelError(f"{where}: the next state is {numbers}, but states have {len(spans)} variables")
        if not all(map(range.__contains__, spans, numbers)):
            shown = numbers if len(numbers) > 1 else numbers[0]
            raise ModelError(f"{where}: the next state {shown} is out of range; {limits(self.states)}")
        if not (_is_number(reward) and -LARGEST_REWARD <= np.array(reward).item() <= LARGEST_REWARD):
            raise ModelError(
                f"{where}: the reward is {reward}; it must be finite, within ±{LARGEST_REWARD:g}, "
                f"or {self.unavailable} for an action that is not available"
            )

    def _checked_sum(self, probabilities: Any, where: str) -> float:
        for event, p in zip(self.events, probabilities, strict=True):
            if not (_is_number(p) and -NEGLIGIBLE <= p <= 1 + self.allowance):
                raise ModelError(f"{where}the probability of event {event!r} is {p}; it must be from 0 to 1")
        if abs((total := math.fsum(probabilities)) - 1) > self.allowance:
            raise ModelError(f"{where}the events' probabilities sum to {total:.10g}; they must sum to 1")
        return total

    def _call(self, name: str, where: str, *arguments: Any) -> Any:
        try:
            return self.functions[name](*arguments)
        except Exception as error:
            narrow = re.search("overflow encountered|out of bounds for u?int", str(error))
            advice = "; apply int() or float() to the NumPy integers that it reads" if narrow else ""
            raise ModelError(f"{where}: {name}({SIGNATURES[name]}) raised {error!r}{advice}") from error

    def _where(self, state: int, action: int = NO_ACTION) -> str:
        return f"state {self.states[state]!r}" + ("" if action < 0 else f", action {self.actions[action]!r}")


def _plain(function: Any, name: str) -> Callable[..., Any]:
    from mdpkit.jit.foreign import frozen

    function = getattr(function, "py_func", function)  # Numba's own, which we compile again with checks
    if not isinstance(function, FunctionType):
        raise ModelError(
            f"`{name}` is a {type(function).__name__}; it must be a plain function of ({SIGNATURES[name]}), "
            "which may read the variables around it"
        )
    return frozen(function)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating | np.bool_)
