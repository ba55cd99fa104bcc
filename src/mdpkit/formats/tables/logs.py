"""A model estimated from logged steps: each outcome's probability is its share of the pair's count."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, ModelWarning
from mdpkit.formats.tables.headings import Schema
from mdpkit.formats.tables.sources import TableLike, read_table
from mdpkit.formats.tables.steps import Steps, known_as, read_steps
from mdpkit.formats.tables.table import Table
from mdpkit.formats.tables.transitions import naming_file, read_rewards
from mdpkit.formats.tables.unused import checked_notes
from mdpkit.model.arrays import Flags, Floats, Integers, read_only
from mdpkit.model.assembly import from_transitions, stable_order
from mdpkit.model.checks import check_count
from mdpkit.model.mdp import MDP
from mdpkit.model.parsing import Start, StateSet
from mdpkit.model.spaces import Space
from mdpkit.model.validation import checked_discount

LOG = Schema(("state", "action", "next_state", "reward"), ("terminal", "truncated", "count"))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EstimatedMDP(MDP):
    """A model that keeps the counts behind it, even of the pairs that were seen too seldom."""

    transition_counts: Integers  # beside `probabilities`
    seen_pairs: Integers  # state * len(actions) + action, ascending
    seen_counts: Integers

    def count(self, state: Any, action: Any) -> int:
        """How often the log takes this action in this state."""
        key = self.states.index(state) * len(self.actions) + self.actions.index(action)
        low, high = self.seen_pairs.searchsorted([key, key + 1])
        return int(self.seen_counts[low:high].sum())

    @property
    def counts(self) -> Integers:
        """The same as a (states, actions) table."""
        table = np.zeros(len(self.states) * len(self.actions), np.int64)
        table[self.seen_pairs] = self.seen_counts
        return table.reshape(len(self.states), -1)


def estimate(
    log: TableLike,
    *,
    discount: float | None = None,
    min_count: int = 1,
    drop_unexplored: bool = False,
    end_unexplored: bool = False,
    minimize: bool | None = None,
    terminal: StateSet = (),
    start: Start = None,
    columns: Mapping[str, str] | None = None,
    ignore: Iterable[str] | str = (),
    sheet: str | None = None,
    decimal: str | None = None,
    similar_names: str | None = None,
) -> EstimatedMDP:
    """The maximum-likelihood model of a log. Its first note says how many steps it rests on.

    Parameters
    ----------
    log
        A table of steps, as for `from_table`: `state, action, next_state, reward`, and optionally
        `terminal`, `truncated` and `count`.
    min_count
        A pair seen fewer times is unavailable. A state with no pair left has no known value, so a
        step into one is an error, unless one of the next two options says what to do.
    drop_unexplored
        Leave out the steps into such states.
    end_unexplored
        Make terminal the states that the log never leaves.
    similar_names
        "merge" or "keep", for names that differ only in letter case or spacing, and for a rare name
        that looks like a typo of a common one.
    discount, minimize, terminal, start, columns, ignore, sheet, decimal
        As for `from_table`.

    Examples
    --------
    >>> log = [("far", "go", "near", -1), ("near", "go", "goal", 10)]
    >>> estimate(log, end_unexplored=True).terminal.tolist()
    [False, False, True]
    """
    checked_discount(discount)
    check_count(min_count, "min_count")
    with naming_file(log):
        schema = LOG.choosing(columns, ignore)
        table = read_table(log, schema, sheet=sheet, decimal=decimal)
        ignored = checked_notes(table, schema)
        reward, minimize = read_rewards(table, minimize)
        steps = read_steps(table, terminal, similar_names)
        if end_unexplored:
            steps = steps.ending_at_dead_ends()
        elif steps.dead_ends.any():
            _check_dead_ends(steps, -reward if minimize else reward, drop_unexplored)
        tally = _Tally(steps, reward, _weights(table))
        kept, notes = tally.usable(int(min_count), drop_unexplored)
        told = (tally.caveat(kept), *steps.notes, *notes, *steps.corrections, *ignored)
        model = tally.model(kept, start, discount=discount, minimize=minimize, notes=told)
    for note in steps.notes + notes:
        warnings.warn(note, ModelWarning, stacklevel=2)
    return model


def _check_dead_ends(steps: Steps, reward: Floats, drop: bool) -> None:
    """Dropping the steps into dead ends suits a log that was cut off, and not one that reached a goal.

    It may have been cut at its last row, or where each action that leads to one has other outcomes too.
    """
    key = steps.state.astype(np.int64) * len(steps.actions) + steps.action
    lost = steps.dead_ends[steps.next_state]
    if (reward[lost] > 0).any() and not (reward[~lost] > 0).any():
        steps.refuse_dead_ends(
            "is never left", ", or `end_unexplored`; dropping these steps would lose every reward"
        )
    if not drop:
        may_be_cut = not lost[:-1].any() or np.isin(key[lost], key[~lost]).all()
        advice = "; if the log was only cut off there, use `drop_unexplored`" * bool(may_be_cut)
        steps.refuse_dead_ends("is never left", ", or `end_unexplored`" + advice)


def _weights(table: Table) -> Floats:
    if "count" not in table.columns:
        return np.ones(len(table))
    counts = table.numbers("count")
    if (wrong := (counts < 0) | (counts % 1 != 0) | (counts > 2**53 / len(table))).any():
        row = int(wrong.argmax())
        raise table.error(row, f"the count is {counts[row]:g}; it must be a whole number of 0 or more")
    return counts


class _Tally:
    """The distinct outcomes in a log, sorted by pair, with how often each was seen."""

    def __init__(self, steps: Steps, reward: Floats, weights: Floats) -> None:
        ends = np.zeros(len(reward), bool) if steps.ends is None else steps.ends
        key = steps.state.astype(np.int64) * len(steps.actions) + steps.action
        order = np.argsort(reward)
        for column in (2 * steps.next_state.astype(np.int64) + ends, key):
            order = order[stable_order(column[order])]
        first = _run_starts(key[order], steps.next_state[order], ends[order], reward[order])
        self.steps, self.rows = steps, order[first]
        self.counts = np.add.reduceat(weights[order], first).astype(np.int64)
        self.next_state, self.ends = steps.next_state[self.rows], ends[self.rows]
        self.reward = reward[self.rows]

        first = _run_starts(key[self.rows])
        self.pair = np.repeat(np.arange(len(first)), np.diff(first, append=len(self.rows)))
        self.pair_states, self.pair_actions = np.divmod(key[self.rows[first]], len(steps.actions))
        self.pair_counts = np.add.reduceat(self.counts, first)

    def usable(self, min_count: int, drop: bool) -> tuple[Flags, tuple[str, ...]]:
        """Which outcomes go into the model, and what the user should know about the rest."""
        steps = self.steps
        available = (self.pair_counts >= min_count) & ~steps.terminal[self.pair_states]
        if not available.any():
            raise ModelError(f"no pair is seen {min_count:,} times; the most is {self.pair_counts.max():,}")
        choices = np.bincount(self.pair_states[available], minlength=len(steps.states))
        unexplored = (choices == 0) & ~steps.terminal
        kept = available[self.pair] & (self.counts > 0)
        stranded = kept & ~self.ends & unexplored[self.next_state]
        if stranded.any() and not drop:
            row = int(self.rows[stranded].min())
            raise steps.table.error(
                row,
                f"the next state {steps.states[steps.next_state[row]]!r} has no action that is seen "
                f"{min_count:,} times; lower `min_count`, or use `drop_unexplored`",
            )
        seen = self.counts[kept].sum()
        if stranded.any():
            self._drop_steps_into(unexplored, kept, choices, min_count)
        if not kept.any():
            raise ModelError(
                "every step leads to a state that is never left; is a terminal state not marked?"
            )
        if not unexplored.any():
            return kept, ()
        example = steps.states[int(unexplored.argmax())]
        return kept, (
            f"too little is known of {unexplored.sum():,} of the states, such as {example!r}; they are left "
            f"out, with {seen - self.counts[kept].sum():,} more of the steps",
        )

    def caveat(self, kept: Flags) -> str:
        """What a reader of the model's values should know."""
        counts = np.bincount(self.pair[kept], self.counts[kept])
        pair = int(np.where(counts > 0, counts, np.inf).argmin())
        state, action = self.steps.states[self.pair_states[pair]], self.steps.actions[self.pair_actions[pair]]
        return (
            f"this model is an estimate from {counts.sum():,.0f} logged step{'s' * int(counts.sum() > 1)}, "
            f"with as few as {counts[pair]:,.0f} for state {state!r}, action {action!r}; "
            "an error bound does not cover the sampling error"
        )

    def _drop_steps_into(self, unexplored: Flags, kept: Flags, choices: Integers, min_count: int) -> None:
        """Dropping steps can leave more pairs too thin, and more states unexplored. Updates its arguments."""
        order = stable_order(self.next_state)
        first = self.next_state[order].searchsorted(np.arange(len(unexplored) + 1))
        left, queue = self.pair_counts.copy(), np.flatnonzero(unexplored).tolist()
        for target in queue:
            entering = order[first[target] : first[target + 1]]
            for outcome in entering[kept[entering] & ~self.ends[entering]].tolist():
                pair, state = self.pair[outcome], self.pair_states[self.pair[outcome]]
                kept[outcome], had = False, left[pair]
                left[pair] -= self.counts[outcome]
                if had >= min_count > left[pair]:
                    choices[state] -= 1
                    if choices[state] == 0:
                        unexplored[state] = True
                        queue.append(state)
        kept &= left[self.pair] >= min_count

    def model(self, kept: Flags, start: Any, **settings: Any) -> EstimatedMDP:
        steps, pair, counts = self.steps, self.pair[kept], self.counts[kept]
        used = steps.terminal.copy()
        used[self.pair_states[pair]] = used[self.next_state[kept]] = True
        position = np.cumsum(used) - 1
        states = Space(name for name, is_used in zip(steps.states, used.tolist(), strict=True) if is_used)
        model = from_transitions(
            states,
            steps.actions,
            state=position[self.pair_states[pair]],
            action=self.pair_actions[pair],
            next_state=position[self.next_state[kept]],
            probability=counts / np.bincount(pair, counts)[pair],
            reward=self.reward[kept],
            ends=self.ends[kept],
            start=known_as(start, states),
            **settings,
        )
        seen = used[self.pair_states]
        return EstimatedMDP(
            **{field.name: getattr(model, field.name) for field in fields(model) if field.init},
            transition_counts=read_only(counts),
            seen_pairs=read_only((position[self.pair_states] * len(steps.actions) + self.pair_actions)[seen]),
            seen_counts=read_only(self.pair_counts[seen]),
        )


def _run_starts(*columns: Any) -> Integers:
    """The rows that differ from the one before."""
    differs = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(np.concatenate(([True], differs)))
