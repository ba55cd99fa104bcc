"""A finite horizon, by backward induction: with k steps left, V_k = T V_(k-1), from terminal values V_0."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError, NotConverged
from mdpkit.jit import in_parallel, kernel
from mdpkit.model.mdp import MDP
from mdpkit.model.parsing import state_values
from mdpkit.model.types import ROUNDOFF, Floats, Indices, Integers, read_only
from mdpkit.model.validation import sum_slack
from mdpkit.planning.backup import Bellman
from mdpkit.planning.bounds import backup_noise
from mdpkit.planning.driver import check_positive, drive
from mdpkit.planning.greedy import signed
from mdpkit.planning.settings import check_count
from mdpkit.planning.solution import Solution

MOST_KEPT = 500_000_000  # steps times states, at 12 bytes each
WORTH_KEEPING = 10_000_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HorizonSolution(Solution):
    """`values` and `policy` are those of step 0, with the whole horizon ahead."""

    horizon: int
    terminal_values: Floats
    next_values: Floats  # those of step 1
    kept_values: Floats | None = None
    kept_policies: Integers | None = None

    @property
    def values_by_step(self) -> Floats:
        """A row for each step from 0 to `horizon`. The last holds the terminal values."""
        return self._schedule[0]

    @property
    def policy_by_step(self) -> Integers:
        """A row for each step from 0 to `horizon` - 1."""
        return self._schedule[1]

    def at(self, step: int) -> HorizonSolution:
        """The solution once `step` steps have been taken."""
        check_count(step, "step", least=0, most=self.horizon - 1)
        if self.kept_values is None and self.horizon * len(self.values) > WORTH_KEEPING:
            return drive(stages(self.model, self.horizon - step, self.terminal_values))
        values, policies, error = self._schedule
        return HorizonSolution(
            model=self.model,
            values=values[step],
            policy=policies[step],
            error_bound=error,
            converged=True,
            iterations=self.horizon - step,
            method=self.method,
            horizon=self.horizon - step,
            terminal_values=self.terminal_values,
            next_values=values[step + 1],
            kept_values=values[step:],
            kept_policies=policies[step:],
        )

    def policy_at(self, step: int) -> Integers:
        """One row of `policy_by_step`, even where all of them are too many to keep."""
        if step == 0:
            return self.policy
        return (
            self.policy_by_step[step]
            if self.horizon * len(self.values) <= MOST_KEPT
            else self.at(step).policy
        )

    @cached_property
    def _schedule(self) -> tuple[Floats, Integers, float]:
        if self.kept_values is None or self.kept_policies is None:
            return drive(stages(self.model, self.horizon, self.terminal_values, all_steps=True))._schedule
        return read_only(self.kept_values), read_only(self.kept_policies), self.error_bound

    @property
    def _values_ahead(self) -> Floats:
        return self.next_values


class Induction(NamedTuple):
    """Backward induction after `done` of its steps."""

    model: MDP
    horizon: int
    terminal_values: Floats
    done: int
    values: Floats
    next_values: Floats
    choices: Indices
    error_bound: float
    converged: bool
    kept: tuple[Floats, Integers] | tuple[None, None]

    def solution(self) -> HorizonSolution:
        return HorizonSolution(
            model=self.model,
            values=signed(self.model, self.values),
            policy=self.model.pair_actions.take(self.choices),
            error_bound=self.error_bound,
            converged=self.converged,
            iterations=self.done,
            method="backward induction",
            horizon=self.horizon,
            terminal_values=self.terminal_values,
            next_values=signed(self.model, self.next_values),
            kept_values=self.kept[0],
            kept_policies=self.kept[1],
        )


def stages(
    model: MDP,
    horizon: int,
    terminal_values: Any = None,
    tol: float | None = None,
    all_steps: bool = False,
    bellman: Any = None,
) -> Iterator[Induction]:
    """One stage for each step, from the last to the first. A model with no discount has discount 1.

    `bellman` stands in for the operator of a model whose rows are not in memory.
    """
    check_count(horizon, "horizon")
    check_positive(tol, "tol")
    horizon, states = int(horizon), len(model.states)
    if all_steps and horizon * states > MOST_KEPT:
        raise ModelError(
            f"{horizon:,} steps of {states:,} states are too many to keep; the limit is {MOST_KEPT:,} "
            "in all. Ask for one step at a time with solution.at(step)"
        )
    bellman = bellman or Bellman(model.rows, 1.0 if model.discount is None else model.discount, model.can_end)
    growth = bellman.discount * (1 + 2 * sum_slack(model.longest_row) + 4 * ROUNDOFF)
    final = state_values(model.states, terminal_values, "terminal_values")
    kept_values = np.empty((horizon + 1 if all_steps else 1, states))
    kept_policies = np.empty((horizon if all_steps else 0, states), np.int32)
    kept_values[-1] = model.sign * final
    values, rounding = kept_values[-1], 0.0

    for left in range(horizon - 1, -1, -1):
        ahead, values = values, kept_values[left] if all_steps else np.empty(states)
        choices = np.empty(states, np.uint32)
        change = bellman.backup(ahead, values, choices)
        if all_steps:
            in_parallel(_record, states, 2 * states, model.pair_actions, choices, kept_policies[left])
        noise = backup_noise(model.longest_row, change.size)
        rounding = max(rounding, growth * rounding + noise)  # so that it covers every step so far
        # Each step to come changes the values by at most `growth` times the change before it.
        moved = max(change.high, -change.low)
        error = rounding + (moved + noise) * _geometric_sum(growth, left)
        finished = left == 0 or (moved == 0 and not all_steps)
        kept = (kept_values, kept_policies) if all_steps and finished else (None, None)
        converged = finished and error <= (tol or np.inf)
        stage = Induction(
            model, horizon, final, horizon - left, values, ahead, choices, error, converged, kept
        )
        if finished:
            break
        yield stage

    if all_steps and model.minimize:
        stage = stage._replace(values=values.copy(), next_values=ahead.copy())
        np.subtract(0.0, kept_values, out=kept_values)
    if not converged:
        message = f"rounding leaves an error bound of {error:.3g}; give a tol at least that large"
        raise NotConverged(message, stage.solution())
    yield stage


@kernel
def _record(low: int, high: int, pair_actions: Integers, choices: Indices, policy: Integers) -> None:
    for state in range(low, high):
        policy[state] = pair_actions[choices[state]]


def _geometric_sum(ratio: float, terms: int) -> float:
    """A bound on ratio + ratio^2 + ... with so many terms."""
    if ratio < 1:
        return min(terms, 2 * ratio / (1 - ratio))
    return terms * ratio**terms if terms * (ratio - 1) < 100 else np.inf
