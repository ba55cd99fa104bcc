"""A finite horizon, by backward induction (Puterman, section 4.5).

With k steps left the optimal values are V_k = T V_(k-1), beginning from the terminal values V_0.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.errors import ModelError, NotConverged
from mdpkit.model.arrays import Floats, Integers, read_only
from mdpkit.model.checks import check_count
from mdpkit.model.dynamics import Dynamics
from mdpkit.model.mdp import MDP, Specification
from mdpkit.model.parsing import Values, state_values
from mdpkit.planning.bounds import backup_noise, contraction
from mdpkit.planning.criteria import Candidate, Criterion
from mdpkit.planning.driver import Iterate, drive, report
from mdpkit.planning.matrix_free import operator_of
from mdpkit.planning.operator import Backup, BellmanOperator
from mdpkit.planning.results import Solution

MAX_KEPT = 500_000_000  # steps times states, at 12 bytes each
WORTH_KEEPING = 10_000_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HorizonSolution(Solution):
    """A plan for `horizon` steps. `values` and `policy` are those of step 0, with all of them ahead.

    Examples
    --------
    >>> import mdpkit as mk
    >>> plan = mk.solve(mk.worlds.circle(), horizon=3)
    >>> plan.policy_by_step.shape, plan.at(2).value(1)
    ((3, 8), 4096.0)
    """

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
            return self._solved_again(self.horizon - step, all_steps=False)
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
            stats=self.stats,
        )

    def policy_at(self, step: int) -> Integers:
        """One row of `policy_by_step`, even where all of them are too many to keep."""
        if step == 0:
            return self.policy
        return (
            self.policy_by_step[step] if self.horizon * len(self.values) <= MAX_KEPT else self.at(step).policy
        )

    @cached_property
    def _schedule(self) -> tuple[Floats, Integers, float]:
        if self.kept_values is None or self.kept_policies is None:
            return self._solved_again(self.horizon, all_steps=True)._schedule
        return read_only(self.kept_values), read_only(self.kept_policies), self.error_bound

    @property
    def _values_ahead(self) -> Floats:
        return self.next_values

    def _columns(self) -> dict[str, NDArray[Any] | None]:
        """With the horizon, so that a reader of the table knows that later steps differ."""
        return super()._columns() | {"horizon": np.broadcast_to(self.horizon, self.values.shape)}

    def _solved_again(self, steps: int, *, all_steps: bool) -> HorizonSolution:
        if not isinstance(self.model, MDP | Dynamics):
            raise ModelError("the later steps were not kept; solve with all_steps=True")
        criterion = FiniteHorizon(self.model, None, steps, self.terminal_values, all_steps)
        return drive(criterion.iterates(operator_of(self.model, criterion.discount)))


class FiniteHorizon(Criterion):
    """The total over `horizon` steps, followed by `terminal_values`.

    A model with no discount has discount 1.
    """

    name = "finite horizon"

    def __init__(
        self,
        model: Specification,
        tol: float | None,
        horizon: int,
        terminal_values: Values | None,
        all_steps: bool,
    ) -> None:
        super().__init__(model, tol)
        check_count(horizon, "horizon")
        self.horizon, self.all_steps = int(horizon), all_steps
        if all_steps and self.horizon * len(model.states) > MAX_KEPT:
            raise ModelError(
                f"{horizon:,} steps of {len(model.states):,} states are too many to keep; the limit is "
                f"{MAX_KEPT:,} in all. Ask for one step at a time with solution.at(step)"
            )
        self.terminal_values = state_values(model.states, terminal_values, "terminal_values")

    def iterates(self, T: BellmanOperator, guess: Floats | None = None) -> Iterator[Iterate[HorizonSolution]]:
        """One for each step, from the last to the first."""
        report("backward induction")
        kept = _Schedule(T, self.horizon, self.terminal_values) if self.all_steps else None
        V, growth, rounding = T.values(self.terminal_values), contraction(T.discount, T.longest_row), 0.0
        for step in reversed(range(self.horizon)):
            backup = T.apply(V) if kept is None else kept.back_up(V, step)
            V, noise = backup.values, backup_noise(T.longest_row, backup.residual.size)
            rounding = max(rounding, growth * rounding + noise)  # so that it covers every step so far
            # Each step to come changes the values by at most `growth` times the change before it.
            error = rounding + (backup.residual.norm + noise) * _geometric_sum(growth, step)
            if step == 0 or (backup.residual.norm == 0 and kept is None):
                break
            yield Iterate(error, partial(self._plan, backup, step, error, False, None))
        plan = partial(self._plan, backup, step, error, error <= (self.tol or np.inf), kept)
        if error > (self.tol or np.inf):
            raise NotConverged(
                f"rounding leaves an error bound of {error:.3g}; give a tol at least that large", plan()
            )
        yield Iterate(error, plan)

    def _plan(
        self, backup: Backup, step: int, error: float, converged: bool, kept: _Schedule | None
    ) -> HorizonSolution:
        T = backup.operator
        first = self.solution(
            T, Candidate(backup.values, backup.choices, error), self.horizon - step, converged
        )
        return HorizonSolution(
            **vars(replace(first, method="backward induction")),
            horizon=self.horizon,
            terminal_values=self.terminal_values,
            next_values=T.reported(backup.inputs),
            kept_values=None if kept is None else kept.values,
            kept_policies=None if kept is None else kept.policies,
        )


class _Schedule:
    """Every step's values and policy."""

    def __init__(self, T: BellmanOperator, horizon: int, terminal_values: Floats) -> None:
        self.T, self.values = T, np.empty((horizon + 1, T.states))
        self.values[-1], self.policies = terminal_values, np.empty((horizon, T.states), np.int32)

    def back_up(self, V: Floats, step: int) -> Backup:
        T = self.T
        in_place = T.communicator.size == 1 and T.sign == T.model.sign  # which spares a copy
        backup = T.apply_into(V, self.values[step] if in_place else T.empty(), np.empty(len(V), np.uint32))
        if not in_place:
            self.values[step] = T.reported(backup.values)
        self.policies[step] = T.gathered(T.actions_of(backup.choices))
        return backup


def _geometric_sum(ratio: float, terms: int) -> float:
    """A bound on ratio + ratio^2 + ... with so many terms."""
    if ratio < 1:
        return min(terms, 2 * ratio / (1 - ratio))
    return terms * ratio**terms if terms * (ratio - 1) < 100 else np.inf
