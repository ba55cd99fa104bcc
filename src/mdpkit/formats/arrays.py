"""A model from the arrays that pymdptoolbox and QuantEcon take."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.jit import in_parallel, kernel
from mdpkit.model.arrays import MAX_TRANSITIONS, Floats, Integers, read_only
from mdpkit.model.mdp import MDP
from mdpkit.model.pairs import Matrix, as_csr, from_pairs
from mdpkit.model.parsing import Start, StateSet, aligned, is_labelled, labels_of
from mdpkit.model.spaces import Space
from mdpkit.model.validation import as_floats

LAYOUTS = {"ass": "(actions, states, states)", "sas": "(states, actions, states)"}


def from_arrays(
    P: Matrix | Sequence[Matrix],
    R: Matrix | Sequence[Matrix],
    *,
    discount: float | None = None,
    layout: str = "ass",
    minimize: bool = False,
    terminal: StateSet = None,
    start: Start = None,
    state_names: Iterable[Hashable] | None = None,
    action_names: Iterable[Hashable] | None = None,
) -> MDP:
    """A model from `P[a][s, s']`, dense or sparse, or with `layout="sas"` from `P[s, a, s']`.

    `R` has a reward for each state, is a (states, actions) table, or is laid out like `P` with one
    for each transition. A pair's reward of -inf (a cost of +inf) makes it unavailable. The states in
    `terminal` end the episode and are worth 0. pandas objects are aligned by label, and their labels
    become the names.
    """
    if layout not in LAYOUTS:
        raise ModelError(f"layout is {layout!r}; it must be 'ass' for P[a][s, s'] or 'sas' for P[s, a, s']")
    if any(is_labelled(part) for array in (P, R) for part in _layers(array)):
        P, R, state_names, action_names = _by_label(P, R, layout, state_names, action_names)
    P, R = _as_stack(P, "P"), _as_stack(R, "R")
    shape = _shape(P)
    if len(shape) < 3 and len(_shape(R)) == 3:
        raise ModelError(
            f"P has shape {shape} and R {_shape(R)}; give the transitions first, then the rewards"
        )
    states, actions = _sizes(shape, layout)
    rewards = _rewards(R, shape, states, actions, layout)
    try:
        return from_pairs(
            _by_pair(P, layout),
            rewards,
            np.repeat(np.arange(states), actions),
            np.tile(np.arange(actions), states),
            discount=discount,
            minimize=minimize,
            terminal=terminal,
            start=start,
            state_names=state_names,
            action_names=action_names,
            copy=False,  # all of these arrays were made here
        )
    except ModelError as error:
        if "the probabilities sum to 0;" in str(error):
            never = "a cost of inf" if minimize else "a reward of -inf"
            raise ModelError(f"{error}; if the state lacks this action, give the pair {never}") from None
        raise


def _layers(array: Any) -> list[Any]:
    return list(array) if isinstance(array, list | tuple) else [array]


def _by_label(P: Any, R: Any, layout: str, *given: Iterable[Hashable] | None) -> tuple[Any, ...]:
    """P and R with their series and data frames in one order, and the names of the states and actions."""
    rows = 0 if layout == "ass" else 1  # whether a layer's rows are states or actions
    labels: tuple[list[Any], list[Any]] = [], []
    if not isinstance(P, list | tuple | np.ndarray):
        raise ModelError(
            f"P is a {type(P).__name__}; give a list of matrices, such as [P] or list(P.values())"
        )
    for layer in (
        layer
        for stack in (P, R)
        for layer in _layers(stack)
        if layer is not stack and is_labelled(layer) and layer.ndim == 2
    ):
        if rows:
            labels[1].extend(labels_of(layer, 0) or ())
        labels[0].extend(labels_of(layer, 1) or () if rows else _state_labels(layer))
    sizes = [max(np.shape(layer)[-1] for layer in _layers(P)), np.shape(P[0])[0] if rows else len(P)]
    names = []
    for axis, kind in enumerate(("state", "action")):
        found: dict[str, Any] = {}  # by text, since a file's headings are text and its first column is not
        for label in labels[axis] or labels_of(R, axis) or range(sizes[axis]):
            found.setdefault(str(label), label)
        listed = list(found.values() if given[axis] is None else given[axis])  # type: ignore[arg-type]
        names.append(Space.checked(listed, len(listed), kind))

    def in_order(array: Any, what: str) -> Any:
        if not isinstance(array, list | tuple):
            return aligned(array, what, *names) if what == "R" else array
        if any(np.ndim(layer) == 1 for layer in array):  # a row for each state
            return [aligned(layer, what, names[1]) for layer in array]
        return [aligned(layer, what, names[rows], names[0], fill=0) for layer in array]

    return in_order(P, "P"), in_order(R, "R"), *names


def _state_labels(matrix: Any) -> list[Hashable]:
    """Those of the rows, then of the columns, leaving out pandas' own numbering unless the others use it."""
    rows, columns = (axis.tolist() for axis in matrix.axes)
    if set(map(str, rows)) & set(map(str, columns)):
        return [*rows, *columns]
    named = [labels for labels in (rows, columns) if labels != list(range(len(labels)))]
    if len(named) > 1:
        raise ModelError(
            f"a matrix has the rows {Space(rows)} and the columns {Space(columns)}; label both by state, "
            "or pass .to_numpy() to go by position"
        )
    return named[0] if named else []


def _is_sparse(array: Any) -> bool:
    return hasattr(array, "tocsr")


def _as_stack(array: Any, what: str) -> Any:
    """A dense array, or a list of equally shaped CSR matrices if it has a sparse part."""
    if _is_sparse(array):
        if array.ndim < 3:
            return array
        rows, size = array.reshape(-1, array.shape[-1]).tocsr(), array.shape[1]
        array = [rows[first : first + size] for first in range(0, rows.shape[0], size)]
    if isinstance(array, np.ndarray) and array.dtype == object and array.ndim == 1:
        array = list(array)
    if not (isinstance(array, list | tuple) and any(map(_is_sparse, array))):
        return as_floats(array, what)
    matrices = [as_csr(matrix, f"{what}[{at}]") for at, matrix in enumerate(array)]
    for at, matrix in enumerate(matrices):
        if matrix.shape != matrices[0].shape:
            raise ModelError(f"{what}[{at}] has shape {matrix.shape}, but {what}[0] has {matrices[0].shape}")
        if (np.diff(matrix.indptr) < 0).any() or matrix.indptr[-1] > len(matrix.indices):
            raise ModelError(f"{what}[{at}] is damaged: its rows are not in order")
    return matrices


def _shape(stack: Any) -> tuple[int, ...]:
    return (len(stack), *stack[0].shape) if isinstance(stack, list) else tuple(stack.shape)


def _sizes(shape: tuple[int, ...], layout: str) -> tuple[int, int]:
    """The numbers of states and actions."""
    fits = {}
    if len(shape) == 3 and 0 not in shape:
        fits = {"ass": shape[1] == shape[2], "sas": shape[0] == shape[2]}
    if not fits.get(layout):
        hint = "".join(f"; if it is {LAYOUTS[other]}, pass layout={other!r}" for other in fits if fits[other])
        if len(shape) == 2:
            hint = "; use [P] for a single action, or from_pairs for one row a state-action pair"
        raise ModelError(f"P has shape {shape}, but must be {LAYOUTS[layout]}{hint}")
    return shape[2], shape[0 if layout == "ass" else 1]


def _rewards(R: Any, like: tuple[int, ...], states: int, actions: int, layout: str) -> Any:
    """Rewards by pair, or a matrix with a row for each pair."""
    shape = _shape(R)
    if shape == like:
        return _by_pair(R, layout)
    if shape in ((states,), (states, actions)):
        table = as_floats(R.toarray(), "R") if _is_sparse(R) else R
        return np.broadcast_to(table.reshape(states, -1), (states, actions)).flatten()
    hint = "; if it is (actions, states), pass R.T" if shape == (actions, states) else ""
    raise ModelError(
        f"R has shape {shape}; with {states:,} states and {actions:,} actions it must be {(states,)}, "
        f"{(states, actions)}, or {like} like P{hint}"
    )


def _by_pair(stack: Any, layout: str) -> Any:
    """A new CSR matrix with a row for each pair, sorted by state and then action."""
    from scipy import sparse

    if isinstance(stack, list):
        matrix = sparse.vstack(stack, format="csr")
        if layout == "sas":
            return matrix.copy()
        return matrix[np.arange(matrix.shape[0]).reshape(len(stack), -1).T.ravel()]

    layers, rows, states = stack.shape
    dense = read_only(np.ascontiguousarray(stack).reshape(-1))
    offsets = np.arange(layers * rows).reshape(layers, rows) * states
    offsets = (offsets.T if layout == "ass" else offsets).ravel()
    first = np.zeros(len(offsets) + 1, np.int64)
    in_parallel(_count_nonzero, len(offsets), dense.size, dense, offsets, states, first)
    np.cumsum(first, out=first)
    if first[-1] > MAX_TRANSITIONS:
        raise ModelError(f"the model has {first[-1]:,} transitions; the limit is {MAX_TRANSITIONS:,}")
    columns, numbers = np.empty(first[-1], np.int32), np.empty(first[-1])
    in_parallel(_gather_nonzero, len(offsets), dense.size, dense, offsets, first, columns, numbers)
    first = first.astype(np.int32) if first[-1] < 2**31 else first
    return sparse.csr_array((numbers, columns, first), shape=(len(offsets), states))


@kernel
def _count_nonzero(
    low: int, high: int, dense: Floats, offsets: Integers, width: int, counts: Integers
) -> None:
    for pair in range(low, high):
        row, count = dense[offsets[pair] : offsets[pair] + width], 0
        for column in range(width):
            count += row[column] != 0
        counts[pair + 1] = count


@kernel
def _gather_nonzero(
    low: int, high: int, dense: Floats, offsets: Integers, first: Integers, columns: Integers, numbers: Floats
) -> None:
    for pair in range(low, high):
        entry, column = first[pair], 0
        while entry < first[pair + 1]:  # a zero is written too, and then overwritten: no branch to mispredict
            columns[entry], numbers[entry] = column, dense[offsets[pair] + column]
            entry, column = entry + (numbers[entry] != 0), column + 1
