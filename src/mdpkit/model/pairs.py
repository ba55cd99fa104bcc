"""A model from one sparse row for each state-action pair."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mdpkit.errors import ModelError
from mdpkit.jit import in_parallel, kernel
from mdpkit.model.arrays import MAX_TRANSITIONS, Flags, Floats, Indices, Integers, read_only, row_sums
from mdpkit.model.assembly import from_transitions
from mdpkit.model.mdp import MDP
from mdpkit.model.parsing import (
    Start,
    StateSet,
    aligned,
    is_labelled,
    labels_of,
    start_distribution,
    state_mask,
)
from mdpkit.model.spaces import Space
from mdpkit.model.validation import as_floats


class SparseMatrix(Protocol):
    """Any of SciPy's."""

    def tocsr(self) -> object: ...


Matrix: TypeAlias = ArrayLike | SparseMatrix

MAX_ACTIONS = 2**31 - 1


def from_pairs(
    P: Matrix,
    R: Matrix,
    states: ArrayLike,
    actions: ArrayLike,
    *,
    discount: float | None = None,
    minimize: bool = False,
    terminal: StateSet = None,
    start: Start = None,
    state_names: Iterable[Hashable] | None = None,
    action_names: Iterable[Hashable] | None = None,
    copy: bool = True,
) -> MDP:
    """A model in which row `i` of `P` is the next state's distribution after `actions[i]` in `states[i]`.

    `R` has a reward for each row, or is shaped like `P` with one for each transition. A reward of
    -inf (a cost of +inf) makes the pair unavailable. The states in `terminal` end the episode and are
    worth 0, whatever rows they have. With `copy=False` the model shares arrays that are already in
    CSR form and sorted by state and action, and makes them read-only.
    """
    labelled: Any = next(filter(is_labelled, (P, states, R)), None)
    if is_labelled(P) or is_labelled(states):
        P, R, states, actions, state_names = _by_label(P, R, states, actions, state_names)
    matrix = as_csr(P, "P")
    pairs, state_count = matrix.shape
    states, actions = _as_positions(states, "states", pairs), _as_positions(actions, "actions", pairs)
    names = Space.checked(state_names, state_count, "state")
    if labels_of(labelled, 0):
        _check_row_labels(labelled.index.get_level_values(0).tolist(), states, names)
    terminals = [] if terminal is None else np.flatnonzero(state_mask(names, terminal, "terminal")).tolist()
    if state_count > pairs + len(terminals):
        idle = names[_first_missing(states, terminals)]
        raise ModelError(
            f"P has {state_count:,} columns but only {pairs:,} rows, so state {idle!r} "
            "has no action; give it a row, or list it in `terminal`"
        )
    never = np.inf if minimize else -np.inf
    rewards = _as_rewards(R, matrix)
    by_pair = np.ndim(R) == 1  # type: ignore[arg-type]
    first_pair, pair_actions = np.zeros(state_count + 1, np.uint32), np.empty(pairs, np.int32)
    checked = read_only(rewards if by_pair else np.where(_unavailable(R, rewards, matrix, never), never, 0.0))
    parts = in_parallel(
        _group_by_state, pairs, 2 * pairs, states, actions, checked, never, first_pair, pair_actions
    )
    regular = all(ordered for ordered, _ in parts)
    if action_names is None:
        action_count = 1 + (max(top for _, top in parts) if regular else int(actions.max()))
    else:
        action_count = len(action_names := list(action_names))
    labels = Space.checked(action_names, min(action_count, MAX_ACTIONS), "action")
    settings: dict[str, Any] = {"discount": discount, "minimize": minimize}

    if regular and by_pair and not terminals and all(top < action_count for _, top in parts):
        first_pair[-1] = pairs
        own: Any = np.array if copy else np.asarray
        model = MDP(
            states=names,
            actions=labels,
            first_pair=first_pair,
            pair_actions=pair_actions,
            rewards=own(rewards),
            first_transition=own(_unsigned(matrix.indptr)),
            next_states=own(_unsigned(matrix.indices)),
            probabilities=own(as_floats(matrix.data, "P")),
            given_start=start_distribution(start, names),
            **settings,
        )
        if not copy:
            _freeze(matrix.data, matrix.indices, matrix.indptr, rewards)
        return model

    _check_pairs(states, actions, names, labels)
    kept = (checked != never) & ~np.isin(states, terminals)
    _check_rows(matrix, kept, states, actions, names, labels, terminals)
    lengths = np.diff(matrix.indptr)
    entries = np.repeat(kept, lengths)
    return from_transitions(
        names,
        labels,
        state=np.repeat(states[kept], lengths[kept]),
        action=np.repeat(actions[kept], lengths[kept]),
        next_state=matrix.indices[entries],
        probability=as_floats(matrix.data, "P")[entries],
        reward=np.repeat(rewards[kept], lengths[kept]) if by_pair else _paid(rewards, matrix)[entries],
        start=start,
        **settings,
    )


def _by_label(
    P: Any, R: Any, states: Any, actions: Any, state_names: Iterable[Hashable] | None
) -> tuple[Any, ...]:
    """The same, with the rows of every pandas object in one order, and the columns in that of the states."""
    leader = P if is_labelled(P) else states
    axes = [Space(leader.index, "row")]
    if leader is P and P.ndim == 2:
        state_names = labels_of(P, 1) if state_names is None else list(state_names)
        axes.append(Space.checked(state_names, len(state_names or P.columns), "state"))
        P = aligned(P.reset_index(drop=True), "P", Space(range(len(P))), axes[1], fill=0)
    if leader.index.is_unique:
        R, states, actions = (aligned(each, "a column", *axes) for each in (R, states, actions))
    return P, R, states, actions, state_names


def _check_row_labels(labels: list[Hashable], states: Integers, names: Space) -> None:
    """Rows that are labelled by state must be the rows of those states."""
    places = names.positions_of(labels)
    if len(places) == len(states) and (places >= 0).all() and (places != states).any():
        row = int((places != states).argmax())
        raise ModelError(
            f"row {row} is labelled {labels[row]!r}, which is state {places[row]}, but `states` says "
            f"{states[row]}; put them in one order, or pass .to_numpy() to go by position"
        )


def as_csr(matrix: Any, what: str) -> Any:
    """A SciPy CSR form of a two-dimensional array, dense or sparse."""
    if getattr(matrix, "format", None) != "csr":
        from scipy import sparse

        matrix = matrix if sparse.issparse(matrix) else as_floats(matrix, what)
        if matrix.ndim == 2:
            matrix = sparse.csr_array(matrix)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise ModelError(f"{what} has shape {matrix.shape}; it must be a matrix with a column for each state")
    if max(matrix.nnz, *matrix.shape) > MAX_TRANSITIONS:
        raise ModelError(f"{what} is too large: the limit is {MAX_TRANSITIONS:,} states or transitions")
    return matrix


def _as_positions(numbers: Any, what: str, pairs: int) -> Integers:
    array = np.asarray(numbers)
    if array.shape != (pairs,) or array.dtype.kind not in "iu":
        raise ModelError(
            f"`{what}` must hold a whole number for each of the {pairs:,} rows of P, but has shape "
            f"{array.shape} and type {array.dtype}; names go in `{what[:-1]}_names`"
        )
    return read_only(np.ascontiguousarray(array, dtype=np.int64))


def _as_rewards(R: Any, matrix: Any) -> Floats:
    """Rewards by pair, or by stored entry of the matrix."""
    rewards: Any = R if hasattr(R, "tocsr") else as_floats(R, "R")
    if rewards.shape == matrix.shape[:1]:
        return np.ascontiguousarray(rewards.toarray() if hasattr(R, "tocsr") else rewards, dtype=np.float64)
    if rewards.shape != matrix.shape:
        raise ModelError(
            f"R has shape {rewards.shape}; it must be {matrix.shape[:1]}, or {matrix.shape} like P"
        )
    if matrix.nnz and not 0 <= matrix.indices.min() <= matrix.indices.max() < matrix.shape[1]:
        raise ModelError("P holds a column index that is out of range")
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    lookup = R.tocsr() if hasattr(R, "tocsr") else rewards
    return as_floats(lookup[rows, matrix.indices], "R").ravel()


def _unavailable(R: Any, rewards: Floats, matrix: Any, never: float) -> Flags:
    """The pairs that can be paid `never` on a transition, or that have it in `R` and no transition."""
    possible = matrix.data > 0
    unavailable = row_sums(((rewards == never) & possible).astype(float), matrix.indptr) > 0
    empty = np.flatnonzero(row_sums(possible.astype(float), matrix.indptr) == 0)
    table = R.tocsr() if hasattr(R, "tocsr") else as_floats(R, "R")
    unavailable[empty] = np.asarray((table[empty] == never).sum(axis=1)).ravel() > 0
    return unavailable


def _paid(rewards: Floats, matrix: Any) -> Floats:
    """The rewards of transitions, without the infinities of those that cannot happen."""
    return np.where(np.isinf(rewards) & (matrix.data <= 0), 0.0, rewards)


def _freeze(*arrays: object) -> None:
    """Make these arrays, and those that they are views of, read-only."""
    for array in arrays:
        while isinstance(array, np.ndarray):
            array.setflags(write=False)
            array = array.base


def _unsigned(indices: Integers) -> Indices:
    """Indices as uint32. Those that do not fit stay out of range, for validation to find."""
    if indices.dtype == np.int32:
        return indices.view(np.uint32)
    return np.clip(indices, -1, MAX_TRANSITIONS + 1).astype(np.uint32)


@kernel
def _group_by_state(
    low: int,
    high: int,
    states: Integers,
    actions: Integers,
    rewards: Floats,
    never: float,
    first_pair: Indices,
    pair_actions: Integers,
) -> tuple[bool, int]:
    """Fill the last two arrays. Returns whether the pairs are all available, sorted and distinct,
    with no state left out, and the greatest action."""
    last_state, greatest = len(first_pair) - 2, 0
    state, action = (states[low - 1], actions[low - 1]) if low else (-1, 0)
    for pair in range(low, high):
        if states[pair] != state:
            if not 0 <= states[pair] == state + 1 <= last_state:
                return False, 0
            state, action = state + 1, -1
            first_pair[state] = pair
        if not action < actions[pair] < MAX_ACTIONS or rewards[pair] == never or min(state, action + 1) < 0:
            return False, 0
        action = pair_actions[pair] = actions[pair]
        greatest = max(greatest, action)
    return states[len(states) - 1] == last_state, greatest


def _check_pairs(states: Integers, actions: Integers, names: Space, labels: Space) -> None:
    wrong = (states < 0) | (states >= len(names)) | (actions < 0) | (actions >= len(labels))
    if wrong.any():
        row = int(wrong.argmax())
        raise ModelError(
            f"row {row}: the pair (state {states[row]}, action {actions[row]}) is out of range; "
            f"states are 0 to {len(names) - 1} and actions 0 to {max(len(labels) - 1, 0)}"
        )
    keys = states * len(labels) + actions
    order = np.argsort(keys, kind="stable")
    repeats = np.flatnonzero(np.diff(keys[order]) == 0)
    if len(repeats):
        row, again = order[repeats[0] : repeats[0] + 2]
        raise ModelError(
            f"state {names[states[row]]!r}, action {labels[actions[row]]!r} is given twice, "
            f"in rows {row} and {again}; each pair needs exactly one row"
        )


def _check_rows(
    matrix: Any,
    kept: Any,
    states: Integers,
    actions: Integers,
    names: Space,
    labels: Space,
    terminals: list[int],
) -> None:
    """Refuse what would silently vanish from a list of transitions."""
    empty = kept & (np.diff(matrix.indptr) <= 0)
    if empty.any():
        row = int(empty.argmax())
        raise ModelError(
            f"state {names[states[row]]!r}, action {labels[actions[row]]!r}: the probabilities sum to 0; "
            "they must sum to 1"
        )
    if (missing := _first_missing(states[kept], terminals)) < len(names):
        raise ModelError(f"state {names[missing]!r} has no action; give it one, or list it in `terminal`")


def _first_missing(states: Integers, terminals: list[int]) -> int:
    present = np.union1d(states, np.array(terminals, dtype=np.int64))
    present = present[present >= 0]
    return int(np.argmax(np.append(present != np.arange(len(present)), True)))
