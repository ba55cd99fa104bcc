"""A user's functions, compiled into one loop that writes rows.

Storing, solving without storing, and simulating all read the rows that it writes, a block at a time.
When the loop meets a fault it only says where. The functions are then run again in Python, to say what.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, ModelWarning
from mdpkit.jit.tuples import whole_numbers
from mdpkit.model.mdp import NO_ACTION
from mdpkit.model.names import Names
from mdpkit.model.types import ROUNDOFF, Floats, Indices, Integers
from mdpkit.model.validation import LARGEST_REWARD, WORTH_TELLING, as_floats, rounding_allowance
from mdpkit.scale.blocks import Block
from mdpkit.scale.spaces import decoder, encoder, limits, ranges_of

EVERY_ACTION = np.zeros(0, np.int32)
SIGNATURES = {
    "step": "state, action, event",
    "probabilities": "state, action, event",
    "allowed": "state, action",
    "terminal": "state",
}


class Rules:
    def __init__(self, states: Names, actions: Names, events: Names, functions: dict[str, Any]) -> None:
        """`functions` has the keys of `SIGNATURES`. `probabilities` may be an array, the last two None."""
        self.states, self.actions, self.events = states, actions, events
        self.can_end, self.warned = functions["terminal"] is not None, False
        self.allowance = float(rounding_allowance(len(events)))
        self.table = None if callable(functions["probabilities"]) else self._table(functions["probabilities"])
        if self.table is not None:
            functions = {**functions, "probabilities": None}
        self.functions = {name: _plain(given, name) for name, given in functions.items() if given is not None}
        self._check_state(0, range(len(actions))[:100])
        self._fill = self._compiled()

    def write(self, block: Block, states: Indices, actions: Integers = EVERY_ACTION) -> None:
        """Write the rows of these states: for every action, or for just one in each.

        A state that does not allow its one action gets no row. A terminal state always gets its own.
        """
        # The state and action being worked on, then those with the widest gap. The room to spare keeps
        # two threads' arrays out of one cache line.
        place = np.zeros(32, np.int64)[:4]
        try:
            gap, cause = self._fill(block, states, actions, place), "a result that is not usable"
        except Exception as error:
            gap, cause = -1.0, repr(error)
        if gap < 0:
            state, action = place[:2].tolist()
            self._check_state(state, range(len(self.actions)) if action == NO_ACTION else [action])
            raise ModelError(
                f"{self._where(state, action)}: the compiled functions gave {cause}, though they work in "
                "Python; they must depend only on their arguments, and keep within 64-bit numbers"
            )
        if gap > WORTH_TELLING and not self.warned:
            self.warned = True
            message = f"{self._where(*place[2:])}: the probabilities miss a sum of 1 by {gap:.3g}"
            warnings.warn(f"{message}; these and any like them are rescaled", ModelWarning, stacklevel=2)

    def _table(self, given: Any) -> Floats:
        chances = as_floats(given, "the probabilities")
        if chances.shape != (len(self.events),):
            raise ModelError(
                f"the probabilities have shape {chances.shape}; give one for each of the "
                f"{len(self.events):,} events, or a function of a state, an action and an event"
            )
        total = self._checked_sum(chances.tolist(), "")
        if abs(total - 1) > WORTH_TELLING:
            message = f"the events' probabilities sum to {total:.10g} and were rescaled to sum to 1"
            warnings.warn(message, ModelWarning, stacklevel=4)
        return chances / total

    def _compiled(self) -> Callable[..., float]:
        from mdpkit.jit.foreign import Uncompilable, compile_foreign

        examples = Block.with_room(0, 0, 0), np.zeros(0, np.uint32), EVERY_ACTION, np.zeros(4, np.int64)
        try:
            return compile_foreign(self._loop(), *examples)
        except Uncompilable as error:
            raise ModelError(
                f"Numba cannot compile the model's functions for {self._where(0, 0)}: {error}. Use numbers, "
                "tuples, NumPy arrays and functions of these, and return whole numbers as the next state; "
                "mk.from_function takes any Python, for smaller models"
            ) from error.__cause__

    def _loop(self) -> Callable[..., float]:
        state_at, action_at, event_at = map(decoder, (self.states, self.actions, self.events))
        position_of, step, table = encoder(self.states), self.functions["step"], self.table
        allowed: Any = self.functions.get("allowed", lambda state, action: True)
        terminal: Any = self.functions.get("terminal", lambda state: False)
        given = self.functions.get("probabilities")
        action_count, event_count, allowance = len(self.actions), len(self.events), self.allowance

        def looked_up(state: Any, action: Any, event: int) -> Any:
            return table[event]  # type: ignore[index]

        def computed(state: Any, action: Any, event: int) -> Any:
            return given(state, action, event_at(event))  # type: ignore[misc]

        chance_of = looked_up if given is None else computed

        def fill(block: Block, states: Indices, only: Integers, place: Integers) -> float:
            """Returns the widest gap between 1 and a row's sum, or -1 at a fault."""
            next_states, chances, paid = block.next_states, block.probabilities, block.transition_rewards
            pair, entry, widest = 0, 0, 0.0
            for at in range(len(states)):
                place[0], place[1] = states[at], NO_ACTION
                state = state_at(np.int64(states[at]))  # type: ignore[arg-type]
                low, high = (max(only[at], 0), only[at] + 1) if len(only) else (0, action_count)
                if terminal(state):
                    block.pair_actions[pair], block.rewards[pair] = NO_ACTION, 0.0
                    pair, high = pair + 1, 0
                    block.first_transition[pair] = entry
                for choice in range(low, high):
                    place[1], action = choice, action_at(choice)
                    if not allowed(state, action):
                        continue
                    begin, last, last_reward, chance, mean, agree = entry, -1, 0.0, 0.0, 0.0, True
                    for event in range(event_count):
                        p = float(chance_of(state, action, event))
                        if p == 0:
                            continue
                        after, earned = step(state, action, event_at(event))
                        target, reward = position_of(after), float(earned)
                        if target < 0 or not (p > 0 and abs(reward) <= LARGEST_REWARD):
                            return -1.0
                        same = reward == last_reward
                        # Neighbouring events with one outcome, such as all demands beyond the stock, merge.
                        if target != last or (len(paid) > 0 and not same):
                            entry, chance = entry + 1, 0.0
                        agree &= same or last < 0
                        last, last_reward, chance, mean = target, reward, chance + p, mean + p * reward
                        slot = np.uint64(entry - 1)
                        next_states[slot], chances[slot] = target, chance
                        if len(paid):
                            paid[slot] = reward
                    total = 0.0
                    for slot in range(np.uint64(begin), np.uint64(entry)):  # type: ignore[assignment]
                        total += chances[slot]
                    gap = abs(total - 1)
                    if gap > 2 * ROUNDOFF:
                        if gap > allowance:
                            return -1.0
                        if gap > widest:
                            widest, place[2], place[3] = gap, states[at], choice
                        mean /= total
                        for slot in range(np.uint64(begin), np.uint64(entry)):  # type: ignore[assignment]
                            chances[slot] /= total
                    block.pair_actions[pair], block.rewards[pair] = choice, last_reward if agree else mean
                    pair += 1
                    block.first_transition[pair] = entry
                if pair == block.first_pair[at] and len(only) == 0:
                    place[1] = NO_ACTION
                    return -1.0
                block.first_pair[at + 1] = pair
            return widest

        return fill

    def _check_state(self, position: int, choices: Any) -> None:
        """Raise the error for the first fault that Python finds among these actions."""
        state, usable = self.states[position], 0
        if self.can_end and self._call("terminal", self._where(position), state):
            return
        for choice in choices:
            where, action = self._where(position, choice), self.actions[choice]
            if "allowed" not in self.functions or self._call("allowed", where, state, action):
                usable += 1
                self._check_pair(state, action, where)
        if not usable and len(choices) == len(self.actions):
            raise ModelError(f"{self._where(position)} allows no action; allow one, or make it `terminal`")

    def _check_pair(self, state: Any, action: Any, where: str) -> None:
        places = [f"{where}, event {event!r}" for event in self.events] if len(self.events) > 1 else [where]
        calls = [(place, state, action, event) for place, event in zip(places, self.events, strict=True)]
        chances = self.table
        if chances is None:
            chances = [self._call("probabilities", *call) for call in calls]  # type: ignore[assignment]
            self._checked_sum(chances, f"{where}: ")
        for call, chance in zip(calls, chances, strict=True):  # type: ignore[arg-type]
            if chance > 0:
                self._check_outcome(self._call("step", *call), call[0])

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
        if not (_is_number(reward) and abs(float(reward)) <= LARGEST_REWARD):
            raise ModelError(
                f"{where}: the reward is {reward}; it must be finite, within ±{LARGEST_REWARD:g}"
            )

    def _checked_sum(self, chances: Any, where: str) -> float:
        for event, chance in zip(self.events, chances, strict=True):
            if not (_is_number(chance) and 0 <= chance <= 1 + self.allowance):
                raise ModelError(
                    f"{where}the probability of event {event!r} is {chance}; it must be from 0 to 1"
                )
        if abs((total := math.fsum(chances)) - 1) > self.allowance:
            raise ModelError(f"{where}the events' probabilities sum to {total:.10g}; they must sum to 1")
        return total

    def _call(self, name: str, where: str, *arguments: Any) -> Any:
        try:
            return self.functions[name](*arguments)
        except Exception as error:
            raise ModelError(f"{where}: {name}({SIGNATURES[name]}) raised {error!r}") from error

    def _where(self, state: int, action: int = NO_ACTION) -> str:
        return f"state {self.states[state]!r}" + ("" if action < 0 else f", action {self.actions[action]!r}")


def _plain(function: Any, name: str) -> Callable[..., Any]:
    function = getattr(function, "py_func", function)  # Numba's own, which we compile again with checks
    if not isinstance(function, FunctionType):
        raise ModelError(
            f"`{name}` is a {type(function).__name__}; it must be a plain function of ({SIGNATURES[name]}), "
            "which may read the variables around it"
        )
    return function


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating | np.bool_)
