"""The one reading of each thing that a caller says about states: a set, a start, and values.

All go by name. Only a plain array, which has no names, goes by position.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Flags, Floats, Integers, read_only
from mdpkit.model.spaces import Space
from mdpkit.model.validation import LARGEST_REWARD, as_floats, checked_start


class Result:
    """A solution, an evaluation, a step or a learning run: numbers that go with its own model's names."""

    if TYPE_CHECKING:

        @property
        def model(self) -> Any: ...  # None if it comes from an environment
        @property
        def values(self) -> Floats: ...

    @property
    def specification(self) -> Any:
        """The model, or all that is known of an environment."""
        return self.model

    @property
    def states(self) -> Space:
        return self.specification.states  # type: ignore[no-any-return]

    @property
    def actions(self) -> Space:
        return self.specification.actions  # type: ignore[no-any-return]


StateSet: TypeAlias = Hashable | Iterable[Hashable] | Callable[[Any], bool] | Flags
Start: TypeAlias = Hashable | Mapping[Any, float] | ArrayLike
Values: TypeAlias = ArrayLike | Mapping[Any, float] | Result


def state_mask(states: Space, given: StateSet, name: str) -> Flags:
    """Which states are meant by one name, several, a mask, a predicate, or None."""
    mask = np.zeros(len(states), bool)
    if isinstance(given, np.ndarray) and given.dtype == bool and given.shape == mask.shape:
        return given.copy()
    items = _items(states, given, name)
    if not _is_flagged_by_name(given) and (flags := _as_mask(states, items, name)) is not None:
        return flags
    if isinstance(given, np.ndarray) and given.dtype.kind in "iu" and _are_positions(states, given, name):
        mask[given] = True
    else:
        mask[[states.index(item) for item in items]] = True
    return mask


def state_names(states: Space, given: StateSet, name: str) -> list[Any]:
    """The same as names, for a builder whose states are in no order that its caller has chosen."""
    items = _items(states, given, name)
    if items and _are_flags(items) and not _are_flags(states):
        raise ModelError(f"{name} is a mask, but the states have no order yet; list them by name")
    return items


def _items(states: Space, given: Any, name: str) -> list[Any]:
    if isinstance(given, np.ndarray | np.generic) and given.ndim == 0:
        given = given.item()
    if isinstance(given, bool) and not _are_flags(states):
        raise ModelError(f"{name} is {given}; it must be a state, or several")
    if _is_flagged_by_name(given):
        return [state for state, chosen in given.items() if chosen]
    if given is None or (isinstance(given, tuple) and not given):
        return []
    if isinstance(given, str) or (not isinstance(given, np.ndarray) and given in states):
        return [given]
    if isinstance(given, Iterable) and not isinstance(given, Mapping):
        return list(given)
    return [state for state in states if given(state)] if callable(given) else [given]


def _is_flagged_by_name(given: Any) -> bool:
    return (isinstance(given, Mapping) or is_labelled(given)) and _are_flags(
        flag for _, flag in given.items()
    )


def _are_flags(items: Iterable[object]) -> bool:
    return all(isinstance(item, bool | np.bool_) for item in items)


def _as_mask(states: Space, items: list[Any], name: str) -> Flags | None:
    if items and _are_flags(items) and not _are_flags(states):
        if len(items) != len(states):
            raise ModelError(f"{name} has {len(items):,} flags, but there are {len(states):,} states")
        return np.array(items)
    if len(items) == len(states) > 2 and all(np.ndim(item) == 0 and item in (0, 1) for item in items):
        raise ModelError(
            f"{name} holds only 0 and 1; for a mask write False and True, or else list each state once"
        )
    return None


def _are_positions(states: Space, numbers: NDArray[Any], name: str) -> bool:
    if numbers.ndim != 1 or not ((numbers >= 0) & (numbers < len(states))).all():
        return False
    named = states.positions_of(numbers.tolist())
    if all(number in states for number in numbers) and set(named.tolist()) != set(numbers.tolist()):
        raise ModelError(
            f"{name} is an array of numbers that could be the states' names or their positions; "
            "give the names as a list, or a mask of False and True"
        )
    return True


def start_distribution(start: Start, states: Space) -> Floats | None:
    """Probabilities by state, from one state, a mapping or series of them by name, or an array."""
    if start is None:
        return None
    start = aligned(start, "start", states, fill=0)
    if isinstance(start, np.ndarray) and start.ndim == 0:
        start = start.item()
    if isinstance(start, list | np.ndarray) or (isinstance(start, tuple) and start not in states):
        if np.ndim(start) == 1 and len(start) == len(states):
            return checked_start(as_floats(start, "start"), states)
        if not isinstance(start, tuple):
            raise ModelError(
                f"start needs a probability for each of the {len(states)} states, or one state's name"
            )
    probabilities = np.zeros(len(states))  # takes no memory until it is written
    if not isinstance(start, Mapping) or set(start) & set(getattr(states, "variables", ())):
        probabilities[states.index(start)] = 1.0
        return read_only(probabilities)
    for name, probability in start.items():
        probabilities[states.index(name)] += as_floats(probability, "start")
    return checked_start(probabilities, states)


def state_values(states: Space, given: Values | None, name: str, *, partial: bool = False) -> Floats:
    """A new array with a finite number for each state.

    `given` is an array, one number for all, a mapping or series in which states left out are 0, a
    result, or None for zeros. A result may lack some of the states only if `partial`.
    """
    values = np.zeros(len(states))
    if isinstance(given, Mapping):
        values[[states.index(state) for state in given]] = as_floats(list(given.values()), name)
    elif isinstance(given, Result):
        places = positions_in(given, states, name, partial=partial)
        values[places >= 0] = given.values[places[places >= 0]]
    elif given is not None:
        numbers = as_floats(aligned(given, name, states, fill=0), name)
        if numbers.shape not in ((), values.shape):
            raise ModelError(f"{name} has shape {numbers.shape}, but there are {len(values):,} states")
        values[:] = numbers
    usable = np.abs(values) <= LARGEST_REWARD * 1e10
    if not usable.all():
        state = int(usable.argmin())
        raise ModelError(f"{name} has {values[state]} for state {states[state]!r}; it must be finite")
    return values


def positions_in(result: Result, names: Space, what: str, *, partial: bool = False) -> Integers:
    """Where a result holds each of these states, or actions. With `partial`, -1 for those that it lacks."""
    own = result.states if names.kind == "state" else result.actions
    places = own.positions_of(names)
    if result.model is None and own == range(len(names)):
        # An env has only numbers: a model's names, if it was made from the env, and otherwise its positions.
        if (places >= 0).all() and (places != np.arange(len(names))).any():
            raise ModelError(
                f"{what} was learnt in an environment whose numbers could be the names of this model's "
                f"{names.kind}s or their positions; give a mapping by name, or an array by position"
            )
        return np.arange(len(names))
    if not ((places >= 0).any() if partial else (places >= 0).all()):
        raise ModelError(
            f"{what} comes from a model that has no {names.kind} {names[int(places.argmin())]!r}; "
            "give a mapping by name, or an array by position"
        )
    return places


def is_labelled(array: object) -> bool:
    """Whether this is a series or a data frame."""
    return hasattr(array, "axes") and hasattr(array, "reindex")


def labels_of(array: Any, axis: int) -> list[Hashable] | None:
    """The labels along an axis, or None if there are none but 0, 1, 2, ... in some order."""
    if not is_labelled(array) or axis >= array.ndim:
        return None
    labels: list[Hashable] = array.axes[axis].tolist()
    return None if set(labels) == set(range(len(labels))) else labels


def aligned(array: Any, what: str, *axes: Space, fill: object = None) -> Any:
    """A series or data frame as an array in the order of `axes`. Anything else is returned as it is.

    A name with no label gets `fill`, or with None is an error.
    """
    if not is_labelled(array) or array.ndim > len(axes):
        return array
    axes = axes[: array.ndim]
    places = [_places(array.axes[axis].tolist(), names, what, fill) for axis, names in enumerate(axes)]
    given = array.to_numpy()
    result = np.full([len(names) for names in axes], given.flat[0] if fill is None else fill, given.dtype)
    result[np.ix_(*places)] = given
    return result


def _places(labels: list[Hashable], names: Space, what: str, fill: object) -> Any:
    places = names.positions_of(labels)
    if (places < 0).any():
        if labels == list(range(len(names))):  # pandas' own numbering, which says nothing
            return labels
        raise ModelError(
            f"{what} has the label {labels[int(places.argmin())]!r}, but there is no {names.kind} "
            f"{labels[int(places.argmin())]!r} among {names}; correct the labels, "
            "or pass .to_numpy() to go by position"
        )
    counts = np.bincount(places, minlength=len(names))
    if counts.max() > 1:
        raise ModelError(f"{what} has the {names.kind} {names[int(counts.argmax())]!r} twice; keep one")
    if fill is None and not counts.all():
        raise ModelError(f"{what} has no entry for the {names.kind} {names[int(counts.argmin())]!r}")
    return places
