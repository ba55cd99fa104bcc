"""Write Cassandra's .pomdp and .mdp files."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from typing import Any
from unicodedata import normalize

import numpy as np

from mdpkit.errors import ModelError, ModelWarning
from mdpkit.formats.cassandra.parser import HEADER, MDP_START, NO_DISCOUNT
from mdpkit.formats.disk import FilePath, text_file
from mdpkit.model.arrays import Floats, Integers, owners, spans
from mdpkit.model.mdp import MDP
from mdpkit.model.pomdp import POMDP, check_every_action_is_available
from mdpkit.model.pomdp_arrays import arrival_rows
from mdpkit.model.spaces import Space

BLOCK = 100_000  # lines made at once
RESERVED = {*HEADER, "T", "O", "R", "uniform", "identity", "reset", "reward", "cost", "include", "exclude"}


def write(model: Any, path: FilePath) -> None:
    if not isinstance(model, MDP | POMDP):
        raise ModelError(
            f"a .pomdp or .mdp file holds a model, not a {type(model).__name__}; save it as .npz"
        )
    with text_file(path) as file:
        file.writelines(lines(model))


def lines(model: MDP | POMDP) -> Iterator[str]:
    """The format has no end to an episode, so what ends one leads to a further state that is never left."""
    mdp = model.mdp if isinstance(model, POMDP) else model
    check_every_action_is_available(mdp, "this format")
    states, actions = _words(mdp.states), _words(mdp.actions)
    terminals = np.flatnonzero(mdp.terminal)
    values = mdp.rewards[mdp.first_pair[terminals]]
    if added := bool(mdp.ends is not None or values.any()):
        states.append(str(len(states)) if _are_numbered(states) else _unused("end", states))
        _tell(f"the format cannot end an episode, so a state {states[-1]!r} that is never left was added")

    yield NO_DISCOUNT if mdp.discount is None else f"discount: {_numeral(mdp.discount)}\n"
    yield f"values: {'cost' if mdp.minimize else 'reward'}\n"
    yield f"states: {_declared(states)}\nactions: {_declared(actions)}\n"
    observations = _words(model.observations) if isinstance(model, POMDP) else []
    if observations:
        yield f"observations: {_declared(observations)}\n"
    if mdp.given_start is not None or mdp.can_end:
        start = " ".join(map(_numeral, mdp.start.tolist() + [0.0] * added))
        if observations:
            yield f"start: {start}\n"
        elif np.count_nonzero(mdp.start) == 1:  # the only start that an MDP's grammar has
            yield f"start: {states[int(mdp.start.argmax())]}\n"
        else:
            yield f"{MDP_START} {start}\n"

    pairs, probabilities, paid, arrivals = _transitions(mdp)
    acted, left = (actions, mdp.pair_actions[pairs]), (states, mdp.pair_states[pairs])
    yield from _entries("T", probabilities, acted, left, (states, arrivals))
    for sink, value in [*zip(terminals.tolist(), values.tolist(), strict=True), *[(-1, 0.0)] * added]:
        yield f"T: * : {states[sink]} : {states[-1 if value else sink]} 1.0\n"
    if isinstance(model, POMDP):
        action, state = np.divmod(owners(model.first_observed), len(mdp.states))
        yield from _entries(
            "O",
            model.observed_probabilities,
            (actions, action),
            (states, state),
            (observations, model.observed),
        )
        action, state = np.divmod(np.flatnonzero(np.diff(model.first_observed) == 0), len(mdp.states))
        yield from _entries("O", np.ones(len(state)), (actions, action), (states, state), observations[0])
        yield f"O: * : {states[-1]} : {observations[0]} 1.0\n" * added

    unseen = ["*"] * bool(observations)
    if isinstance(model, POMDP) and model.observed_rewards is not None:
        yield from _observed_rewards(model, model.observed_rewards, actions, states, observations)
    elif mdp.transition_rewards is not None:
        yield from _entries("R", paid, acted, left, (states, arrivals), *unseen)
    else:
        rewards = mdp.rewards * (mdp.pair_actions >= 0)
        yield from _entries(
            "R", rewards, (actions, mdp.pair_actions), (states, mdp.pair_states), "*", *unseen
        )
    yield from _entries("R", values, "*", (states, terminals), "*", *unseen)


def _transitions(mdp: MDP) -> tuple[Integers, Floats, Floats, Integers]:
    """Pairs, probabilities, rewards and next states, with a successor that is listed twice made one."""
    ends, count = False if mdp.ends is None else mdp.ends, len(mdp.states) + 1
    keys = owners(mdp.first_transition).astype(np.int64) * count + np.where(ends, count - 1, mdp.next_states)
    keys, first, same = np.unique(keys, return_index=True, return_inverse=True)
    probabilities = np.bincount(same, mdp.probabilities).astype(np.float64)
    paid = np.zeros(len(same)) if mdp.transition_rewards is None else mdp.transition_rewards
    offsets = np.bincount(same, mdp.probabilities * (paid - paid[first][same]))
    return (
        keys // count,
        probabilities,
        paid[first] + offsets / np.where(probabilities > 0, probabilities, 1),
        keys % count,
    )


def _observed_rewards(
    model: POMDP, paid: Floats, actions: list[str], states: list[str], observations: list[str]
) -> Iterator[str]:
    mdp, rows = model.mdp, arrival_rows(model.mdp)
    lengths = np.diff(model.first_observed)[rows]
    pairs = np.repeat(owners(mdp.first_transition), lengths)
    return _entries(
        "R",
        paid,
        (actions, mdp.pair_actions[pairs]),
        (states, mdp.pair_states[pairs]),
        (states, np.repeat(mdp.next_states, lengths)),
        (observations, model.observed[spans(model.first_observed[rows], lengths)]),
    )


def _entries(letter: str, values: Floats, *indices: str | tuple[list[str], Any]) -> Iterator[str]:
    """A line for each value that is not 0. An index is one word, or words with a position for each value."""
    written = np.flatnonzero(values)
    for rows in (written[begin : begin + BLOCK] for begin in range(0, len(written), BLOCK)):
        columns = [
            [index] * len(rows)
            if isinstance(index, str)
            else map(index[0].__getitem__, index[1][rows].tolist())
            for index in indices
        ]
        cells = map(" : ".join, zip(*columns, strict=True))
        yield "".join(
            f"{letter}: {cell} {_numeral(value)}\n"
            for cell, value in zip(cells, values[rows].tolist(), strict=True)
        )


def _numeral(value: float) -> str:
    """With a decimal point even before an exponent."""
    text = repr(value)
    return text if "." in text else text.replace("e", ".0e")


def _word(name: Any, kind: str) -> str:
    """A letter followed by letters, digits, - and _, which is not a keyword."""
    unaccented = re.sub("[\u0300-\u036f]", "", normalize("NFKD", str(name)))
    word = re.sub(r"[^A-Za-z0-9_-]+", "_", unaccented)
    return word if word[:1].isalpha() and word not in RESERVED else f"{kind}-{word}"


def _words(names: Space) -> list[str]:
    """The names as the format can hold them."""
    if _are_numbered(words := list(map(str, names))):
        return words
    words = [_word(name, names.kind) for name in names]
    if len(set(words)) < len(words):
        _tell(f"the format cannot tell the {names.kind}s' names apart, so they were numbered instead")
        return list(map(str, range(len(words))))
    for name, word in zip(names, words, strict=True):
        if str(name) != word:
            _tell(
                f"the format cannot hold some names, so they were changed: {names.kind} {name!r} is {word!r}"
            )
            break
    return words


def _are_numbered(words: list[str]) -> bool:
    return all(word == str(position) for position, word in enumerate(words))


def _declared(words: list[str]) -> str:
    return str(len(words)) if _are_numbered(words) else " ".join(words)


def _unused(word: str, words: list[str]) -> str:
    return word if word not in words else _unused(word + "_", words)


def _tell(message: str) -> None:
    warnings.warn(message, ModelWarning, stacklevel=5)
