"""One rank's part of a stored model: a run of states, with their rows.

The states of other ranks that those rows lead to are its *ghosts*. Before each sweep the ranks swap
just those values, so a model with local transitions, such as a grid, sends very little.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.jit import in_parallel, kernel
from mdpkit.model.arrays import Flags, Indices, Integers
from mdpkit.model.blocks import BY_PAIR
from mdpkit.model.mdp import MDP, NO_ACTION, Specification
from mdpkit.model.spaces import Space
from mdpkit.planning.communicator import Communicator

ARRAYS = ("first_pair", "first_transition", *BY_PAIR, "next_states", "probabilities", "ends")
DAMAGED = "the model's arrays are damaged; save it again"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Partition(Specification):
    """What one rank holds of a model. Make one with `load_share`."""

    comm: Any
    bounds: Integers  # rank r owns the states from bounds[r] up to bounds[r + 1]
    positions: Indices  # in the whole model, of this rank's own states and then its ghosts
    local: MDP  # numbered as in `positions`, with the ghosts as terminal states

    @property
    def owns(self) -> range:
        """The positions of this rank's states."""
        return range(*self.bounds[self.comm.Get_rank() :][:2])


def cut(model: Specification, arrays: Mapping[str, Any], communicator: Communicator) -> Partition:
    """This rank's part of the work. Only slices are taken of the arrays, which may lie in a file."""
    first_pair, first_transition, states = arrays["first_pair"], arrays["first_transition"], len(model.states)
    if len(first_pair) != states + 1 or len(first_transition) != len(arrays["rewards"]) + 1:
        raise ModelError(DAMAGED)

    def offsets(state: int) -> tuple[int, int]:
        if (pair := int(first_pair[state : state + 1][0])) >= len(first_transition):
            raise ModelError(DAMAGED)
        return pair, int(first_transition[pair : pair + 1][0])

    work = sum(offsets(states))
    inner = [
        bisect_left(range(states), work * rank // communicator.size, key=lambda state: sum(offsets(state)))
        for rank in range(1, communicator.size)
    ]
    bounds = np.array([0, *sorted(inner), states])
    low, high = bounds[communicator.rank :][:2].tolist()
    (pair, entry), (last_pair, last_entry) = offsets(low), offsets(high)
    part = {
        name: array[slice(pair, last_pair) if name in BY_PAIR else slice(entry, last_entry)]
        for name, array in arrays.items()
        if array is not None and not name.startswith("first")
    }
    part["first_pair"] = first_pair[low : high + 1] - np.uint32(pair)
    part["first_transition"] = first_transition[pair : last_pair + 1] - np.uint32(entry)
    return partition_of(model, part, bounds, communicator)


def partition_of(
    model: Specification, part: dict[str, Any], bounds: Integers, communicator: Communicator
) -> Partition:
    """Take over the arrays of this rank's states, and check them as any model's are."""
    low, high = bounds[communicator.rank :][:2].tolist()
    targets = part["next_states"]
    if targets.dtype != np.uint32 or targets.max(initial=0) >= len(model.states):
        raise ModelError(DAMAGED)
    reached = np.zeros(len(model.states), bool)
    in_parallel(_mark, len(targets), len(targets), targets, reached)
    reached[low:high] = False
    positions = np.concatenate(
        (np.arange(low, high), np.flatnonzero(reached)), dtype=np.uint32, casting="unsafe"
    )
    numbers = np.empty(len(model.states), np.uint32)
    numbers[positions] = np.arange(len(positions), dtype=np.uint32)
    part["next_states"] = targets if targets.flags.writeable else np.empty_like(targets)
    in_parallel(_renumber, len(targets), len(targets), targets, numbers, part["next_states"])

    _add_terminals(part, len(positions) - (high - low))
    if not len(targets):  # an MDP needs a state with an action
        positions = np.append(positions, np.uint32(0))
        _add_loop(part)
    local = MDP(
        states=_Chosen(model.states, positions), actions=model.actions, minimize=model.minimize, **part
    )
    positions = positions if len(targets) else positions[:-1]
    return Partition(
        **model.settings(), comm=communicator.comm, bounds=bounds, positions=positions, local=local
    )


class _Chosen(Space):
    """The names at some positions, so that a message about a part names the user's state."""

    def __init__(self, names: Space, positions: Indices) -> None:
        self.names, self.chosen, self.kind = names, positions, names.kind

    def __len__(self) -> int:
        return len(self.chosen)

    def __getitem__(self, position: Any) -> Any:
        return self.names[int(self.chosen[position])]


def _add_terminals(part: dict[str, Any], count: int) -> None:
    _extend(
        part,
        first_pair=part["first_pair"][-1] + np.arange(1, count + 1, dtype=np.uint32),
        pair_actions=np.full(count, NO_ACTION, np.int32),
        rewards=np.zeros(count),
        first_transition=np.full(count, part["first_transition"][-1]),
    )


def _add_loop(part: dict[str, Any]) -> None:
    part.pop("ends", None)
    _extend(
        part,
        first_pair=[part["first_pair"][-1] + 1],
        pair_actions=[0],
        rewards=[0.0],
        first_transition=[1],
        next_states=[len(part["first_pair"]) - 1],
        probabilities=[1.0],
    )


def _extend(part: dict[str, Any], **tails: Any) -> None:
    for name, tail in tails.items():
        array, length = part[name], len(part[name])
        if not array.flags.owndata:
            array = part[name] = array.copy()
        array.resize(length + len(tail), refcheck=False)  # in place, which moves no data
        array[length:] = tail


@kernel
def _mark(low: int, high: int, targets: Indices, reached: Flags) -> None:
    for entry in range(low, high):
        reached[targets[entry]] = True


@kernel
def _renumber(low: int, high: int, targets: Indices, numbers: Indices, out: Indices) -> None:
    for entry in range(low, high):
        out[entry] = numbers[targets[entry]]
