"""A model from a table with one row for each transition."""

import os
import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, ModelWarning
from mdpkit.formats.disk import naming
from mdpkit.formats.tables.headings import Schema
from mdpkit.formats.tables.sources import TableLike, read_table
from mdpkit.formats.tables.steps import Steps, known_as, read_steps
from mdpkit.formats.tables.table import Table
from mdpkit.formats.tables.unused import checked_notes
from mdpkit.model.arrays import Floats, Integers
from mdpkit.model.assembly import from_transitions
from mdpkit.model.mdp import MDP
from mdpkit.model.parsing import Start, StateSet
from mdpkit.model.spaces import suggestion
from mdpkit.model.validation import checked_discount, rounding_allowance

TRANSITIONS = Schema(("state", "action", "next_state", "probability", "reward"), ("terminal",))
NOISE = 1e-14  # in a sum of probabilities
TYPED_STATES = 1000  # a larger table is a program's work, and has no misspellings


def from_table(
    table: TableLike,
    *,
    discount: float | None = None,
    minimize: bool | None = None,
    terminal: StateSet = (),
    start: Start = None,
    columns: Mapping[str, str] | None = None,
    ignore: Iterable[str] | str = (),
    sheet: str | None = None,
    decimal: str | None = None,
    similar_names: str | None = None,
) -> MDP:
    """A model from rows of `state, action, next_state, probability, reward` and optionally `terminal`.

    Parameters
    ----------
    table
        A file, a data frame, a mapping of columns, or a list of tuples or dictionaries. A true
        `terminal` cell ends the episode on that transition.
    discount
        From 0 to 1.
    minimize
        By default, a column called `cost` in place of `reward` is minimised.
    terminal
        States that end the episode, and are worth 0 whatever rows they have.
    start
        A state, a mapping from states to probabilities, or an array of probabilities.
    columns
        The heading of each column that goes by another name, such as ``{"reward": "qaly"}``.
    ignore
        The headings of columns to leave out, even if they could change the answer.
    sheet
        A spreadsheet's sheet.
    decimal
        "." or ",", to settle numbers such as 1,250.
    similar_names
        "merge" or "keep", for names that differ only in letter case or spacing.

    Examples
    --------
    >>> row = {"state": "well", "action": "wait", "to": "well", "p": 1, "qaly": 0.9, "weight": 70}
    >>> from_table([row], columns={"reward": "qaly"}, ignore=["weight"]).notes
    ("columns that were ignored: 'weight'",)
    """
    checked_discount(discount)
    with naming_file(table):
        schema = TRANSITIONS.choosing(columns, ignore)
        rows = read_table(table, schema, sheet=sheet, decimal=decimal)
        ignored = checked_notes(rows, schema)
        probability = rows.probabilities()
        reward, minimize = read_rewards(rows, minimize)
        steps = read_steps(rows, terminal, similar_names)
        steps.refuse_dead_ends("has no rows of its own")
        _refuse_repeated_rows(steps, probability, reward)
        notes = steps.notes + (() if similar_names == "keep" else _stray_states(steps))
        kept = ~steps.terminal[steps.state] if steps.terminal.any() else slice(None)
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
                notes=notes + ignored,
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


def _refuse_repeated_rows(steps: Steps, probability: Floats, reward: Floats) -> None:
    """A rare transition that is pasted twice would pass for rounding, and count double.

    Equal rows are sound where the pair needs them all to sum to 1.
    """
    sums = np.bincount(steps.state, probability, len(steps.states))
    inexact = (np.abs(sums - sums.round()) > NOISE) & ~steps.terminal
    if not inexact.any():
        return
    rare = (probability > NOISE) & (probability <= rounding_allowance(np.inf))
    rows = np.flatnonzero(rare & inexact[steps.state])
    cells = [column[rows] for column in (steps.state, steps.action, steps.next_state, probability, reward)]
    order = np.lexsort(cells)
    repeats = rows[order[1:][np.logical_and.reduce([np.diff(column[order]) == 0 for column in cells])]]
    if not len(repeats):
        return
    pair = _pairs(steps)[1]
    excess = np.bincount(pair, probability)[pair[repeats]] - 1
    for copies in (probability[repeats], np.bincount(pair[repeats], probability[repeats])[pair[repeats]]):
        if (explained := np.abs(excess - copies) < probability[repeats] / 2).any():
            row = int(repeats[explained].min())
            raise steps.table.error(
                row,
                f"{steps.table.pair(row)}: this row, of probability {probability[row]:g}, repeats an earlier "
                "one, and takes the sum over 1; delete it, or if both are meant, add them into one row",
            )


def _pairs(steps: Steps) -> tuple[Integers, Integers]:
    """The first row of each state-action pair, and the pair of each row."""
    key = steps.state.astype(np.int64) * len(steps.actions) + steps.action
    return np.unique(key, return_index=True, return_inverse=True)[1:]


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
    first, pair = _pairs(steps)
    wrong = np.abs(np.bincount(pair, probability) - 1) > rounding_allowance(np.bincount(pair))
    row = int(first[np.argmax(wrong & ~steps.terminal[steps.state[first]])])
    return steps.table.error(row, "; ".join((str(error), *steps.notes)))
