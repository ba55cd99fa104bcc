"""Read Cassandra's .pomdp and .mdp files."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, ModelWarning
from mdpkit.formats.cassandra.entries import Entries, check_size
from mdpkit.formats.cassandra.parser import Contents, parse
from mdpkit.formats.disk import FilePath, read_text
from mdpkit.model.arrays import Floats, Integers, row_sums, spans, starts
from mdpkit.model.assembly import from_transitions
from mdpkit.model.mdp import MDP
from mdpkit.model.pomdp import POMDP
from mdpkit.model.spaces import Space
from mdpkit.model.validation import rounding_allowance

Cells = list[Integers]  # an array of positions for each index of a table


def read(path: FilePath) -> MDP | POMDP:
    return from_text(read_text(path))


def from_text(text: str) -> MDP | POMDP:
    file = parse(text)
    states, actions = file.names["state"], file.names["action"]
    (action, state, arrival), probabilities = _probabilities(file, file.transitions, "T", every_row=True)
    if "observation" not in file.names:
        rewards = file.rewards.at([action, state, arrival, np.zeros_like(state)])[0]
        return _hidden(file, states, [action, state, arrival], probabilities, rewards)

    origin = np.arange(len(states))  # of each state, among the file's
    if file.sensor.uses(1):
        origin, (action, state, arrival), probabilities, rows, observed, observed_probabilities = (
            _split_states(file, [action, state, arrival], probabilities)
        )
        states = _names_of_copies(states, origin)
    else:
        (acted, reached, observed), observed_probabilities = _probabilities(
            file, file.sensor.without(1), "O", every_row=False
        )
        rows = acted * len(states) + reached
    first_observed = starts(np.bincount(rows, minlength=len(actions) * len(states)))

    order = np.argsort(state * len(actions) + action, kind="stable")  # the model's order
    action, state, arrival, probabilities = action[order], state[order], arrival[order], probabilities[order]
    cells, observed_rewards = [action, origin[state], origin[arrival]], None
    if file.rewards.uses(3):
        row = action * len(states) + arrival
        lengths = np.diff(first_observed)[row]
        check_size(int(lengths.sum()), file.rewards.written, "R")
        entries = spans(first_observed[row], lengths)
        paid = file.rewards.at([*(np.repeat(index, lengths) for index in cells), observed[entries]])[0]
        rewards, observed_rewards = _mean_rewards(paid, observed_probabilities[entries], starts(lengths))
    else:
        rewards = file.rewards.at([*cells, np.zeros_like(state)])[0]
    return POMDP(
        mdp=_hidden(file, states, [action, state, arrival], probabilities, rewards),
        observations=file.names["observation"],
        first_observed=first_observed,
        observed=observed.astype(np.uint32),
        observed_probabilities=observed_probabilities,
        observed_rewards=observed_rewards,
    )


def _hidden(file: Contents, states: Space, cells: Cells, probabilities: Floats, rewards: Floats) -> MDP:
    start, declared, notes = file.start, len(file.names["state"]), []
    if len(states) > declared:
        start = np.append(
            np.full(declared, 1 / declared) if start is None else start, np.zeros(len(states) - declared)
        )
        notes.append(
            f"OO entries make observations depend on the state left, so copies of some states were added, "
            f"from {states[declared]!r} on; values and policies are unaffected"
        )
        warnings.warn(notes[0], ModelWarning, stacklevel=5)
    return from_transitions(
        states,
        file.names["action"],
        action=cells[0],
        state=cells[1],
        next_state=cells[2],
        probability=probabilities,
        reward=rewards,
        start=start,
        discount=file.discount,
        minimize=file.minimize,
        notes=tuple(notes),
    )


def _probabilities(file: Contents, rules: Entries, letter: str, *, every_row: bool) -> tuple[Cells, Floats]:
    """The cells of T or O that are not 0, in order, once each row is known to sum to about 1."""
    cells = rules.cells(letter)
    probabilities, places = rules.at(cells)
    states, actions = file.names["state"], file.names["action"]
    rows = cells[0] * len(states) + cells[1]
    present, first = np.unique(rows, return_index=True)
    bounds = np.append(first, len(rows))
    sums = row_sums(probabilities, bounds)
    wrong = np.flatnonzero(np.abs(sums - 1) > rounding_allowance(row_sums(np.sign(probabilities), bounds)))

    def entry(row: Any) -> str:
        return f"{letter}: {actions[int(row) // len(states)]} : {states[int(row) % len(states)]}"

    if len(wrong := wrong if every_row else wrong[sums[wrong] > 0]):
        line = file.line_of(int(places[bounds[wrong[0]] : bounds[wrong[0] + 1]].max()))
        raise ModelError(
            f"line {line}: the probabilities of {entry(present[wrong[0]])!r} sum to {sums[wrong[0]]:.10g} "
            "after this, their last entry; they must sum to 1"
        )
    if every_row and len(present) < len(states) * len(actions):
        missing = np.argmax(np.append(present != np.arange(len(present)), True))
        raise ModelError(
            f"line {file.line_of(None)}: the file ends with no probabilities for {entry(missing)!r}; "
            "every action needs them in every state"
        )
    return [index[probabilities > 0] for index in cells], probabilities[probabilities > 0]


def _mean_rewards(paid: Floats, probabilities: Floats, first: Any) -> tuple[Floats, Floats | None]:
    """Each transition's mean over its observations, and `paid` if the observation ever matters."""
    lengths = np.diff(first)
    leading = np.append(paid, 0.0)[first[:-1]]
    offsets = paid - np.repeat(leading, lengths)  # so that a mean of equal rewards is exact
    if not offsets.any():
        return leading, None
    return leading + row_sums(probabilities * offsets, first) / np.where(
        lengths, row_sums(probabilities, first), 1
    ), paid


def _split_states(
    file: Contents, cells: Cells, probabilities: Floats
) -> tuple[Integers, Cells, Floats, Integers, Integers, Floats]:
    """Give a state a copy for each further way in which OO entries make arriving there look.

    Returns each state's original, the transitions with their probabilities, and the sensor's entries.
    """
    (action, state, arrival), (_, states, _, observations) = cells, file.sensor.sizes
    check_size(len(state) * observations, file.sensor.written, "OO")
    every = [
        *(np.repeat(index, observations) for index in cells),
        np.tile(np.arange(observations), len(state)),
    ]
    readings = file.sensor.at(every)[0].reshape(-1, observations)
    kinds, kind = np.unique(np.column_stack((arrival, action, readings)), axis=0, return_inverse=True)
    reached, acted = kinds[:, :2].astype(np.int64).T
    keys = reached * len(file.names["action"]) + acted
    copy = np.arange(len(keys)) - np.searchsorted(keys, keys)  # 0 for the original
    extra = np.zeros(states, np.int64)
    np.maximum.at(extra, reached, copy)
    origin = np.concatenate((np.arange(states), np.repeat(np.arange(states), extra)))
    target = np.where(copy, states + starts(extra)[reached].astype(np.int64) + copy - 1, reached)

    lengths = np.bincount(state, minlength=states)
    check_size(max(int(lengths[origin].sum()), file.sensor.sizes[0] * len(origin)), len(state), "OO")
    taken = np.argsort(state, kind="stable")[spans(starts(lengths)[origin], lengths[origin])]
    moves = [action[taken], np.repeat(np.arange(len(origin)), lengths[origin]), target[kind.ravel()][taken]]
    order = np.argsort(rows := acted * len(origin) + target)
    which, observed = np.nonzero(table := kinds[order, 2:].astype(np.float64))
    return origin, moves, probabilities[taken], rows[order][which], observed, table[which, observed]


def _names_of_copies(states: Space, origin: Integers) -> Space:
    if len(origin) == len(states):
        return states
    copies = (f"{states[state]}-copy{at}" for at, state in enumerate(origin[len(states) :].tolist(), 1))
    return Space.checked([*map(str, states), *copies], len(origin), "state")
