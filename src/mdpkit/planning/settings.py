"""Check what a caller hands to a planner, a simulation or a learner, besides the model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.model.types import Flags, Floats
from mdpkit.model.validation import LARGEST_REWARD, as_floats

MAX_COUNT = 2**62


def check_count(number: object, name: str, *, least: int = 1, most: int = MAX_COUNT) -> None:
    """Refuse a setting that is not a whole number in range."""
    if isinstance(number, bool) or not isinstance(number, int | np.integer) or number < least:
        raise ModelError(f"{name} is {number!r}; it must be a whole number, at least {least}")
    if number > most:
        raise ModelError(f"{name} is {number:,}; the limit is {most:,}")


def checked_count(number: Any, name: str, *, least: int = 1, most: int = MAX_COUNT) -> int:
    """The same for a budget of episodes or steps, which may be written like 1e6."""
    number = int(number) if isinstance(number, float) and number.is_integer() else number
    check_count(number, name, least=least, most=most)
    return int(number)


def checked_seed(seed: Any) -> int:
    """The seed, or for None a fresh one that is short enough to type."""
    if seed is None:
        return int(np.random.default_rng().integers(2**31))
    return checked_count(seed, "seed", least=0, most=2**63 - 1)


def discount_of(model: MDP) -> float:
    if model.discount is None:
        raise ModelError("the model has no discount; give one from 0 to 1, as in model.with_discount(0.95)")
    return model.discount


def state_values(model: MDP, given: Any, name: str) -> Floats:
    """A new array with a number for each state, in the model's own sign.

    `given` is an array, one number for all, a mapping by name in which states left out are 0,
    a result with `.values`, or None for zeros.
    """
    values = np.zeros(len(model.states))
    if hasattr(given, "to_dict"):  # pandas, whose labels count for more than its order
        given = given.to_dict()
    if isinstance(given, Mapping):
        values[[model.states.index(state) for state in given]] = as_floats(list(given.values()), name)
    elif given is not None:
        numbers = as_floats(getattr(given, "values", given), name)
        if numbers.shape not in ((), values.shape):
            raise ModelError(f"{name} has shape {numbers.shape}, but there are {len(values):,} states")
        values[:] = numbers
    usable = np.abs(values) <= LARGEST_REWARD * 1e10
    if not usable.all():
        state = int(usable.argmin())
        raise ModelError(f"{name} has {values[state]} for state {model.states[state]!r}; it must be finite")
    return values


def pair_values(model: MDP, table: Any, name: str) -> Floats:
    """The entries of a (states, actions) table, or one number for all, by pair."""
    q, shape = as_floats(table, name), (len(model.states), len(model.actions))
    if q.shape not in ((), shape):
        raise ModelError(f"{name} has shape {q.shape}; it must have a row for each state, {shape}")
    by_pair: Floats = np.broadcast_to(q, shape)[model.pair_states, model.pair_actions]
    if not np.isfinite(by_pair).all():
        pair = int(np.isfinite(by_pair).argmin())
        raise ModelError(f"{name} has {by_pair[pair]} for {model.describe_pair(pair)}; it must be finite")
    return by_pair


def state_flags(model: MDP, states: Any) -> Flags:
    """Which states are named by `states`: one name, several, or None."""
    flags = np.zeros(len(model.states), bool)
    if states is not None:
        several = isinstance(states, list | tuple | set | frozenset | range | np.ndarray)
        names = states if several and states not in model.states else [states]
        flags[[model.states.index(name) for name in names]] = True
    return flags
