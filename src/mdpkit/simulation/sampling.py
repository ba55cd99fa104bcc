"""Draw start states and transitions, in constant time however long the row.

This is Walker's alias method (1977). A row of n probabilities is cut up and repacked into n slots of equal
size, each shared by at most two entries, so that one uniform number picks a slot and a side of it.
A seed gives the same draws compiled and interpreted.
"""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from mdpkit.jit import in_parallel, inline, kernel
from mdpkit.model.arrays import Flags, Floats, Indices, read_only
from mdpkit.model.mdp import MDP


class AliasTable(NamedTuple):
    """Rows of probabilities, ready to draw from.

    Row `i` has the entries from `first[i]` up to `first[i + 1]`.
    """

    first: Indices
    share: Floats  # how much of its slot an entry keeps
    alias: Indices  # the entry that has the rest


class Sampler(NamedTuple):
    """A model as kernels sample it. Rewards are in the model's own sign: costs if it minimises."""

    starts: AliasTable  # one row, over `start_states`
    start_states: Indices
    transitions: AliasTable  # a row for each pair
    next_states: Indices
    stops: Flags  # by transition: it is marked in `ends`, or reaches a terminal state
    ends: Flags  # by transition, or empty if none is marked
    transition_rewards: Floats  # empty if each pair pays its one reward
    rewards: Floats
    first_pair: Indices
    terminal: Flags


@inline
def draw(alias_table: AliasTable, row: int, rng: np.random.Generator) -> int:
    """One entry of a row that is not empty. A row of one entry uses no random number."""
    first = alias_table.first[row]
    count = alias_table.first[row + 1] - first
    if count == 1:
        return first  # type: ignore[no-any-return]
    point = rng.random() * count
    slot = int(point)
    entry = first + slot
    alias = alias_table.alias[entry]  # read either way, so that the choice compiles to no branch
    return entry if point - slot < alias_table.share[entry] else alias  # type: ignore[no-any-return]


@inline
def draw_start(sampler: Sampler, rng: np.random.Generator) -> int:
    """A start state. A given start distribution may make it a terminal one."""
    return sampler.start_states[draw(sampler.starts, 0, rng)]  # type: ignore[no-any-return]


@inline
def draw_transition(sampler: Sampler, pair: int, rng: np.random.Generator) -> tuple[int, float, bool, float]:
    """Take a pair of a non-terminal state: (next state, reward, whether the episode ended, final value).

    The final value is that of the terminal state reached, and otherwise 0. It comes a step after the
    reward, so the return of a last step is reward + discount * final value.
    """
    entry = draw(sampler.transitions, pair, rng)
    state, ended, final = sampler.next_states[entry], sampler.stops[entry], 0.0
    reward = sampler.transition_rewards[entry] if len(sampler.transition_rewards) else sampler.rewards[pair]
    if ended and not (len(sampler.ends) and sampler.ends[entry]):
        final = terminal_value(sampler, state)
    return state, reward, ended, final


@inline
def terminal_value(sampler: Sampler, state: int) -> float:
    return sampler.rewards[sampler.first_pair[state]]  # type: ignore[no-any-return]


_samplers: WeakKeyDictionary[MDP, Sampler] = WeakKeyDictionary()


def sampler_of(model: MDP, start: Floats | None = None) -> Sampler:
    """The model's sampler, built on first use and kept for as long as the model is.

    `start` replaces the model's probabilities of starting in each state.
    """
    if model not in _samplers:
        stops = (
            model.terminal[model.next_states]
            if model.has_terminals
            else np.zeros(len(model.next_states), bool)
        )
        paid = model.transition_rewards
        _samplers[model] = Sampler(
            *_starts_of(model.start),
            transitions=alias_table(model.first_transition, model.probabilities),
            next_states=read_only(model.next_states),
            stops=read_only(stops if model.ends is None else stops | model.ends),
            ends=read_only(np.zeros(0, bool) if model.ends is None else model.ends),
            transition_rewards=read_only(np.zeros(0) if paid is None else paid),
            rewards=read_only(model.rewards),
            first_pair=read_only(model.first_pair),
            terminal=read_only(model.terminal),
        )
    if start is None:
        return _samplers[model]
    starts, states = _starts_of(start)
    return _samplers[model]._replace(starts=starts, start_states=states)


def _starts_of(probabilities: Floats) -> tuple[AliasTable, Indices]:
    """A sampler's first two fields, from a probability for each state."""
    states = np.flatnonzero(probabilities).astype(np.uint32)
    return alias_table(np.array([0, len(states)], np.uint32), probabilities[states]), read_only(states)


def alias_table(first: Indices, probabilities: Floats) -> AliasTable:
    """Prepare rows of probabilities, each of which is empty or sums to 1."""
    share, alias = np.empty(len(probabilities)), np.empty(len(probabilities), np.uint32)
    first = read_only(first)
    in_parallel(
        _fill_slots, len(first) - 1, 3 * len(probabilities), first, read_only(probabilities), share, alias
    )
    return AliasTable(first, read_only(share), read_only(alias))


@kernel
def _fill_slots(
    low: int, high: int, first: Indices, probabilities: Floats, share: Floats, alias: Indices
) -> None:
    for row in range(low, high):
        begin, end = first[row] + 0, first[row + 1] + 0  # adding makes them signed
        for entry in range(begin, end):
            share[entry], alias[entry] = probabilities[entry] * (end - begin), entry
        # Top up each short entry from a donor that has too much. A donor that falls short behind
        # the scan is topped up at once. What rounding leaves over is its own alias.
        donor = begin
        for entry in range(begin, end):
            short = entry
            while short <= entry and share[short] < 1:
                while donor < end and share[donor] <= 1:
                    donor += 1
                if donor == end:
                    break
                alias[short] = donor
                share[donor] -= 1 - share[short]
                short = donor
