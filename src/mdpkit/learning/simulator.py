"""A model as a world to act in. The other kind of world is a Gymnasium `Environment`.

Each step waits for the draw of the one before, so that draw sets the speed of learning. It is the alias
method of `simulation.sampling` in whole numbers, with all that a slot needs side by side, and no branch.
Probabilities are met to within 1e-9.
"""

from __future__ import annotations

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from mdpkit.jit import record
from mdpkit.learning.agent import SplitMix64, position
from mdpkit.model.arrays import MAX_TRANSITIONS, Floats, Indices, read_only
from mdpkit.model.mdp import MDP
from mdpkit.simulation.sampling import (
    AliasTable,
    Sampler,
    alias_table,
    draw_start,
    sampler_of,
    terminal_value,
)

# A slot's columns. The last two are the bits in which its alias differs from its own entry.
SHARE, STATE, STATE_CHANGE, ENTRY_CHANGE = range(4)

_slots: WeakKeyDictionary[MDP, tuple[Indices, int]] = WeakKeyDictionary()


@record
class Simulator(NamedTuple):
    sampler: Sampler
    slots: Indices
    width: int  # slots for each pair, which saves a look-up; or 0 if the rows are too uneven for that
    rng: Any  # a Stream

    def begin(self, episode: int) -> tuple[int, bool]:
        """The first state, and whether it is terminal."""
        state = position(draw_start(self.sampler, self.rng))
        return state, self.is_terminal(state)

    def take(self, pair: int) -> tuple[int, float, bool, float, bool]:
        """The next state, the reward, whether it terminated, the value it ended on, whether it was cut."""
        model = self.sampler
        state, entry = self.draw(pair)
        reward = model.transition_rewards[entry] if len(model.transition_rewards) else model.rewards[pair]
        has_final = model.stops[entry] and not (len(model.ends) and model.ends[entry])
        return state, reward, model.stops[entry], self.final_value(state) if has_final else 0.0, False

    def draw(self, pair: int) -> tuple[int, int]:
        """The next state, and the transition that leads there."""
        first, bits = self.sampler.transitions.first, self.rng.bits()
        if self.width:
            offset = position(bits >> 33) * position(self.width) >> 31
            slot = 4 * position(pair * self.width + offset)
        else:
            offset = position(bits >> 33) * position(first[pair + 1] - first[pair]) >> 31
            slot = 4 * position(first[pair] + offset)
        to_alias = -int(position(bits) >= self.slots[slot + SHARE])  # all ones, or none
        state = self.slots[slot + STATE] ^ (self.slots[slot + STATE_CHANGE] & to_alias)
        entry = (first[pair] + offset) ^ (self.slots[slot + ENTRY_CHANGE] & to_alias)
        return position(state), position(entry)

    def is_terminal(self, state: int) -> bool:
        return self.sampler.terminal[state]  # type: ignore[no-any-return]

    def final_value(self, state: int) -> float:
        return terminal_value(self.sampler, state)


def simulator_of(model: MDP, start: Floats | None, rng: SplitMix64) -> Simulator:
    sampler = sampler_of(model, start)
    if model not in _slots:
        _slots[model] = _slots_of(model, sampler.transitions)
    return Simulator(sampler, *_slots[model], rng)


def _slots_of(model: MDP, probabilities: AliasTable) -> tuple[Indices, int]:
    entries, width = np.arange(len(model.next_states), dtype=np.uint32), model.longest_row
    if len(model.rewards) * width > min(2 * len(entries), MAX_TRANSITIONS):
        width = 0
    elif len(model.rewards) * width > len(entries):  # pad every row to the longest, with probabilities of 0
        padded = model.first_transition[:-1, None] + np.arange(width, dtype=np.uint32)
        real = padded < model.first_transition[1:, None]
        weights = np.zeros(padded.shape)
        weights[real], weights[~real[:, 0], 0] = model.probabilities, 1.0
        entries = padded.ravel().astype(np.uint32)
        probabilities = alias_table(np.arange(0, len(entries) + 1, width, dtype=np.uint32), weights.ravel())
    states = model.next_states.take(entries, mode="clip")
    slots = np.empty((len(entries), 4), np.uint32)
    slots[:, SHARE] = np.clip(probabilities.share * 2.0**32, 0, 2.0**32 - 1).astype(np.uint32)
    slots[:, STATE], slots[:, STATE_CHANGE] = states, states ^ states[probabilities.alias]
    slots[:, ENTRY_CHANGE] = entries ^ entries[probabilities.alias]
    return read_only(slots.ravel()), width
