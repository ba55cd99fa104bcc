"""Where an agent can stay for ever, and how it gets out.

An *end component* is a set of states, with some of their pairs, that those pairs never leave and
within which every state can reach every other. Whatever never ends settles in one.
"""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpkit.jit import kernel
from mdpkit.model.mdp import MDP
from mdpkit.model.ragged import owners
from mdpkit.model.rows import Rows
from mdpkit.model.types import Flags, Floats, Indices, read_only
from mdpkit.model.validation import row_sums
from mdpkit.planning.graph import UNSET, components, model_graph


class Loops(NamedTuple):
    """The maximal end components."""

    number: Indices  # of each state's component, or UNSET
    pairs: Flags  # which pairs stay inside their state's component
    total: int


class Arrivals(NamedTuple):
    """The pairs `pairs[first[s] : first[s + 1]]` can lead to state `s` from another state."""

    first: Indices
    pairs: Indices


class Process:
    """A model's rows, and each pair's chance of ending the episode."""

    def __init__(self, rows: Rows, endings: Floats) -> None:
        self.rows, self.endings, self.leaks = rows, endings, endings > 0
        self.states = len(rows.first_pair) - 1

    def paying(self, rewards: Floats) -> "Process":
        """The same moves with other rewards."""
        other = copy(self)
        other.rows = self.rows._replace(rewards=read_only(rewards))
        return other

    @cached_property
    def pair_states(self) -> Indices:
        return owners(self.rows.first_pair)

    @cached_property
    def arrivals(self) -> Arrivals:
        first = np.zeros(self.states + 2, np.uint32)
        _list_arrivals(self.rows, first[2:], first[:0])
        np.cumsum(first, out=first)
        pairs = np.empty(first[-1], np.uint32)
        _list_arrivals(self.rows, first[1:], pairs)
        return Arrivals(first[:-1], pairs)

    def loops(self, allowed: Flags) -> Loops:
        """The end components made of `allowed` pairs: drop those that leave a strongly connected
        component, and those that can only lead to a dead end, until there are none."""
        rows, kept = self.rows, allowed & ~self.leaks
        number, options = np.zeros((2, self.states), np.uint32)
        stack, graph = np.empty(self.states, np.uint32), None
        while True:
            dropped = _drop_leavers(rows, number, kept, options)
            if options.any() and not options.all():
                dropped += _drop_dead_ends(self.arrivals, self.pair_states, kept, options, stack)
            if not options.any():  # only single states remain
                number = np.arange(self.states, dtype=np.uint32)
                break
            if not dropped and graph is not None:
                break
            weights = rows.weights
            if not kept.all():
                weights = weights * np.repeat(kept, np.diff(rows.first_transition))
            graph = model_graph(rows._replace(weights=weights))
            number = components(graph).numbers()
        inside = np.zeros(self.states, np.bool_)
        inside[self.pair_states[kept]] = True
        used = np.zeros(self.states, np.bool_)
        used[number[inside]] = True
        renumbered = np.cumsum(used, dtype=np.uint32) - np.uint32(1)
        return Loops(np.where(inside, renumbered.take(number), np.uint32(UNSET)), kept, int(used.sum()))

    def classes(self, pairs: Indices) -> Loops:
        """The recurrent classes of a policy that takes these pairs."""
        return self.loops(self.only(pairs))

    def only(self, pairs: Indices) -> Flags:
        flags = np.zeros(len(self.leaks), np.bool_)
        flags[pairs] = True
        return flags

    def first_of(self, pairs: Flags) -> Indices:
        """Each state's first among these pairs, or UNSET."""
        choices, found = np.full(self.states, UNSET, np.uint32), np.flatnonzero(pairs)[::-1]
        choices[self.pair_states[found]] = found
        return choices

    @cached_property
    def way_out(self) -> Indices:
        """A policy that ends the episode, with UNSET for the states from which nothing can."""
        choices = self.first_of(self.leaks)
        self.routes(np.ones(len(self.leaks), np.bool_), choices)
        return choices

    def routes(self, allowed: Flags, choices: Indices) -> None:
        """Give each state whose choice is UNSET an `allowed` pair that leads, sooner or later, to a
        state that has one. It stays UNSET if there is none."""
        if (choices == UNSET).any():
            queue = np.empty(self.states, np.uint32)
            _search_back(self.rows, self.arrivals, self.pair_states, allowed, choices, queue)


def process_of(model: MDP) -> Process:
    endings = (model.pair_actions < 0).astype(np.float64)
    if model.ends is not None:
        endings += row_sums(model.probabilities * model.ends, model.first_transition)
    return Process(model.rows, endings)


@kernel
def _list_arrivals(rows: Rows, cursor: Indices, pairs: Indices) -> None:
    """Advance each state's cursor for each transition into it, and record the pair if there is room."""
    for state in range(len(rows.first_pair) - 1):
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            for entry in range(rows.first_transition[pair], rows.first_transition[pair + 1]):
                target = rows.next_states[entry]
                if rows.weights[entry] > 0 and target != state:
                    if len(pairs):
                        pairs[cursor[target]] = pair
                    cursor[target] += 1


@kernel
def _drop_leavers(rows: Rows, number: Indices, kept: Flags, options: Indices) -> int:
    """Drop the pairs that can change `number`, and count each state's remaining pairs that can move."""
    dropped = 0
    for state in range(len(number)):
        options[state] = 0
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            if not kept[pair]:
                continue
            moves, leaves = False, False
            for entry in range(rows.first_transition[pair], rows.first_transition[pair + 1]):
                if rows.weights[entry] > 0:
                    moves |= rows.next_states[entry] != state
                    leaves |= number[rows.next_states[entry]] != number[state]
            kept[pair] = not leaves
            dropped += leaves
            options[state] += moves and not leaves
    return dropped


@kernel
def _drop_dead_ends(
    arrivals: Arrivals, pair_states: Indices, kept: Flags, options: Indices, stack: Indices
) -> int:
    """Drop the pairs that can lead to a state with no way on."""
    height, dropped = 0, 0
    for state in range(len(options)):
        if options[state] == 0:
            stack[height] = state
            height += 1
    while height:
        height -= 1
        for pair in arrivals.pairs[arrivals.first[stack[height]] : arrivals.first[stack[height] + 1]]:
            if kept[pair]:
                source, kept[pair] = pair_states[pair], False
                options[source] -= 1
                dropped += 1
                if options[source] == 0:
                    stack[height] = source
                    height += 1
    return dropped


@kernel
def _search_back(
    rows: Rows, arrivals: Arrivals, pair_states: Indices, allowed: Flags, choices: Indices, queue: Indices
) -> None:
    """Breadth first. A state takes the pair most likely to reach a state found before it."""
    found, done = 0, 0
    for state in range(len(choices)):
        if choices[state] != UNSET:
            queue[found] = state
            found += 1
    while done < found:
        for arrival in arrivals.pairs[arrivals.first[queue[done]] : arrivals.first[queue[done] + 1]]:
            state = pair_states[arrival]
            if choices[state] != UNSET or not allowed[arrival]:
                continue
            most, choice = 0.0, arrival
            for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
                chance = 0.0
                for entry in range(rows.first_transition[pair], rows.first_transition[pair + 1]):
                    chance += rows.weights[entry] * (choices[rows.next_states[entry]] != UNSET)
                if allowed[pair] and chance > most:
                    most, choice = chance, pair
            choices[state], queue[found] = choice, state
            found += 1
        done += 1
