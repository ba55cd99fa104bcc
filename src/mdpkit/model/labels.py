"""pandas objects, whose labels count for more than their order."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.names import Names


def is_labelled(array: object) -> bool:
    """Whether this is a series or a data frame."""
    return hasattr(array, "axes") and hasattr(array, "reindex")


def labels_of(array: Any, axis: int) -> list[Hashable] | None:
    """The labels along an axis, or None if there are none but 0, 1, 2, ... in some order."""
    if not is_labelled(array) or axis >= array.ndim:
        return None
    labels: list[Hashable] = array.axes[axis].tolist()
    return None if set(labels) == set(range(len(labels))) else labels


def aligned(array: Any, what: str, *axes: Names, fill: object = None) -> Any:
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


def _places(labels: list[Hashable], names: Names, what: str, fill: object) -> Any:
    places = names.positions_of(labels)
    if (places < 0).any():
        if labels == list(range(len(names))):  # pandas' own numbering, which says nothing
            return labels
        names.index(labels[int(places.argmin())])
    counts = np.bincount(places, minlength=len(names))
    if counts.max() > 1:
        raise ModelError(f"{what} has the {names.kind} {names[int(counts.argmax())]!r} twice; keep one")
    if fill is None and not counts.all():
        raise ModelError(f"{what} has no entry for the {names.kind} {names[int(counts.argmin())]!r}")
    return places
