"""The rows of some of a model's states, as a model's functions write them, and their checksum."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mdpkit.jit import inline, kernel
from mdpkit.model.arrays import Floats, Indices, Integers, read_only
from mdpkit.model.mdp import MDP
from mdpkit.model.transitions import Transitions

BY_PAIR = ("pair_actions", "rewards")
BY_TRANSITION = ("next_states", "probabilities", "transition_rewards")


class TransitionBlock(NamedTuple):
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
    def with_room(states: int, pairs: int, transitions: int, exact: bool = False) -> TransitionBlock:
        return TransitionBlock(
            np.zeros(states + 1, np.uint32),
            np.empty(pairs, np.int32),
            np.empty(pairs),
            np.zeros(pairs + 1, np.uint32),
            np.empty(transitions, np.uint32),
            np.empty(transitions),
            np.empty(transitions if exact else 0),
        )

    @staticmethod
    def of(model: MDP) -> TransitionBlock:
        """The rows that planning reads, in which a transition that ends the episode has no weight."""
        rows = model.transitions
        return TransitionBlock(rows.first_pair, model.pair_actions, model.rewards, *rows[1:4], np.empty(0))

    def transitions(self, sign: float) -> Transitions:
        """The rows as planners see them. Costs are negated in place."""
        if sign < 0:
            np.negative(rewards := self.rewards[: self.first_pair[-1]], out=rewards)
        arrays: tuple[Any, ...] = (
            self.first_pair,
            self.first_transition,
            self.next_states,
            self.probabilities,
            self.rewards,
        )
        return Transitions(*map(read_only, arrays))

    def size(self, states: int) -> tuple[int, int]:
        """How many pairs and transitions the first so many states have."""
        pairs = int(self.first_pair[states])
        return pairs, int(self.first_transition[pairs])

    def matches(self, other: TransitionBlock) -> bool:
        """Whether two blocks of the same states hold the same rows."""
        pairs, entries = self.size(-1)
        lengths = dict.fromkeys(BY_PAIR, pairs) | dict.fromkeys(BY_TRANSITION, entries)
        return other.size(-1) == (pairs, entries) and all(
            np.array_equal(getattr(self, name)[:length], getattr(other, name)[:length])
            for name, length in lengths.items()
        )


def checksum(block: TransitionBlock, first_state: int, count: int, positions: Indices | None = None) -> int:
    """A sum, modulo 2^64, of a hash of each state, so that it is the same however the states are divided.

    `positions` translates `next_states`, if those have been renumbered.
    """
    rewards, probabilities = block.rewards.view(np.uint64), block.probabilities.view(np.uint64)
    positions = block.next_states[:0] if positions is None else positions
    # Always compiled, since it relies on arithmetic that wraps round.
    return int(_checksum.compiled(block, rewards, probabilities, positions, first_state, count))


@kernel
def _checksum(
    block: TransitionBlock, rewards: Any, probabilities: Any, positions: Indices, first_state: int, count: int
) -> Any:
    total = np.uint64(0)
    for state in range(count):
        mixed = _mixed(1, first_state + state)
        for pair in range(block.first_pair[state], block.first_pair[state + 1]):
            mixed = _mixed(_mixed(mixed, block.pair_actions[pair]), rewards[pair])
            for entry in range(block.first_transition[pair], block.first_transition[pair + 1]):
                target = positions[block.next_states[entry]] if len(positions) else block.next_states[entry]
                mixed = _mixed(mixed, _mixed(target + 1, probabilities[entry]))
        total += mixed
    return total


@inline
def _mixed(one: Any, other: Any) -> Any:
    mixed = np.uint64(one) * np.uint64(0x2545F4914F6CDD1D) ^ np.uint64(other)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x5851F42D4C957F2D)
    return mixed ^ mixed >> np.uint64(29)
