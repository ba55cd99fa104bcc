"""Check what a caller hands to a planner, a simulation or a learner, besides the model."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

from mdpkit.errors import ModelError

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


def check_choice(value: object, choices: Collection[str], name: str) -> None:
    if value not in choices:
        raise ModelError(f"{name} is {value!r}; it must be one of {', '.join(map(repr, choices))}")


def check_positive(number: object, name: str, *, zero: bool = False) -> None:
    """Refuse an optional setting that is not a positive number."""
    if number is None:
        return
    value = float(number) if isinstance(number, Real) else math.nan
    if not (value > 0 or (zero and value == 0)):
        raise ModelError(f"{name} is {number!r}; it must be a positive number")
