"""Tuples of whole numbers, as users' functions take and return them. `foreign` has their compiled forms."""

from typing import Any, TypeVar

import numpy as np

T = TypeVar("T", bound=tuple[int, ...])
A = TypeVar("A", bound=tuple[Any, ...])


def replaced(numbers: T, place: int, number: int) -> T:
    """A copy of a state, or of any tuple of whole numbers, with one entry changed."""
    items = list(numbers)
    items[place] = number
    return tuple.__new__(type(numbers), items)


def labelled(kind: Any, numbers: tuple[int, ...]) -> Any:
    """The numbers as an instance of a named tuple's class."""
    return kind._make(numbers)


def whole_numbers(given: Any) -> Any:
    """A sequence of whole numbers, from such a sequence or from one number."""
    items = tuple(given) if isinstance(given, tuple | list | np.ndarray) else (given,)
    if not all(isinstance(item, int | np.integer | np.bool_) for item in items):
        raise TypeError("a state's variables must be whole numbers")
    return tuple(map(int, items))


def borrowed(arrays: A) -> A:
    """The caller's arrays, without references of their own, which compiled code leaks when it raises."""
    return arrays
