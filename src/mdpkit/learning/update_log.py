"""Observers that keep the numbers of each update, for showing a learner's work."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from mdpkit.jit import record
from mdpkit.learning.agent import NONE, Experience
from mdpkit.model.arrays import Floats
from mdpkit.model.mdp import StateActionPairs

EPISODE, CAUSE, REWARD, DISCOUNT, NEXT_STATE, INDEX, OLD, ERROR, SIZE = range(9)  # a log's columns
COLUMNS = 9


class Update(NamedTuple):
    """new = old + alpha * (target - old), for V(state) or, if there is an action, Q(state, action).

    Where the target came from one step of this state, it is reward + discount * ahead, and the last
    four fields are filled in. At termination `reward` includes the final value, and `discount` is 0.
    """

    state: Any
    action: Any
    old: float
    target: float
    alpha: float
    new: float
    episode: int  # from 0
    reward: float | None = None
    discount: float | None = None
    ahead: float | None = None
    next_state: Any = None


class Transition(NamedTuple):
    """One step of a learner, in the model's names, and the updates that it caused, in order."""

    state: Any
    action: Any
    reward: float
    next_state: Any
    terminated: bool
    truncated: bool
    updates: tuple[Update, ...]


@record
class UpdateLog(NamedTuple):
    """The latest update of every estimate: a row for each, and then one for the step under way."""

    rows: Floats
    by_state: bool

    def log_step(self, episode: int, step: Experience, reward: float, terminated: bool) -> None:
        rows, now = self.rows, len(self.rows) - COLUMNS
        rows[now + EPISODE], rows[now + CAUSE] = episode + 1, step.state if self.by_state else step.pair
        rows[now + REWARD], rows[now + DISCOUNT] = step.reward, step.discount
        rows[now + NEXT_STATE] = step.next_state

    def log_update(self, index: int, old: float, error: float, size: float) -> None:
        rows, row, now = self.rows, index * COLUMNS, len(self.rows) - COLUMNS
        for column in range(INDEX):
            rows[row + column] = rows[now + column]
        rows[row + INDEX], rows[row + OLD], rows[row + ERROR], rows[row + SIZE] = index, old, error, size
        if rows[now + CAUSE] == index:
            rows[now + CAUSE] = NONE  # a second update in one step is planning, not this step's

    def row(self, index: int) -> Floats:
        return self.rows[index * COLUMNS : (index + 1) * COLUMNS]


class StepObserver:
    """Keeps an update log, and also everything that happens in one step."""

    def __init__(self, update_log: UpdateLog) -> None:
        self.update_log = update_log
        self.rows: list[list[float]] = []

    def log_step(self, episode: int, step: Experience, reward: float, terminated: bool) -> None:
        self.update_log.log_step(episode, step, reward, terminated)
        self.episode, self.step, self.reward, self.terminated = episode, step, reward, terminated

    def log_update(self, index: int, old: float, error: float, size: float) -> None:
        self.update_log.log_update(index, old, error, size)
        self.rows.append(self.update_log.row(index).tolist())


def as_update(row: Sequence[float], model: StateActionPairs, *, by_state: bool, one_step: bool) -> Update:
    """A log's row in the model's names and sign."""
    index, sign = int(row[INDEX]), model.sign
    update = Update(
        state=model.states[index if by_state else int(model.pair_states[index])],
        action=None if by_state else model.actions[int(model.pair_actions[index])],
        old=sign * row[OLD] + 0.0,
        target=sign * (row[OLD] + row[ERROR]) + 0.0,
        alpha=row[SIZE],
        new=sign * (row[OLD] + row[SIZE] * row[ERROR]) + 0.0,
        episode=int(row[EPISODE]) - 1,
    )
    if not (one_step and row[CAUSE] == index):
        return update
    reward, discount = sign * row[REWARD] + 0.0, row[DISCOUNT]
    rest = update.target - reward
    noise = 4 * math.ulp(abs(update.old) + abs(update.target) + abs(reward))
    ahead = rest / discount if discount and abs(rest) > noise else 0.0
    next_state = model.states[int(row[NEXT_STATE])]
    return update._replace(reward=reward, discount=discount, ahead=ahead, next_state=next_state)
