"""A smaller system, in which groups of states, such as end components, have become one state each."""

from typing import NamedTuple

import numpy as np

from mdpkit.jit import in_parallel, kernel
from mdpkit.model.arrays import Flags, Floats, Indices, read_only, starts
from mdpkit.model.graph import UNSET
from mdpkit.model.transitions import Transitions
from mdpkit.planning.end_components import EndComponents, TransitionSystem


class Quotient(NamedTuple):
    system: TransitionSystem
    group: Indices  # each old state's new state, or UNSET if it was left out
    origin: Indices  # each new pair's old pair, or UNSET for one that stops

    def choices(self, whole: TransitionSystem, mecs: EndComponents, merged_choices: Indices) -> Indices:
        """The old states' pairs.

        In an end component they lead to its chosen exit, or are UNSET if it stops.
        """
        exits = self.origin.take(merged_choices)
        exits = exits[exits != UNSET]
        choices = np.full(whole.states, UNSET, np.uint32)
        choices[whole.pair_states.take(exits)] = exits
        if (mecs.number[choices != UNSET] != UNSET).any():
            whole.routes(mecs.pairs, choices)
        return choices


def end_component_quotient(
    system: TransitionSystem, mecs: EndComponents, stop_rewards: Floats | None
) -> Quotient:
    """Make each end component one state, with the pairs that leave it.

    To stay in it is to stop with a reward.
    """
    if mecs.total == 0:
        return Quotient(system, *(np.arange(n, dtype=np.uint32) for n in (system.states, len(mecs.pairs))))
    inside = np.flatnonzero(mecs.number != UNSET)
    first_member = np.empty(mecs.total, np.intp)
    first_member[mecs.number[inside[::-1]]] = inside[::-1]
    leader = np.arange(system.states)
    leader[inside] = first_member[mecs.number[inside]]
    group = (np.cumsum(leader == np.arange(system.states)) - 1).astype(np.uint32).take(leader)
    if stop_rewards is None:
        return quotient(system, group, ~mecs.pairs)
    return quotient(system, group, ~mecs.pairs, group[first_member], stop_rewards)


def quotient(
    system: TransitionSystem,
    group: Indices,
    kept: Flags,
    stop_groups: Indices | None = None,
    stop_rewards: Floats | None = None,
) -> Quotient:
    """Each group has the `kept` pairs of its states, which must lead only to states in groups.
    Each of `stop_groups` has a further pair, its first, that ends the episode with a reward."""
    rows, origin = system.transitions, np.flatnonzero(kept).astype(np.uint32)
    owners = group.take(system.pair_states.take(origin))
    rewards, exit_probabilities = rows.rewards.take(origin), system.exit_probabilities.take(origin)
    lengths = np.diff(rows.first_transition).take(origin)
    if stop_groups is not None and stop_rewards is not None:
        owners, rewards = np.concatenate([stop_groups, owners]), np.concatenate([stop_rewards, rewards])
        front = len(stop_groups), 0
        origin = np.pad(origin, front, constant_values=UNSET)
        exit_probabilities, lengths = (
            np.pad(exit_probabilities, front, constant_values=1.0),
            np.pad(lengths, front),
        )
    order = np.argsort(owners, kind="stable")
    origin, first_transition = origin.take(order), starts(lengths.take(order))
    next_states, weights = np.empty(first_transition[-1], np.uint32), np.empty(first_transition[-1])
    in_parallel(_copy, len(origin), len(weights), rows, group, origin, first_transition, next_states, weights)
    arrays = starts(np.bincount(owners)), first_transition, next_states, weights, rewards.take(order)
    return Quotient(
        TransitionSystem(system.model, Transitions(*map(read_only, arrays)), exit_probabilities.take(order)),
        group,
        origin,
    )


@kernel
def _copy(
    low: int,
    high: int,
    rows: Transitions,
    group: Indices,
    origin: Indices,
    first_transition: Indices,
    next_states: Indices,
    weights: Floats,
) -> None:
    for pair in range(low, high):
        for place in range(first_transition[pair], first_transition[pair + 1]):
            entry = rows.first_transition[origin[pair]] + (place - first_transition[pair])
            weights[place] = rows.weights[entry]
            next_states[place] = group[rows.next_states[entry]] if weights[place] > 0 else 0
