"""Check a model as it is made, so that no bad index or number ever reaches a kernel."""

from __future__ import annotations

import math
import warnings
from numbers import Real
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, ModelWarning
from mdpkit.jit import in_parallel, inline, kernel, vectorized
from mdpkit.model.arrays import ROUNDOFF, Floats, Integers, read_only, row_sums
from mdpkit.model.spaces import Space
from mdpkit.model.transitions import Transitions

LARGEST_REWARD = 1e290  # leaves room to add them up without overflow
WORTH_TELLING = 1e-7  # smaller gaps in a sum come from float32 or the like, and are closed silently
NEGLIGIBLE = 1e-12  # a probability this little below 0 is a remainder, such as 1 - 0.9 - 0.1
NONE = 2**62

DTYPES = {
    "first_pair": np.uint32,
    "pair_actions": np.int32,
    "rewards": np.float64,
    "first_transition": np.uint32,
    "next_states": np.uint32,
    "probabilities": np.float64,
    "transition_rewards": np.float64,
    "ends": np.bool_,
}


Unchecked = Any  # an `MDP` whose fields are set, but not yet to be relied on


@inline
def sum_slack(entries: int) -> float:
    """How far from 1 the computed sum of a stored row may be. The true sum is within twice this."""
    return (entries + 2) * ROUNDOFF


def rounding_allowance(entries: Any) -> Any:
    """The gap from 1 that rounding each of so many probabilities to three decimals explains."""
    return np.minimum(5e-4 * entries, 5e-3) + 1e-9


def as_floats(numbers: Any, what: str) -> Floats:
    try:
        if np.iscomplexobj(numbers):
            raise TypeError("they are complex")
        return np.asarray(numbers, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{what} must be real numbers in a regular array: {error}") from None


def without_negative_zeros(probabilities: Floats) -> Floats:
    """The probabilities, with 0 for those that only rounding has made negative."""
    return np.where((probabilities < 0) & (probabilities >= -NEGLIGIBLE), 0.0, probabilities)


def checked_flag(flag: object, name: str) -> bool:
    if not isinstance(flag, int | np.bool_) or flag not in (0, 1):
        raise ModelError(f"{name} is {flag!r}; it must be True or False")
    return bool(flag)


def checked_discount(discount: Any) -> float | None:
    if discount is None:
        return None
    if not isinstance(discount, Real) or not 0 <= float(discount) <= 1:
        raise ModelError(f"the discount is {discount!r}; it must be a number from 0 to 1")
    return float(discount)


def checked_start(probabilities: Floats, states: Space) -> Floats:
    if probabilities.shape != (len(states),):
        raise ModelError(f"start has shape {probabilities.shape}, but there are {len(states)} states")
    if not ((probabilities := without_negative_zeros(probabilities)) >= 0).all():
        state = int(np.argmin(probabilities >= 0))
        raise ModelError(f"the probability of starting in state {states[state]!r} is {probabilities[state]}")
    total = probabilities.sum()
    if not abs(total - 1) <= rounding_allowance(np.count_nonzero(probabilities)):
        raise ModelError(f"the probabilities of the start states sum to {total:.10g}; they must sum to 1")
    return read_only(
        probabilities if abs(total - 1) <= sum_slack(len(probabilities)) else probabilities / total
    )


def checked_fields(model: Unchecked) -> dict[str, Any]:
    """The fields of a new model, checked and read-only, with rounded probabilities rescaled."""
    fields = stored_arrays(model, DTYPES)
    _check_lengths(fields, len(model.states))
    rows = Transitions(
        *(
            fields[name]
            for name in ("first_pair", "first_transition", "next_states", "probabilities", "rewards")
        )
    )
    work = len(rows.weights) + len(rows.rewards)
    parts = in_parallel(_scan, len(model.states), work, rows, fields["pair_actions"], len(model.actions))
    faults, gaps, lengths, terminals = zip(*parts, strict=True)
    if min(faults) != NONE:
        if ((cleaned := without_negative_zeros(rows.weights)) > rows.weights).any():
            model.__dict__["probabilities"] = cleaned
            return checked_fields(model)
        raise ModelError(_describe_fault(model, min(faults)))
    if sum(terminals) == len(model.states):
        raise ModelError("every state is terminal; a model needs a state with an action")
    if max(gaps) > 0:
        fields.update(_rescaled(model))
    if model.transition_rewards is not None and not np.isfinite(model.transition_rewards).all():
        raise ModelError("a transition's reward is not finite")
    if model.given_start is not None:
        fields["given_start"] = checked_start(model.given_start, model.states)
    if model.ends is not None and not model.ends.any():
        fields["ends"] = None
    fields |= {
        "discount": checked_discount(model.discount),
        "minimize": checked_flag(model.minimize, "minimize"),
    }
    return {**fields, "longest_row": max(lengths), "has_terminals": any(terminals)}


def stored_arrays(model: object, dtypes: dict[str, Any]) -> dict[str, Any]:
    """Those of these fields that are not None, contiguous and read-only."""
    arrays = {name: array for name in dtypes if (array := getattr(model, name)) is not None}
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray) or array.ndim != 1 or array.dtype != dtypes[name]:
            raise ModelError(f"{name} must be a one-dimensional array of {np.dtype(dtypes[name])}")
    return {name: read_only(np.ascontiguousarray(array)) for name, array in arrays.items()}


def _check_lengths(fields: dict[str, Any], states: int) -> None:
    if states == 0:
        raise ModelError("the model has no states")
    pairs, transitions = len(fields["rewards"]), len(fields["next_states"])
    lengths = {
        "first_pair": states + 1,
        "first_transition": pairs + 1,
        "pair_actions": pairs,
        "rewards": pairs,
    }
    for name, array in fields.items():
        if len(array) != lengths.get(name, transitions):
            raise ModelError(f"{name} has {len(array)} entries instead of {lengths.get(name, transitions)}")
    for name, last in (("first_pair", pairs), ("first_transition", transitions)):
        if fields[name][0] != 0 or fields[name][-1] != last:
            raise ModelError(f"{name} must run from 0 to {last}")


@kernel
def _scan(
    low: int, high: int, rows: Transitions, actions: Integers, action_count: int
) -> tuple[int, float, int, int]:
    """The first faulty pair (-1 if the layout is broken), the widest gap in a sum that needs
    rescaling, the longest row and the number of terminal states."""
    widest_gap, longest, terminals = 0.0, 0, 0
    for state in range(low, high):
        first, last = rows.first_pair[state], rows.first_pair[state + 1]
        if not first < last <= len(rows.rewards):
            return -1, 0.0, 0, 0
        previous = -1
        for pair in range(first, last):
            begin, end = rows.first_transition[pair], rows.first_transition[pair + 1]
            terminal = actions[pair] == -1 and last == first + 1 and begin == end
            if not (
                begin <= end <= len(rows.weights) and (terminal or previous < actions[pair] < action_count)
            ):
                return -1, 0.0, 0, 0
            previous = actions[pair]
            total, valid = _row_sum(rows, begin, end)
            if not (valid and abs(rows.rewards[pair]) <= LARGEST_REWARD and total < math.inf):
                return np.int64(pair), 0.0, 0, 0  # type: ignore[return-value]
            entries = np.int64(end - begin)
            longest = max(longest, entries)  # type: ignore[assignment]
            if terminal:
                terminals += 1
            elif abs(total - 1) > sum_slack(entries):  # type: ignore[arg-type]
                widest_gap = max(widest_gap, abs(total - 1))
    return NONE, widest_gap, longest, terminals


@vectorized
def _row_sum(rows: Transitions, begin: int, end: int) -> tuple[float, bool]:
    total, valid, states = 0.0, True, len(rows.first_pair) - 1
    for entry in range(begin, end):
        total += rows.weights[entry]
        valid &= (rows.weights[entry] >= 0) & (rows.next_states[entry] < states)
    return total, valid


def _describe_fault(model: Unchecked, pair: int) -> str:
    if pair < 0:
        return "the model's arrays are damaged: states, pairs and transitions are not in order"
    where, word = model.describe_pair(pair), "cost" if model.minimize else "reward"
    entries = slice(model.first_transition[pair], model.first_transition[pair + 1])
    successors = model.next_states[entries].astype(np.int32).tolist()
    for successor, probability in zip(successors, model.probabilities[entries].tolist(), strict=True):
        if not 0 <= successor < len(model.states):
            return f"{where}: next state {successor} is out of range; states are 0 to {len(model.states) - 1}"
        if not 0 <= probability <= 2:
            name = model.states[successor]
            return f"{where}: the probability of going to {name!r} is {probability}; it must be from 0 to 1"
    return f"{where}: the {word} is {model.rewards[pair]}; it must be finite, within ±{LARGEST_REWARD:g}"


def _rescaled(model: Unchecked) -> dict[str, Any]:
    """Make each row sum to 1 where rounding explains the gap, and refuse it otherwise."""
    lengths = np.diff(model.first_transition)
    sums = row_sums(model.probabilities, model.first_transition)
    sums[model.pair_actions < 0] = 1.0
    gaps = np.abs(sums - 1)
    wrong = gaps > rounding_allowance(lengths)
    pair = int(np.argmax(wrong if wrong.any() else gaps))
    where = f"{model.describe_pair(pair)}: the probabilities sum to {sums[pair]:.10g}"
    if wrong.any():
        row = model.probabilities[model.first_transition[pair] : model.first_transition[pair + 1]]
        terms = f" ({' + '.join(f'{p:.10g}' for p in row)})" if 1 < len(row) <= 8 else ""
        others = f" ({wrong.sum() - 1:,} more pairs are wrong too)" if wrong.sum() > 1 else ""
        raise ModelError(f"{where}{terms}; they must sum to 1{others}")
    notes = model.notes
    if count := np.count_nonzero(gaps > WORTH_TELLING):
        others = f", like those of {count - 1:,} more pairs" if count > 1 else ""
        notes = (*notes, f"{where} and were rescaled to sum to 1{others}")
        warnings.warn(notes[-1], ModelWarning, stacklevel=6)
    return {"probabilities": read_only(model.probabilities / np.repeat(sums, lengths)), "notes": notes}
