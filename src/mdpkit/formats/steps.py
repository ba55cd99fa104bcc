"""The states and actions of a table whose rows are steps: transitions of a model, or of a log."""

import re
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.formats.columns import Coded
from mdpkit.formats.table import Table, first_spellings, joined
from mdpkit.model.names import Names, suggestion
from mdpkit.model.types import Flags, Integers

SIMILAR_NAMES = (None, "merge", "keep")
REMEDY = "spell them alike, or set `similar_names` to merge or keep"


@dataclass(frozen=True)
class Steps:
    """For each row, its positions in `states` and `actions`, and whether it ends the episode."""

    table: Table
    states: Names
    actions: Names
    state: Integers
    action: Integers
    next_state: Integers
    ends: Flags | None
    terminal: Flags  # by state: declared so, by the option, or by the column if it has no rows
    dead_ends: Flags  # by state: neither terminal nor with rows
    notes: tuple[str, ...]  # doubts about names

    def refuse_dead_ends(self, lack: str, remedy: str = "") -> None:
        """A destination that is never left is more often a slip than a terminal state."""
        if self.dead_ends.any():
            row = int(self.dead_ends[self.next_state].argmax())
            name = self.states[self.next_state[row]]
            others = (other for other, dead in zip(self.states, self.dead_ends, strict=True) if not dead)
            near = suggestion(name, others)
            raise self.table.error(
                row,
                f"the next state {name!r} {lack}{near or '.'} If it ends the episode, say so in a column "
                f"called terminal, or with `terminal`{remedy}",
            )


def read_steps(table: Table, terminal: Any = (), similar_names: str | None = None) -> Steps:
    """States are in the order of their first rows, unless they are Python's integers, which are sorted."""
    if similar_names not in SIMILAR_NAMES:
        raise ModelError(f"similar_names is {similar_names!r}; it must be 'merge' or 'keep'")
    places, moves = (
        _sorted_if_whole(table.names("state", "next_state")),
        _sorted_if_whole(table.names("action")),
    )
    if similar_names == "merge":
        places, moves = first_spellings(places, _likeness), first_spellings(moves, _likeness)
    states, actions = Names(places.cells), Names(moves.cells, "action")
    state, next_state = places.codes[: len(table)], places.codes[len(table) :]
    ends, cut_short = table.flags("terminal"), table.flags("truncated")
    if ends is not None and cut_short is not None:
        ends &= ~cut_short

    has_rows, declared = _marked(state, len(states)), np.zeros(len(states), bool)
    if ends is not None:
        declared = _marked(next_state[ends], len(states)) & ~has_rows
    declared[[states.index(known_as(name, states)) for name in states.listed(terminal)]] = True

    notes = []
    if similar_names is None:
        if twins := _twins(places.cells):
            whole = (has_rows | declared) & _marked(next_state[next_state != state], len(states))
            notes.append(_weigh(table, places, "state", twins, [whole[list(pair)].all() for pair in twins]))
        if twins := _twins(moves.cells):
            meet = [np.isin(state[moves.codes == one], state[moves.codes == two]).any() for one, two in twins]
            notes.append(_weigh(table, moves, "action", twins, meet))
    dead_ends = ~has_rows & ~declared
    return Steps(
        table, states, actions, state, moves.codes, next_state, ends, declared, dead_ends, tuple(notes)
    )


def known_as(name: Any, states: Names) -> Any:
    """A state given as an option, which may be 3 for the "3" of a file. A mapping's keys are such states."""
    if isinstance(name, dict):
        return {known_as(key, states): chance for key, chance in name.items()}
    return str(name) if isinstance(name, int | np.integer) and name not in states else name


def _marked(positions: Integers, count: int) -> Flags:
    marked = np.zeros(count, bool)
    marked[positions] = True
    return marked


def _sorted_if_whole(names: Coded) -> Coded:
    if not all(type(name) is int for name in names.cells):
        return names
    order = np.argsort(np.array(names.cells))
    return Coded(sorted(names.cells), np.argsort(order)[names.codes])


def _likeness(name: Any) -> Any:
    """The same for names that differ only in letter case or spacing. It also takes `joined` names."""
    if not isinstance(name, str):
        return name
    text = normalize("NFKC", name).casefold()
    if " " in text:
        text = (
            (re.sub("  +", " ", text) if "  " in text else text)
            .replace(" \0", "\0")
            .replace("\0 ", "\0")
            .strip()
        )
    return text


def _twins(names: list[Any]) -> list[tuple[int, int]]:
    """The pairs of positions of names that are alike."""
    text = joined(names) or joined([name for name in names if isinstance(name, str)]) or ""
    folded = _likeness(text)
    if folded == text or len(set(folded.split("\0"))) == len(names):
        return []
    first: dict[Any, int] = {}
    pairs = ((first.setdefault(_likeness(name), at), at) for at, name in enumerate(names))
    return [(one, two) for one, two in pairs if one != two]


def _weigh(table: Table, names: Coded, kind: str, twins: list[tuple[int, int]], meant: list[Any]) -> str:
    """Refuse twins unless the table uses them as it would use different names, and then return a note."""
    one, two = twins[int(np.argmin(meant))]
    if np.count_nonzero(names.codes == two) > np.count_nonzero(names.codes == one):
        one, two = two, one
    both = f"the {kind}s {names.cells[two]!r} and {names.cells[one]!r} differ only in letter case or spacing"
    if not all(meant) or "probability" not in table.columns:  # in a log, any one row looks meant
        raise table.error(names.first_row(two) % len(table), f"{both}; {REMEDY}")
    return f"{both}, and are taken as different; {REMEDY}"
