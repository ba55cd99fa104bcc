"""A user's functions, compiled into one loop that writes rows.

Storing, solving without storing, and simulating all read the rows that it writes, a block at a time.
Where the compiled loop cannot go on it only says at which state. Python then writes that state's rows,
as when an integer needs over 64 bits, or says what the fault is.
"""

from __future__ import annotations

import math
import pickle
import re
import warnings
from collections.abc import Callable
from functools import cache, cached_property
from types import FunctionType
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, ModelWarning
from mdpkit.jit.tuples import borrowed, whole_numbers
from mdpkit.model.mdp import NO_ACTION
from mdpkit.model.names import Names
from mdpkit.model.types import ROUNDOFF, Floats, Indices, Integers
from mdpkit.model.validation import LARGEST_REWARD, WORTH_TELLING, as_floats, rounding_allowance
from mdpkit.scale.blocks import Block
from mdpkit.scale.spaces import decoder, encoder, limits, ranges_of

EVERY_ACTION = np.zeros(0, np.int32)
SAMPLE_PAIRS, SAMPLE_OUTCOMES = 200, 5000  # the most that are compared with Python's
SIGNATURES = {
    "step": "state, action, event",
    "probabilities": "state, action, event",
    "allowed": "state, action",
    "terminal": "state",
}
DETERMINISTIC = "they must depend only on their arguments, and must not draw random numbers"

# The block, its states, the one action of each or none, and the scratch arrays.
Arrays = tuple[Block, Indices, Integers, Integers, Floats]
Loop = Callable[[Arrays, int, int], bool]
Decoder = Callable[[int], Any]


class Rules:
    def __init__(
        self, states: Names, actions: Names, events: Names, functions: dict[str, Any], minimize: bool = False
    ) -> None:
        """`functions` has the keys of `SIGNATURES`. `probabilities` may be an array, the last two None."""
        self.states, self.actions, self.events = states, actions, events
        self.can_end, self.warned = functions["terminal"] is not None, False
        self.unavailable = math.inf if minimize else -math.inf  # the reward of an action that cannot be taken
        self.allowance = float(rounding_allowance(len(events)))
        self.table = None if callable(functions["probabilities"]) else self._table(functions["probabilities"])
        if self.table is not None:
            functions = {**functions, "probabilities": None}
        self.functions = {name: _plain(given, name) for name, given in functions.items() if given is not None}
        self._check_state(0, range(len(actions))[:100])
        self._compare_with_python()

    def __getstate__(self) -> bytes:
        import cloudpickle  # plain pickle takes no closure or lambda

        loops = "_compiled", "_interpreted"  # made again when they are needed
        return cloudpickle.dumps({name: value for name, value in vars(self).items() if name not in loops})  # type: ignore[no-any-return]

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def write(self, block: Block, states: Indices, actions: Integers = EVERY_ACTION) -> None:
        """Write the rows of these states: for every action, or for just one in each.

        A state that does not allow its one action gets no row. A terminal state always gets its own.
        """
        place, widest = _scratch()
        arrays, compiled, low = (block, states, actions, place, widest), self._compiled, 0
        while low < len(states):
            outcome = _attempt(compiled, arrays, low, len(states))
            if outcome is True:
                break
            low, high = (int(place[0]), int(place[0]) + 1) if compiled else (low, len(states))
            # NumPy's integers would wrap round, which is never what a model means.
            with np.errstate(over="raise" if isinstance(outcome, OverflowError) else None):
                self._interpret(arrays, low, high)
            low = high
        if widest[0] > WORTH_TELLING and not self.warned:
            self.warned = True
            message = f"{self._where(*place[2:])}: the probabilities miss a sum of 1 by {widest[0]:.3g}"
            warnings.warn(f"{message}; these and any like them are rescaled", ModelWarning, stacklevel=2)

    def _interpret(self, arrays: Arrays, low: int, high: int) -> None:
        if _attempt(self._interpreted, arrays, low, high) is not True:
            _, states, _, place, _ = arrays
            state, action = int(states[place[0]]), int(place[1])
            self._check_state(state, range(len(self.actions)) if action == NO_ACTION else [action])
            raise ModelError(f"{self._where(state, action)}: the functions failed only once; {DETERMINISTIC}")

    def _compare_with_python(self) -> None:
        """A second line of defence, for what the checks in compiled code do not cover."""
        rng, count = np.random.default_rng(0), min(SAMPLE_PAIRS, SAMPLE_OUTCOMES // len(self.events) + 1)
        states = rng.integers(len(self.states), size=count, dtype=np.uint32)
        actions = rng.integers(len(self.actions), size=count, dtype=np.int32)
        first, second, python = (
            (Block.with_room(count, count, count * len(self.events)), states, actions, *_scratch())
            for _ in range(3)
        )
        if any(_attempt(self._compiled, arrays, 0, count) is not True for arrays in (first, second)):
            return  # faults are reported when their states are needed
        if not first[0].matches(second[0]):
            return  # and random numbers when the model is built
        with np.errstate(all="ignore"):
            self._interpret(python, 0, count)
        if (at := _first_difference(first[0], python[0])) is not None:
            raise ModelError(
                f"{self._where(int(states[at]), int(actions[at]))}: the compiled functions do not give what "
                "they give in Python. Apply int() or float() to the NumPy values that they read, or use "
                f"mk.from_function, which takes any Python; {DETERMINISTIC}"
            )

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

    @cached_property
    def _interpreted(self) -> Loop:
        # The members as Python has them, since the decoders would give NumPy's integers.
        return self._loop(self.states.__getitem__, self.actions.__getitem__, cache(self.events.__getitem__))

    @cached_property
    def _compiled(self) -> Loop | None:
        from mdpkit.jit.foreign import Uncompilable, compile_foreign

        examples = Block.with_room(0, 0, 0), np.zeros(0, np.uint32), EVERY_ACTION, *_scratch()
        loop = self._loop(*map(decoder, (self.states, self.actions, self.events)))
        try:
            return compile_foreign(loop, examples, 0, 0)
        except Uncompilable as error:
            raise ModelError(
                f"Numba cannot compile the model's functions for {self._where(0, 0)}: {error}. Use numbers, "
                "tuples, NumPy arrays and functions of these, and return whole numbers as the next state; "
                "mk.from_function takes any Python, for smaller models"
            ) from error.__cause__

    def _loop(self, state_at: Decoder, action_at: Decoder, event_at: Decoder) -> Loop:
        unavailable = self.unavailable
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

        def fill(arrays: Arrays, first: int, stop: int) -> bool:
            """Write the rows of `states[first:stop]` after those before them. Returns False at a fault."""
            block, states, only, place, widest = borrowed(arrays)
            next_states, chances, paid = block.next_states, block.probabilities, block.transition_rewards
            pair = np.int64(block.first_pair[first])
            entry = np.int64(block.first_transition[pair])
            for at in range(first, stop):
                place[0], place[1] = at, NO_ACTION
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
                    sound, available = True, True
                    for event in range(event_count):
                        p = float(1.0 * chance_of(state, action, event))  # Numba has no float(bool)
                        if p == 0:
                            continue
                        after, earned = step(state, action, event_at(event))
                        target, reward = position_of(after), float(1.0 * earned)
                        if target < 0 or not (p > 0 and abs(reward) <= LARGEST_REWARD):
                            sound, available = False, not (p > 0 and reward == unavailable)
                            if not available:
                                break
                            continue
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
                    if not available:
                        entry = begin
                        continue
                    if not sound:
                        return False
                    total = 0.0
                    for slot in range(np.uint64(begin), np.uint64(entry)):  # type: ignore[assignment]
                        total += chances[slot]
                    gap = abs(total - 1)
                    if gap > 2 * ROUNDOFF:
                        if gap > allowance:
                            return False
                        if gap > widest[0]:
                            widest[0], place[2], place[3] = gap, states[at], choice
                        mean /= total
                        for slot in range(np.uint64(begin), np.uint64(entry)):  # type: ignore[assignment]
                            chances[slot] /= total
                    block.pair_actions[pair], block.rewards[pair] = choice, last_reward if agree else mean
                    pair += 1
                    block.first_transition[pair] = entry
                if pair == block.first_pair[at] and len(only) == 0:
                    place[1] = NO_ACTION
                    return False
                block.first_pair[at + 1] = pair
            return True

        return fill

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
        chances = self.table
        if chances is None:
            chances = [self._call("probabilities", *call) for call in calls]  # type: ignore[assignment]
        outcomes = []
        for call, chance in zip(calls, chances, strict=True):  # type: ignore[arg-type]
            if _is_number(chance) and chance > 0:
                outcomes.append((self._call("step", *call), call[0]))
                match outcomes[-1][0]:
                    case (_, float() | np.floating() as reward) if reward == self.unavailable:
                        return False
        self._checked_sum(chances, f"{where}: ")
        for outcome, place in outcomes:
            self._check_outcome(outcome, place)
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
            narrow = re.search("overflow encountered|out of bounds for u?int", str(error))
            advice = "; apply int() or float() to the NumPy integers that it reads" if narrow else ""
            raise ModelError(f"{where}: {name}({SIGNATURES[name]}) raised {error!r}{advice}") from error

    def _where(self, state: int, action: int = NO_ACTION) -> str:
        return f"state {self.states[state]!r}" + ("" if action < 0 else f", action {self.actions[action]!r}")


def _scratch() -> tuple[Integers, Floats]:
    """Where the loop is and where a row's sum is furthest from 1, and that gap.

    The room to spare keeps two threads' arrays out of one cache line.
    """
    return np.zeros(32, np.int64)[:4], np.zeros(32)[:1]


def _attempt(loop: Loop | None, arrays: Arrays, low: int, high: int) -> bool | Exception:
    try:
        return loop is not None and loop(arrays, low, high)
    except Exception as error:
        return error


def _first_difference(one: Block, other: Block) -> int | None:
    """The first state whose rows differ by more than single precision explains."""
    noise = 1e-5 * np.abs(one.rewards[: one.size(-1)[0]]).max(initial=1e-5)
    for state in range(len(one.first_pair) - 1):
        if one.size(state + 1) != other.size(state + 1):
            return state
        pairs, entries = map(slice, one.size(state), one.size(state + 1))
        if (
            (one.next_states[entries] != other.next_states[entries]).any()
            or (np.abs(one.probabilities[entries] - other.probabilities[entries]) > 1e-5).any()
            or (np.abs(one.rewards[pairs] - other.rewards[pairs]) > noise).any()
        ):
            return state
    return None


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
