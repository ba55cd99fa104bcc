"""A model from Python functions, over the states that can be reached."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.assembly import from_transitions
from mdpkit.model.checks import check_count
from mdpkit.model.mdp import MDP
from mdpkit.model.parsing import is_labelled, state_names
from mdpkit.model.spaces import Space
from mdpkit.model.validation import NEGLIGIBLE, checked_discount

MAX_STATES = 1_000_000
TRANSITIONS_PER_STATE = 20  # the limit on transitions is this many times the limit on states
FORM = "(next_state, probability, reward), with True after it if the episode ends"


def from_function(
    outcomes: Callable[[Any, Any], Iterable[tuple[Any, ...]]],
    *,
    actions: Iterable[Hashable] | Callable[[Any], Iterable[Hashable]],
    start: Hashable | Iterable[Hashable],
    discount: float | None = None,
    minimize: bool = False,
    terminal: Iterable[Hashable] | Callable[[Any], bool] = (),
    max_states: int = MAX_STATES,
) -> MDP:
    """A model of every state that can be reached from `start`. States and actions are any hashable values.

    `outcomes(state, action)` returns or yields `(next_state, probability, reward)`, with a fourth item
    `True` where the episode ends. A reward of -inf (a cost of inf) makes the action unavailable.
    `actions` is a list, or a function from a state to its actions.
    `start` is a state, a list of equally likely states, or a mapping from states to probabilities. A state is
    terminal, and worth 0, if it has no actions or if `terminal`, a collection or a test, holds it.
    """
    checked_discount(discount)
    if not callable(outcomes):
        raise ModelError(f"outcomes must be a function of a state and an action that gives {FORM}")
    check_count(max_states, "max_states")
    probabilities = _start_probabilities(start)
    search = _Search(outcomes, int(max_states), np.inf if minimize else -np.inf)
    search.run(
        list(probabilities), _actions_function(actions), _terminal_test(terminal, next(iter(probabilities)))
    )
    check_no_twins(search.states)
    lengths = np.diff(search.pair_ends, prepend=0)
    ends = np.zeros(len(search.next_states), bool)
    ends[search.endings] = True
    return from_transitions(
        Space(search.states),
        Space(search.actions, "action"),
        state=np.repeat(search.pair_states, lengths),
        action=np.repeat(search.pair_actions, lengths),
        next_state=np.asarray(search.next_states),
        probability=np.asarray(search.probabilities),
        reward=np.asarray(search.rewards),
        ends=ends,
        start=np.pad(list(probabilities.values()), (0, len(search.states) - len(probabilities))),
        discount=discount,
        minimize=minimize,
    )


class _Search:
    """Breadth first. A state that is only ever entered as the episode ends is not expanded."""

    def __init__(
        self, outcomes: Callable[[Any, Any], Iterable[tuple[Any, ...]]], max_states: int, never: float
    ) -> None:
        self.outcomes, self.max_states, self.never = outcomes, max_states, never
        self.max_transitions = TRANSITIONS_PER_STATE * max(max_states, MAX_STATES)
        self.states: dict[Any, int] = {}
        self.actions: dict[Any, int] = {}
        self.queue: list[Any] = []
        self.unexpanded: set[int] = set()
        self.pair_states, self.pair_actions, self.pair_ends = array("i"), array("i"), array("q")
        self.next_states, self.probabilities, self.rewards = array("i"), array("d"), array("d")
        self.endings: list[int] = []

    def run(
        self, starts: list[Any], actions_of: Callable[[Any], Any], is_terminal: Callable[[Any], Any]
    ) -> None:
        self.states.update((state, position) for position, state in enumerate(starts))
        self.queue += starts
        longest = 10_000 + 10 * len(repr(starts[0]))
        for count, state in enumerate(self.queue):
            if (count < 64 or count % 256 == 0) and _length(state) > longest:
                raise ModelError(f"the states keep growing, still after {count:,} of them; bound their size")
            if not is_terminal(state):
                pairs, actions = len(self.pair_ends), actions_of(state)
                for action in actions:
                    self._add_pair(state, action)
                if actions and len(self.pair_ends) == pairs:
                    raise ModelError(
                        f"state {state!r}: every action pays {self.never}, so none is available; "
                        "give it one that is, or make the state `terminal`"
                    )
        if not self.pair_ends:
            raise ModelError("every start state is terminal or has no actions")

    def _add_pair(self, state: Any, action: Any) -> None:
        states, next_states = self.states, self.next_states
        before, given = len(next_states), self.outcomes(state, action)
        if not isinstance(given, Iterable) or isinstance(given, Mapping):
            raise ModelError(f"state {state!r}, action {action!r}: got {given!r}, not a list of {FORM}")
        known, queued = len(states), len(self.queue)
        for count, outcome in enumerate(given):
            if count > self.max_states and count > MAX_STATES:
                raise ModelError(f"state {state!r}, action {action!r}: the outcomes never end")
            try:
                successor, probability, reward, ends = outcome if len(outcome) == 4 else (*outcome, False)
                if not -NEGLIGIBLE <= probability <= 1.005:
                    raise ValueError("the probability must be from 0 to 1")
                if probability <= 0:
                    continue
                if reward == self.never:
                    self._forget(before, known, queued)
                    return
                position = states.get(successor)
                self.probabilities.append(probability)
                self.rewards.append(reward)
            except (TypeError, ValueError, OverflowError) as error:
                raise ModelError(
                    f"state {state!r}, action {action!r}: the outcome {outcome!r} is not {FORM} ({error})"
                ) from None
            if position is None:
                position = self._add_state(successor, ends)
            elif self.unexpanded and not ends and position in self.unexpanded:
                self.unexpanded.remove(position)
                self.queue.append(successor)
            if ends:
                self.endings.append(len(next_states))
            next_states.append(position)
        if len(next_states) == before:
            raise ModelError(
                f"state {state!r}, action {action!r} has no outcomes; leave the action out, "
                "or make the state `terminal`"
            )
        if len(next_states) > self.max_transitions:
            raise self._too_many(f"{self.max_transitions:,} transitions", state)
        self.pair_states.append(states[state])
        self.pair_actions.append(self.actions.setdefault(action, len(self.actions)))
        self.pair_ends.append(len(next_states))

    def _forget(self, transitions: int, states: int, queued: int) -> None:
        """Go back to these counts, from before a pair that has turned out to be unavailable."""
        del self.next_states[transitions:], self.probabilities[transitions:], self.rewards[transitions:]
        del self.endings[bisect_left(self.endings, transitions) :]
        self.unexpanded.update(self.states[state] for state in self.queue[queued:])
        del self.queue[queued:]
        while len(self.states) > states:
            self.unexpanded.discard(self.states.popitem()[1])

    def _add_state(self, state: Any, ends: bool) -> int:
        position = self.states[state] = len(self.states)
        if position >= self.max_states:
            raise self._too_many(f"{self.max_states:,} states", state)
        if ends:
            self.unexpanded.add(position)
        else:
            self.queue.append(state)
        return position

    def _too_many(self, limit: str, state: Any) -> ModelError:
        check_no_twins(self.states)
        return ModelError(
            f"more than {limit} can be reached, lately {repr(state)[:200]}; "
            "bound the states if they have no end, or raise max_states"
        )


def _length(state: Any) -> float:
    try:
        return len(repr(state))
    except (RecursionError, ValueError):  # too deep, or too many digits
        return np.inf


def _start_probabilities(start: Any) -> dict[Any, Any]:
    start = start.to_dict() if is_labelled(start) else start
    try:
        if isinstance(start, list | set | range):
            distinct = dict.fromkeys(start)
            start = {state: 1 / len(distinct) for state in distinct}
        probabilities = dict(start) if isinstance(start, Mapping) else {start: 1.0}
    except TypeError as error:
        raise ModelError(f"a state must be hashable, like a tuple, but start holds an {error}") from None
    if not probabilities:
        raise ModelError("start is empty; give at least one state")
    return probabilities


def _actions_function(actions: Any) -> Callable[[Any], Any]:
    if callable(actions) and not isinstance(actions, Iterable):  # an Enum is both
        return lambda state: _checked_actions(actions(state), state)
    everywhere = _checked_actions(actions)
    return lambda state: everywhere


def _checked_actions(actions: Any, *state: Any) -> list[Any]:
    if isinstance(actions, Iterable) and not isinstance(actions, str):
        actions = list(islice(actions, MAX_STATES + 1))
        with suppress(TypeError):
            if len(set(actions)) == len(actions) <= MAX_STATES:
                return actions  # type: ignore[no-any-return]
    whose = f" of state {state[0]!r}" if state else ""
    raise ModelError(
        f"the actions{whose} are {repr(actions)[:200]}; they must be a list of distinct, hashable values"
    )


def _terminal_test(terminal: Any, start: Any) -> Callable[[Any], Any]:
    if callable(terminal):
        return terminal  # type: ignore[no-any-return]
    if isinstance(terminal, tuple) and terminal and isinstance(start, tuple):
        return {terminal, *terminal}.__contains__  # one state, or a tuple of them
    return set(state_names(Space([start]), terminal, "terminal")).__contains__


SAME = 2000  # units in the last place, which covers the drift of some thousands of additions
ISOLATED = 1e9  # a remainder that should be 0 is smaller than the next number by at least this factor
EXACT = {int, str, bool, type(None)}


def check_no_twins(states: Collection[Hashable]) -> None:
    """Refuse states that differ only by rounding, since the user's functions may treat them differently."""
    kinds = set(map(type, states))
    if kinds <= EXACT or (kinds == {tuple} and set(map(type, chain.from_iterable(states))) <= EXACT):  # type: ignore[arg-type]
        return
    parts = [list(_leaves(state)) for state in states]
    by_place: dict[int, set[Any]] = defaultdict(set)
    for place, leaf in chain.from_iterable(map(enumerate, parts)):
        if isinstance(leaf, int | float | np.floating):
            by_place[place].add(leaf)
    twins = {place: _twins(numbers) for place, numbers in by_place.items()}
    seen: dict[Hashable, tuple[Hashable, list[Hashable]]] = {}
    for state, leaves in zip(states, parts, strict=True) if any(twins.values()) else ():
        key = tuple(twins.get(place, {}).get(leaf, leaf) for place, leaf in enumerate(leaves))
        other, its_leaves = seen.setdefault(key, (state, leaves))
        if its_leaves != leaves:
            raise ModelError(
                f"the states {other!r} and {state!r} differ only by rounding; count in whole steps, "
                "or round each next state, as in round(x + 0.1, 9)"
            )


def _leaves(state: Hashable) -> Iterator[Hashable]:
    if isinstance(state, tuple):
        yield from chain.from_iterable(map(_leaves, state))
    elif isinstance(state, frozenset):
        yield from chain.from_iterable(map(_leaves, sorted(state, key=repr)))
    elif is_dataclass(state):
        yield from _leaves(tuple(getattr(state, each.name) for each in fields(state) if each.compare))
    else:
        yield state


def _twins(numbers: set[float]) -> dict[Hashable, float]:
    """For each number that is within rounding of another, the one that stands for both."""
    twins: dict[Hashable, float] = {}
    for low, high in pairwise(sorted(numbers)):
        inexact = [number for number in (low, high) if not isinstance(number, int) and number % 1]
        if inexact and high - low <= SAME * np.spacing(abs(inexact[0])) and high - low < 1e-4 * abs(high):
            twins[high] = twins.get(low, low)
    sizes = sorted(set(map(abs, numbers)) - {0})
    dust = next((small for small, large in pairwise(sizes) if small * ISOLATED < min(large, 1)), 0)
    return twins | {number: 0 for number in numbers if 0 < abs(number) <= dust}
