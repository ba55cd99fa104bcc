"""The states and actions of a table whose rows are steps: transitions of a model, or of a log."""

import shlex
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.formats.tables.spellings import merged_twins, twins, typos
from mdpkit.formats.tables.table import Table
from mdpkit.model.arrays import Coded, Flags, Integers
from mdpkit.model.parsing import state_names
from mdpkit.model.spaces import Space, suggestion

LISTED = 20  # names in a message
SIMILAR_NAMES = (None, "merge", "keep")
REMEDY = "spell them alike, or set `similar_names` to merge or keep"


@dataclass(frozen=True)
class Steps:
    """For each row, its positions in `states` and `actions`, and whether it ends the episode."""

    table: Table
    states: Space
    actions: Space
    state: Integers
    action: Integers
    next_state: Integers
    ends: Flags | None
    terminal: Flags  # by state: declared so, by the option, or by the column if it has no rows
    dead_ends: Flags  # by state: neither terminal nor with rows
    notes: tuple[str, ...]  # doubts about names
    corrections: tuple[str, ...]  # the typos that were merged

    def ending_at_dead_ends(self) -> "Steps":
        return replace(self, terminal=self.terminal | self.dead_ends, dead_ends=np.zeros_like(self.dead_ends))

    def refuse_dead_ends(self, lack: str, remedy: str = "") -> None:
        """A destination that is never left is more often a slip than a terminal state."""
        if self.dead_ends.any():
            row = int(self.dead_ends[self.next_state].argmax())
            name = self.states[self.next_state[row]]
            others = (other for other, dead in zip(self.states, self.dead_ends, strict=True) if not dead)
            near = suggestion(name, others)
            dead = [self.states[at] for at in np.flatnonzero(self.dead_ends).tolist()]
            also = f" There are {len(dead):,} such states: {_listed(list(map(repr, dead)))}." * (
                len(dead) > 1
            )
            option = f"terminal={dead!r} (--terminal {shlex.join(map(str, dead))})"
            raise self.table.error(
                row,
                f"the next state {name!r} {lack}{near or '.'}{also} If episodes end there, say so in a "
                f"column called terminal, or give {option if len(dead) <= LISTED else '`terminal`'}{remedy}",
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
        places, moves = merged_twins(places), merged_twins(moves)
    terminal = state_names(Space(places.cells), terminal, "terminal")
    corrections: tuple[str, ...] = ()
    if similar_names != "keep" and "probability" not in table.columns:  # no sum gives away a log's typo
        places, moves, corrections = _without_typos(table, places, moves, terminal, similar_names == "merge")
    states, actions = Space(places.cells), Space(moves.cells, "action")
    state, next_state = places.codes[: len(table)], places.codes[len(table) :]
    ends, cut_short = table.flags("terminal"), table.flags("truncated")
    if ends is not None and cut_short is not None:
        ends &= ~cut_short

    has_rows, declared = _marked(state, len(states)), np.zeros(len(states), bool)
    if ends is not None:
        declared = _marked(next_state[ends], len(states)) & ~has_rows
    declared[[states.index(known_as(name, states)) for name in terminal]] = True

    notes = []
    if similar_names is None:
        if alike := twins(places.cells):
            whole = (has_rows | declared) & _marked(next_state[next_state != state], len(states))
            notes.append(_weigh(table, places, "state", alike, [whole[list(pair)].all() for pair in alike]))
        if alike := twins(moves.cells):
            meet = [np.isin(state[moves.codes == one], state[moves.codes == two]).any() for one, two in alike]
            notes.append(_weigh(table, moves, "action", alike, meet))
    dead_ends = ~has_rows & ~declared
    return Steps(
        table,
        states,
        actions,
        state,
        moves.codes,
        next_state,
        ends,
        declared,
        dead_ends,
        tuple(notes),
        corrections,
    )


def known_as(name: Any, states: Space) -> Any:
    """A state given as an option, which may be 3 for the "3" of a file. A mapping's keys are such states."""
    if isinstance(name, dict):
        return {known_as(key, states): probability for key, probability in name.items()}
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


def _without_typos(
    table: Table, places: Coded, moves: Coded, terminal: list[Any], merge: bool
) -> tuple[Coded, Coded, tuple[str, ...]]:
    """Refuse the rare names that look like typos, or merge each into the common name, with a note."""
    states, actions = typos(places, terminal), typos(moves)
    if not states and not actions:
        return places, moves, ()
    found = _listed([f"{typed!r} for {meant!r}" for typed, meant in (*states.items(), *actions.items())])
    if not merge:
        names, typed = (places, min(states)) if states else (moves, min(actions))
        raise table.error(
            names.first_row(names.cells.index(typed)) % len(table),
            f"a rare name looks like a typo of a common one: {found}; {REMEDY}",
        )
    return (
        places.mapped(lambda name: states.get(name, name)),
        moves.mapped(lambda name: actions.get(name, name)),
        (f"names that were taken as typos: {found}",),
    )


def _listed(texts: list[str]) -> str:
    return ", ".join(texts[:LISTED]) + f" and {len(texts) - LISTED:,} more" * (len(texts) > LISTED)


def _weigh(table: Table, names: Coded, kind: str, alike: list[tuple[int, int]], meant: list[Any]) -> str:
    """Refuse twins unless the table uses them as it would use different names, and then return a note."""
    one, two = alike[int(np.argmin(meant))]
    if np.count_nonzero(names.codes == two) > np.count_nonzero(names.codes == one):
        one, two = two, one
    both = f"the {kind}s {names.cells[two]!r} and {names.cells[one]!r} differ only in letter case or spacing"
    if not all(meant) or "probability" not in table.columns:  # in a log, any one row looks meant
        raise table.error(names.first_row(two) % len(table), f"{both}; {REMEDY}")
    return f"{both}, and are taken as different; {REMEDY}"
