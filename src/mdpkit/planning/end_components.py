"""Where an agent can stay for ever, and how it gets out.

An *end component* is a set of states, with some of their pairs, that those pairs never leave and
within which every state can reach every other. Whatever never ends settles in one (de Alfaro, 1997;
Baier and Katoen, Principles of Model Checking, section 10.6.3).
"""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpkit.jit import kernel
from mdpkit.model.arrays import Flags, Floats, Indices, owners, read_only
from mdpkit.model.graph import UNSET, Graph, components, model_graph, reversed_graph
from mdpkit.model.mdp import MDP
from mdpkit.model.transitions import Transitions
from mdpkit.planning.backup import first_by_state
from mdpkit.planning.operator import SparseOperator


class EndComponents(NamedTuple):
    """The maximal end components."""

    number: Indices  # of each state's component, or UNSET
    pairs: Flags  # which pairs stay inside their state's component
    total: int


class TransitionSystem:
    """The transitions of a model or of its quotient, and each pair's probability of ending the episode."""

    def __init__(self, model: MDP, transitions: Transitions, exit_probabilities: Floats) -> None:
        self.model, self.transitions, self.exit_probabilities = model, transitions, exit_probabilities
        self.states, self.exits = len(transitions.first_pair) - 1, exit_probabilities > 0

    def operator(self, *, can_end: bool = True) -> SparseOperator:
        return SparseOperator(self.model, 1.0, self.transitions, can_end)

    def with_rewards(self, rewards: Floats) -> "TransitionSystem":
        """The same moves with other rewards."""
        other = copy(self)
        other.transitions = self.transitions._replace(rewards=read_only(rewards))
        return other

    @cached_property
    def pair_states(self) -> Indices:
        return owners(self.transitions.first_pair)

    @cached_property
    def arrivals(self) -> Graph:
        """From each state to the pairs of other states that can lead to it."""
        rows = self.transitions
        moves = Graph.of(
            rows.first_transition[:-1], rows.first_transition[1:], rows.next_states, rows.weights
        )
        return reversed_graph(moves, self.pair_states)

    def end_components(self, allowed: Flags) -> EndComponents:
        """The end components made of `allowed` pairs: drop those that leave a strongly connected
        component, and those that can only lead to a dead end, until there are none."""
        rows, kept = self.transitions, allowed & ~self.exits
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
        return EndComponents(
            np.where(inside, renumbered.take(number), np.uint32(UNSET)), kept, int(used.sum())
        )

    def recurrent_classes(self, pairs: Indices) -> EndComponents:
        """The recurrent classes of a policy that takes these pairs."""
        return self.end_components(self.only(pairs))

    def only(self, pairs: Indices) -> Flags:
        flags = np.zeros(len(self.exits), np.bool_)
        flags[pairs] = True
        return flags

    def first_of(self, pairs: Flags) -> Indices:
        """Each state's first among these pairs, or UNSET."""
        return first_by_state(self.transitions.first_pair, pairs)

    @cached_property
    def proper_policy(self) -> Indices:
        """A policy that ends the episode, with UNSET for the states from which nothing can."""
        choices = self.first_of(self.exits)
        self.routes(np.ones(len(self.exits), np.bool_), choices)
        return choices

    def routes(self, allowed: Flags, choices: Indices) -> None:
        """Give each state whose choice is UNSET an `allowed` pair that leads, sooner or later, to a
        state that has one. It stays UNSET if there is none."""
        if (choices == UNSET).any():
            queue = np.empty(self.states, np.uint32)
            _search_back(self.transitions, self.arrivals, self.pair_states, allowed, choices, queue)


def system_of(model: MDP) -> TransitionSystem:
    return TransitionSystem(model, model.transitions, model.exit_probabilities)


@kernel
def _drop_leavers(rows: Transitions, number: Indices, kept: Flags, options: Indices) -> int:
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
    arrivals: Graph, pair_states: Indices, kept: Flags, options: Indices, stack: Indices
) -> int:
    """Drop the pairs that can lead to a state with no way on."""
    height, dropped = 0, 0
    for state in range(len(options)):
        if options[state] == 0:
            stack[height] = state
            height += 1
    while height:
        height -= 1
        for pair in arrivals.targets[arrivals.begin[stack[height]] : arrivals.end[stack[height]]]:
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
    rows: Transitions, arrivals: Graph, pair_states: Indices, allowed: Flags, choices: Indices, queue: Indices
) -> None:
    """Breadth first. A state takes the pair most likely to reach a state found before it."""
    found, done = 0, 0
    for state in range(len(choices)):
        if choices[state] != UNSET:
            queue[found] = state
            found += 1
    while done < found:
        for arrival in arrivals.targets[arrivals.begin[queue[done]] : arrivals.end[queue[done]]]:
            state = pair_states[arrival]
            if choices[state] != UNSET or not allowed[arrival]:
                continue
            most, choice = 0.0, arrival
            for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
                probability = 0.0
                for entry in range(rows.first_transition[pair], rows.first_transition[pair + 1]):
                    probability += rows.weights[entry] * (choices[rows.next_states[entry]] != UNSET)
                if allowed[pair] and probability > most:
                    most, choice = probability, pair
            choices[state], queue[found] = choice, state
            found += 1
        done += 1
