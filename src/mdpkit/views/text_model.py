"""A model described in a few lines."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mdpkit.jit import kernel
from mdpkit.model.mdp import MDP, NO_ACTION
from mdpkit.model.ragged import owners
from mdpkit.model.rows import Rows
from mdpkit.model.types import Flags, Indices
from mdpkit.views.text import counted, some, table


def model_text(model: Any) -> str:
    """An MDP or a POMDP."""
    facts = {
        kind: _listed(names, len(names))
        for kind in ("states", "actions", "observations")
        if (names := getattr(model, kind, None)) is not None
    }
    facts["aim"] = "minimise cost" if model.minimize else "maximise reward"
    facts["discount"] = "not given" if model.discount is None else str(model.discount)
    if isinstance(model, MDP):
        facts |= _structure(model)
    notes = [("note", note) for note in getattr(model, "notes", ())]
    return table(["", ""], [*facts.items(), *notes], "<<")


def _structure(model: MDP) -> dict[str, str]:
    live = model.pair_actions != NO_ACTION
    choices = np.diff(model.first_pair)[~model.terminal]
    paid = model.rewards[live] if model.transition_rewards is None else model.transition_rewards
    paid = np.concatenate((paid, model.rewards[~live & (model.rewards != 0)]))
    facts = {
        "costs" if model.minimize else "rewards": _span(paid),
        "pairs": f"{live.sum():,}; actions a state: {_span(choices)}",
        "transitions": f"{len(model.next_states):,}; at most {model.longest_row:,} a pair",
        "start": "any state that is not terminal"
        if model.given_start is None
        else _named(model, model.start > 0),
        "terminal": _named(model, model.terminal) if model.has_terminals else "no states",
    }
    if model.ends is not None:
        facts["terminal"] += f"; {counted(int(model.ends.sum()), 'transition')}"
    if (absorbing := _absorbing(model)).any():
        facts["never left"] = _named(model, absorbing)
    if model.given_start is not None and not (reached := _reached(model)).all():
        facts["never reached"] = _named(model, ~reached)
    if model.layout is not None:
        facts["grid"] = f"{model.layout.shape[1]} wide, {model.layout.shape[0]} high"
    return facts


def _span(values: Any) -> str:
    low, high = values.min(), values.max()
    return f"{low:.7g}" if low == high else f"{low:.7g} to {high:.7g}"


def _named(model: MDP, chosen: Flags) -> str:
    positions = np.flatnonzero(chosen)
    return _listed((model.states[at] for at in positions), len(positions))


def _listed(names: Iterable[Any], count: int) -> str:
    return some(names, count) + (f"  ({count:,} in all)" if count > 1 else "")


def _origins(model: MDP) -> Any:
    """The state that each transition leaves."""
    return owners(model.first_transition[model.first_pair])


def _absorbing(model: MDP) -> Flags:
    origins = _origins(model)
    leaves = (model.next_states != origins) | (False if model.ends is None else model.ends)
    absorbing = ~model.terminal
    absorbing[origins[leaves & (model.probabilities > 0)]] = False
    return absorbing


def _reached(model: MDP) -> Flags:
    """The states that some policy can enter, from the start."""
    reached = model.start > 0
    queue = np.empty(len(reached), np.uint32)
    count = np.count_nonzero(reached)
    queue[:count] = np.flatnonzero(reached)
    _search(model.rows, reached, queue, int(count))
    if model.ends is not None:
        reached[model.next_states[model.ends & reached[_origins(model)]]] = True
    return reached


@kernel
def _search(rows: Rows, reached: Flags, queue: Indices, count: int) -> None:
    head = 0
    while head < count:
        first, last = rows.first_pair[queue[head]], rows.first_pair[queue[head] + 1]
        for entry in range(rows.first_transition[first], rows.first_transition[last]):
            if rows.weights[entry] > 0 and not reached[rows.next_states[entry]]:
                reached[rows.next_states[entry]], queue[count] = True, rows.next_states[entry]
                count += 1
        head += 1
