"""A user's functions, compiled into one loop that writes rows.

Storing, solving without storing, and simulating all read the rows that it writes, a block at a time.
Where the compiled loop cannot go on it only says at which state. Python then writes that state's rows,
as when an integer needs over 64 bits, or says what the fault is.
"""

from __future__ import annotations

import math
import pickle
import warnings
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, ModelWarning
from mdpkit.jit.tuples import borrowed, labelled, replaced, whole_numbers
from mdpkit.model.arrays import ROUNDOFF, Floats, Indices, Integers
from mdpkit.model.blocks import TransitionBlock
from mdpkit.model.mdp import NO_ACTION
from mdpkit.model.spaces import ProductSpace, Space, point_class, ranges_of
from mdpkit.model.user_functions import UserFunctions
from mdpkit.model.validation import LARGEST_REWARD, NEGLIGIBLE, WORTH_TELLING

EVERY_ACTION = np.zeros(0, np.int32)
SAMPLE_PAIRS, SAMPLE_OUTCOMES = 200, 5000  # the most that are compared with Python's
DETERMINISTIC = "they must depend only on their arguments, and must not draw random numbers"

# The block, its states, the one action of each or none, and the scratch arrays.
Arrays = tuple[TransitionBlock, Indices, Integers, Integers, Floats]
Loop = Callable[[Arrays, int, int], bool]
Decoder = Callable[[int], Any]


class TransitionFunction(UserFunctions):
    def __init__(
        self, states: Space, actions: Space, events: Space, functions: dict[str, Any], minimize: bool = False
    ) -> None:
        super().__init__(states, actions, events, functions, minimize)
        self.warned = False
        self._compare_with_python()

    def __getstate__(self) -> bytes:
        import cloudpickle  # plain pickle takes no closure or lambda

        loops = "_compiled", "_interpreted"  # made again when they are needed
        return cloudpickle.dumps({name: value for name, value in vars(self).items() if name not in loops})  # type: ignore[no-any-return]

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def write(self, block: TransitionBlock, states: Indices, actions: Integers = EVERY_ACTION) -> None:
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
            (TransitionBlock.with_room(count, count, count * len(self.events)), states, actions, *_scratch())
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

    @cached_property
    def _interpreted(self) -> Loop:
        # The members as Python has them, since the decoders would give NumPy's integers.
        return self._loop(self.states.__getitem__, self.actions.__getitem__, cache(self.events.__getitem__))

    @cached_property
    def _compiled(self) -> Loop | None:
        from mdpkit.jit.foreign import Uncompilable, compile_foreign

        examples = TransitionBlock.with_room(0, 0, 0), np.zeros(0, np.uint32), EVERY_ACTION, *_scratch()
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

        probability_of = looked_up if given is None else computed

        def fill(arrays: Arrays, first: int, stop: int) -> bool:
            """Write the rows of `states[first:stop]` after those before them. Returns False at a fault."""
            block, states, only, place, widest = borrowed(arrays)
            next_states, probabilities = block.next_states, block.probabilities
            paid = block.transition_rewards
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
                    begin, last, last_reward, merged, mean, agree = entry, -1, 0.0, 0.0, 0.0, True
                    available = True
                    for event in range(event_count):
                        p = float(1.0 * probability_of(state, action, event))  # Numba has no float(bool)
                        if -NEGLIGIBLE <= p <= 0:
                            continue
                        after, earned = step(state, action, event_at(event))
                        target, reward = position_of(after), float(1.0 * earned)
                        if target < 0 or not (p > 0 and abs(reward) <= LARGEST_REWARD):
                            if not (p > 0 and reward == unavailable):
                                return False
                            available = False
                            break
                        same = reward == last_reward
                        # Neighbouring events with one outcome, such as all demands beyond the stock, merge.
                        if target != last or (len(paid) > 0 and not same):
                            entry, merged = entry + 1, 0.0
                        agree &= same or last < 0
                        last, last_reward, merged, mean = target, reward, merged + p, mean + p * reward
                        slot = np.uint64(entry - 1)
                        next_states[slot], probabilities[slot] = target, merged
                        if len(paid):
                            paid[slot] = reward
                    if not available:
                        entry = begin
                        continue
                    total = 0.0
                    for slot in range(np.uint64(begin), np.uint64(entry)):  # type: ignore[assignment]
                        total += probabilities[slot]
                    gap = abs(total - 1)
                    if gap > 2 * ROUNDOFF:
                        if gap > allowance:
                            return False
                        if gap > widest[0]:
                            widest[0], place[2], place[3] = gap, states[at], choice
                        mean /= total
                        for slot in range(np.uint64(begin), np.uint64(entry)):  # type: ignore[assignment]
                            probabilities[slot] /= total
                    block.pair_actions[pair], block.rewards[pair] = choice, last_reward if agree else mean
                    pair += 1
                    block.first_transition[pair] = entry
                if pair == block.first_pair[at] and len(only) == 0:
                    place[1] = NO_ACTION
                    return False
                block.first_pair[at + 1] = pair
            return True

        return fill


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


def _first_difference(one: TransitionBlock, other: TransitionBlock) -> int | None:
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


def decoder(names: Space) -> Callable[[int], Any]:
    """A function that can be compiled, from a position to its member."""
    if not isinstance(names, ProductSpace):
        if isinstance(names.items, range):
            first, step = names.items.start, names.items.step
            return lambda position: first + step * position
        items = list(names.items)
        return lambda position: items[position]
    lows, sizes, kind = tuple(span.start for span in names.ranges), names.shape, point_class(names.variables)
    strides = tuple(math.prod(sizes[place + 1 :]) for place in range(len(sizes)))

    def decode(position: int) -> Any:
        numbers = lows
        for place in range(len(lows)):  # unsigned division is the faster
            digit = np.uint64(position) // np.uint64(strides[place]) % np.uint64(sizes[place])
            numbers = replaced(numbers, place, lows[place] + np.int64(digit))  # type: ignore[arg-type]
        return labelled(kind, numbers)

    return decode


def encoder(states: Space) -> Callable[[Any], int]:
    """A function that can be compiled, from a state to its position, or to -1 if there is no such state."""
    lows, sizes = zip(*((span.start, len(span)) for span in ranges_of(states)), strict=True)

    def encode(state: Any) -> int:
        numbers = whole_numbers(state)
        if len(numbers) != len(lows):
            return -1
        position, inside = 0, True
        for place in range(len(lows)):
            digit = np.int64(numbers[place]) - lows[place]
            inside &= np.uint64(digit) < np.uint64(sizes[place])  # type: ignore[assignment]
            position = position * sizes[place] + digit
        return position if inside else -1

    return encode
