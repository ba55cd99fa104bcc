"""Tables as CSV that is safe to open in a spreadsheet, and reads back to the same names."""

import re
from collections.abc import Iterable, Mapping
from typing import IO, Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.formats.disk import FilePath, cannot_save, suffix_of, text_file
from mdpkit.formats.tables.table import FORMULA, joined
from mdpkit.model.arrays import Coded
from mdpkit.model.mdp import MDP
from mdpkit.model.spaces import Space
from mdpkit.planning.results import ValueFunction

LONG_TABLE = 200_000  # rows that repay importing Arrow
FINISH = "finish"  # the action of a terminal state that a table cannot otherwise express

_formula = re.compile(FORMULA)
_needs_quotes = re.compile(r'[,;"\t\r\n]')
_unusual = re.compile(r"""[,;"'=@#+\-\t\r\n]|\0\s|\s\0""")


def as_cell(name: Any) -> str:
    """A name as text that no spreadsheet takes for a formula."""
    text = str(name).strip()
    return "'" + text if _formula.match(text) else text


def write_csv(columns: Mapping[str, Any], file: IO[str], delimiter: str = ",") -> None:
    """Each column is an array of numbers or flags, a `Coded`, or a sequence of cells."""
    file.write(delimiter.join(_fields(columns)) + "\n")
    prepared = list(map(_prepared, columns.values()))
    rows = len(prepared[0].codes if isinstance(prepared[0], Coded) else prepared[0])
    if rows > LONG_TABLE:
        from mdpkit.formats.tables.arrow import csv_blocks

        file.writelines(csv_blocks(prepared, rows, delimiter))
        return
    texts = (
        map(column.cells.__getitem__, column.codes.tolist())
        if isinstance(column, Coded)
        else map(repr, column.tolist())
        for column in prepared
    )
    file.writelines(delimiter.join(row) + "\n" for row in zip(*texts, strict=True))


def save_csv(columns: Mapping[str, Any], path: FilePath) -> None:
    with text_file(path) as file:
        write_csv(columns, file, "\t" if suffix_of(path) == ".tsv" else ",")


def model_columns(model: MDP) -> dict[str, Any]:
    """The model's transitions, as `from_table` reads them. A table holds no discount or start."""
    for names in (model.states, model.actions):
        _check_distinct_as_text(names)
    lengths = np.diff(model.first_transition)
    worth = model.rewards[model.first_pair[:-1]]
    entered = np.bincount(model.next_states, minlength=len(model.states)) > 0
    finishing = np.flatnonzero(model.terminal & ((worth != 0) | ~entered))
    ends = (model.terminal & (worth == 0))[model.next_states]
    rewards = (
        np.repeat(model.rewards, lengths) if model.transition_rewards is None else model.transition_rewards
    )

    def column(transitions: Any, finishes: Any) -> Any:
        return np.concatenate((transitions, np.broadcast_to(finishes, len(finishing))))

    states = list(model.states)
    columns = {
        "state": Coded(states, column(np.repeat(model.pair_states, lengths), finishing)),
        "action": Coded([*model.actions, FINISH], column(np.repeat(model.pair_actions, lengths), -1)),
        "next_state": Coded(states, column(model.next_states, finishing)),
        "probability": column(model.probabilities, 1.0),
        "cost" if model.minimize else "reward": column(rewards, worth[finishing]),
    }
    if model.can_end:
        columns["terminal"] = column(ends if model.ends is None else ends | model.ends, True)
    return columns


def write(thing: object, path: FilePath) -> None:
    """A model's transitions, or a result's table, which `read_policy` reads."""
    if not isinstance(thing, MDP | ValueFunction):
        raise cannot_save(thing, path)
    save_csv(model_columns(thing) if isinstance(thing, MDP) else thing.table(), path)


def _prepared(column: Any) -> Any:
    """An array of numbers, or a `Coded` whose cells are ready to write."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
        return np.ascontiguousarray(column)
    if isinstance(column, np.ndarray) and column.dtype == bool:
        return Coded(["false", "true"], column.view(np.int8))
    cells, codes = column if isinstance(column, Coded) else (column, np.arange(len(column)))
    return Coded(_fields(cells), codes % max(len(cells), 1))


def _fields(cells: Iterable[Any]) -> list[str]:
    listed = list(cells)
    if (text := joined(listed)) is not None and not _unusual.search(f"\0{text}\0"):
        return listed
    texts = (
        "" if cell is None else str(cell) if isinstance(cell, int | float) else as_cell(cell)
        for cell in listed
    )
    return ['"' + text.replace('"', '""') + '"' if _needs_quotes.search(text) else text for text in texts]


def _check_distinct_as_text(names: Space) -> None:
    texts = set(_fields(names))
    if len(texts) < len(names) or "" in texts:
        raise ModelError(f"some {names.kind}s are blank or alike as text; rename them, or save as .npz")
