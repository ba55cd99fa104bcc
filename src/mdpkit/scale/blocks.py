"""The rows of some of a model's states, and the kernels that read them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from mdpkit.jit import inline, kernel
from mdpkit.model.mdp import MDP
from mdpkit.model.types import Floats, Indices, Integers
from mdpkit.planning.backup import larger, smaller

BY_PAIR = ("pair_actions", "rewards")
BY_TRANSITION = ("next_states", "probabilities", "transition_rewards")


class Block(NamedTuple):
    """Arrays as in `MDP`, except that `next_states` are positions among all the model's states.

    The arrays may have room to spare. `transition_rewards` is empty unless it is wanted.
    """

    first_pair: Indices
    pair_actions: Integers
    rewards: Floats
    first_transition: Indices
    next_states: Indices
    probabilities: Floats
    transition_rewards: Floats

    @staticmethod
    def with_room(states: int, pairs: int, transitions: int, exact: bool = False) -> Block:
        return Block(
            np.zeros(states + 1, np.uint32),
            np.empty(pairs, np.int32),
            np.empty(pairs),
            np.zeros(pairs + 1, np.uint32),
            np.empty(transitions, np.uint32),
            np.empty(transitions),
            np.empty(transitions if exact else 0),
        )

    @staticmethod
    def of(model: MDP) -> Block:
        """The rows that planning reads, in which a transition that ends the episode has no weight."""
        rows = model.rows
        return Block(rows.first_pair, model.pair_actions, model.rewards, *rows[1:4], np.empty(0))

    def size(self, states: int) -> tuple[int, int]:
        """How many pairs and transitions the first so many states have."""
        pairs = int(self.first_pair[states])
        return pairs, int(self.first_transition[pairs])

    def matches(self, other: Block) -> bool:
        """Whether two blocks of the same states hold the same rows."""
        pairs, entries = self.size(-1)
        lengths = dict.fromkeys(BY_PAIR, pairs) | dict.fromkeys(BY_TRANSITION, entries)
        return other.size(-1) == (pairs, entries) and all(
            np.array_equal(getattr(self, name)[:length], getattr(other, name)[:length])
            for name, length in lengths.items()
        )


@kernel
def back_up(
    block: Block, sign: float, discount: float, values: Floats, old: Floats, out: Floats, actions: Integers
) -> tuple[float, float, float, int]:
    """The Bellman backup of a block's states, whose own values are `old`. Returns the fields of `Change`."""
    least, greatest, size, switches = math.inf, -math.inf, 0.0, 0
    for state in range(len(out)):
        best, choice = -math.inf, block.first_pair[state]
        for pair in range(block.first_pair[state], block.first_pair[state + 1]):
            ahead = 0.0
            for entry in range(block.first_transition[pair], block.first_transition[pair + 1]):
                ahead += block.probabilities[entry] * values[block.next_states[entry]]
            q = sign * block.rewards[pair] + discount * ahead
            if q > best:
                best, choice = q, pair
        switches += block.pair_actions[choice] != actions[state]
        least, greatest = smaller(best - old[state], least), larger(best - old[state], greatest)
        size = larger(larger(abs(best), abs(old[state])), size)
        out[state], actions[state] = best, block.pair_actions[choice]
    return least, greatest, size, switches


def checksum(block: Block, first_state: int, count: int, positions: Indices | None = None) -> int:
    """A sum, modulo 2^64, of a hash of each state, so that it is the same however the states are divided.

    `positions` translates `next_states`, if those have been renumbered.
    """
    rewards, chances = block.rewards.view(np.uint64), block.probabilities.view(np.uint64)
    positions = block.next_states[:0] if positions is None else positions
    # Always compiled, since it relies on arithmetic that wraps round.
    return int(_checksum.compiled(block, rewards, chances, positions, first_state, count))


@kernel
def _checksum(
    block: Block, rewards: Any, chances: Any, positions: Indices, first_state: int, count: int
) -> Any:
    total = np.uint64(0)
    for state in range(count):
        mixed = _mixed(1, first_state + state)
        for pair in range(block.first_pair[state], block.first_pair[state + 1]):
            mixed = _mixed(_mixed(mixed, block.pair_actions[pair]), rewards[pair])
            for entry in range(block.first_transition[pair], block.first_transition[pair + 1]):
                target = positions[block.next_states[entry]] if len(positions) else block.next_states[entry]
                mixed = _mixed(mixed, _mixed(target + 1, chances[entry]))
        total += mixed
    return total


@inline
def _mixed(one: Any, other: Any) -> Any:
    mixed = np.uint64(one) * np.uint64(0x2545F4914F6CDD1D) ^ np.uint64(other)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x5851F42D4C957F2D)
    return mixed ^ mixed >> np.uint64(29)
