"""Check a POMDP as it is made, so that no bad index or number ever reaches a kernel."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpkit.errors import ModelError, ModelWarning
from mdpkit.model.mdp import MDP
from mdpkit.model.pomdp_dynamics import arrival_rows
from mdpkit.model.ragged import owners
from mdpkit.model.types import Floats, read_only
from mdpkit.model.validation import (
    WORTH_TELLING,
    rounding_allowance,
    row_sums,
    stored_arrays,
    sum_slack,
    without_negative_zeros,
)

if TYPE_CHECKING:
    from mdpkit.model.pomdp import POMDP

DTYPES = {
    "first_signal": np.uint32,
    "signals": np.uint32,
    "signal_chances": np.float64,
    "signal_rewards": np.float64,
}


def checked_fields(model: POMDP) -> dict[str, Any]:
    """The sensor's fields, checked and read-only, with rounded chances rescaled."""
    check_every_action_is_available(model.mdp)
    fields = stored_arrays(model, DTYPES)
    if not _is_well_formed(model):
        raise ModelError("the sensor's arrays are damaged: rows and signals are not in order")
    chances, notes = _rescaled(model)
    return {**fields, "signal_chances": read_only(chances), "sensor_notes": notes}


def check_every_action_is_available(mdp: MDP, why: str = "an agent that cannot see the state") -> None:
    lacking = (np.diff(mdp.first_pair) < len(mdp.actions)) & ~mdp.terminal
    if lacking.any():
        state = mdp.states[int(lacking.argmax())]
        action = next(action for action in mdp.actions if action not in mdp.available(state))
        raise ModelError(
            f"state {state!r} lacks action {action!r}, but {why} needs every action in every state; "
            "say what the action does there, such as staying put at a cost"
        )


def _is_well_formed(model: POMDP) -> bool:
    first, signals, rewards = model.first_signal, model.signals, model.signal_rewards
    if not (
        len(first) == len(model.states) * len(model.actions) + 1
        and first[0] == 0
        and first[-1] == len(signals) == len(model.signal_chances)
        and (first[:-1] <= first[1:]).all()
        and signals.max(initial=0) < len(model.observations)
    ):
        return False
    rows = owners(first)
    if ((rows[1:] == rows[:-1]) & (signals[1:] <= signals[:-1])).any():
        return False
    return rewards is None or bool(
        len(rewards) == np.diff(first)[arrival_rows(model.mdp)].sum() and np.isfinite(rewards).all()
    )


def _rescaled(model: POMDP) -> tuple[Floats, tuple[str, ...]]:
    """Make each row sum to 1 where rounding explains the gap. One that is never used may be empty."""
    mdp, first, chances, notes = model.mdp, model.first_signal, model.signal_chances, model.sensor_notes
    chances = without_negative_zeros(chances)
    if not (valid := (chances >= 0) & (chances <= 2)).all():
        entry = int(valid.argmin())
        raise ModelError(
            f"{_describe_row(model, int(owners(first)[entry]))}: the chance of observing "
            f"{model.observations[int(model.signals[entry])]!r} is {chances[entry]}; it must be from 0 to 1"
        )
    lengths, sums = np.diff(first), row_sums(chances, first)
    unused = lengths == 0
    if unused.any():
        unused[arrival_rows(mdp)[(mdp.rows.weights > 0) & ~mdp.terminal[mdp.next_states]]] = False
    gaps = np.where(unused, 0.0, np.abs(sums - 1))
    wrong = gaps > rounding_allowance(lengths)
    row = int(np.argmax(wrong if wrong.any() else gaps))
    where = f"{_describe_row(model, row)}: the chances of the observations sum to {sums[row]:.10g}"
    if wrong.any():
        raise ModelError(f"{where}; they must sum to 1")
    if count := np.count_nonzero(gaps > WORTH_TELLING):
        others = f", like those of {count - 1:,} more rows" if count > 1 else ""
        notes = (*notes, f"{where} and were rescaled to sum to 1{others}")
        warnings.warn(notes[-1], ModelWarning, stacklevel=6)
    return chances / np.repeat(np.where(gaps > sum_slack(lengths), sums, 1.0), lengths), notes  # type: ignore[arg-type]


def _describe_row(model: POMDP, row: int) -> str:
    action, state = divmod(row, len(model.states))
    return f"action {model.actions[action]!r}, arriving in state {model.states[state]!r}"
