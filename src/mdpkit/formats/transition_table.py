"""A model from a table with one row for each transition."""

import os
import re
import warnings
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, ModelWarning
from mdpkit.formats.decoding import naming
from mdpkit.formats.headings import Schema
from mdpkit.formats.sources import read_table
from mdpkit.formats.steps import Steps, known_as, read_steps
from mdpkit.formats.table import Table
from mdpkit.model.mdp import MDP
from mdpkit.model.names import suggestion
from mdpkit.model.transitions import from_transitions
from mdpkit.model.types import Floats
from mdpkit.model.validation import checked_discount, rounding_allowance

TRANSITIONS = Schema(("state", "action", "next_state", "probability", "reward"), ("terminal",))
TYPED_STATES = 1000  # a larger table is a program's work, and has no misspellings


def from_table(
    table: Any,
    *,
    discount: float | None = None,
    minimize: bool | None = None,
    terminal: Any = (),
    start: Any = None,
    sheet: str | None = None,
    decimal: str | None = None,
    similar_names: str | None = None,
) -> MDP:
    """A model from rows of `state, action, next_state, probability, reward` and optionally `terminal`.

    The table is a file, a data frame, a mapping of columns, or a list of tuples or dictionaries. A
    column called `cost` in place of `reward` is minimised, as are bare tuples with `minimize=True`.
    A true `terminal` cell ends the episode on that transition. The states in the option `terminal`
    end it too, and are worth 0 whatever rows they have.

    `sheet` picks a spreadsheet's sheet, and `decimal` ("." or ",") settles numbers such as 1,250.
    `similar_names` is "merge" or "keep", for names that differ only in letter case or spacing.
    """
    checked_discount(discount)
    with naming_file(table):
        rows = read_table(table, TRANSITIONS, sheet=sheet, decimal=decimal)
        probability = rows.probabilities()
        reward, minimize = read_rewards(rows, minimize)
        steps = read_steps(rows, terminal, similar_names)
        steps.refuse_dead_ends("has no rows of its own")
        notes = steps.notes + (() if similar_names == "keep" else _stray_states(steps))
        kept = ~steps.terminal[steps.state] if steps.states.listed(terminal) else slice(None)
        try:
            model = from_transitions(
                steps.states,
                steps.actions,
                state=steps.state[kept],
                action=steps.action[kept],
                next_state=steps.next_state[kept],
                probability=probability[kept],
                reward=reward[kept],
                ends=None if steps.ends is None else steps.ends[kept],
                start=known_as(start, steps.states),
                discount=discount,
                minimize=minimize,
                notes=notes,
            )
        except ModelError as error:
            raise _located(error, steps, probability) from None
    for note in notes:
        warnings.warn(note, ModelWarning, stacklevel=2)
    return model


def naming_file(source: Any) -> AbstractContextManager[None]:
    return naming(source) if isinstance(source, str | os.PathLike) else nullcontext()


def read_rewards(table: Table, minimize: bool | None) -> tuple[Floats, bool]:
    """The reward or cost column, and whether to minimise it."""
    costs = "cost" in table.columns
    return table.numbers("cost" if costs else "reward"), costs if minimize is None else bool(minimize)


def _stray_states(steps: Steps) -> tuple[str, ...]:
    """A misspelt state with one whole action passes every check, but takes it from the real state."""
    if not steps.table.from_file or len(steps.states) > TYPED_STATES:
        return ()
    notes = []
    letters = [re.sub(r"\d", "", name) for name in steps.states]
    for stray in np.setdiff1d(steps.state, steps.next_state)[:10].tolist():
        name, own = steps.states[stray], steps.state == stray
        lacking = np.setdiff1d(steps.state, steps.state[np.isin(steps.action, steps.action[own])]).tolist()
        others = (steps.states[at] for at in lacking if letters[at] != letters[stray])
        if near := suggestion(name, others, cutoff=0.75):
            notes.append(f"{steps.table.place(int(own.argmax()))}: nothing leads to the state {name!r}{near}")
    return tuple(notes)


def _located(error: ModelError, steps: Steps, probability: Floats) -> ModelError:
    """The error with its place in the table, if it is about a pair's sum."""
    if "the probabilities sum to" not in str(error):
        return error
    _, first, pair = np.unique(
        steps.state.astype(np.int64) * len(steps.actions) + steps.action,
        return_index=True,
        return_inverse=True,
    )
    wrong = np.abs(np.bincount(pair, probability) - 1) > rounding_allowance(np.bincount(pair))
    row = int(first[np.argmax(wrong & ~steps.terminal[steps.state[first]])])
    return steps.table.error(row, "; ".join((str(error), *steps.notes)))
