"""Solutions of models whose transitions are not in memory. What needs rows computes one state's."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.mdp import NO_ACTION
from mdpkit.model.types import ROUNDOFF, Floats, Integers
from mdpkit.planning import horizon
from mdpkit.planning.request import Request
from mdpkit.planning.settings import check_count
from mdpkit.planning.solution import Solution
from mdpkit.scale.dynamics import Dynamics
from mdpkit.scale.outline import Outline


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LargeSolution(Solution):
    """A state may also be given by its variables, as in `solution.value(stock=3, season=0)`."""

    model: Outline  # type: ignore[assignment]

    def value(self, state: Any = None, /, **variables: int) -> float:
        return super().value(variables or state)

    def action(self, state: Any = None, /, **variables: int) -> Any:
        return super().action(variables or state)

    def q_values(self, state: Any = None, /, **variables: int) -> dict[Any, float]:
        if self.gain is not None:
            return super().q_values(variables or state)
        return self._backed_up(variables or state)[0]

    def optimal_actions(self, state: Any = None, /, **variables: int) -> list[Any]:
        state = variables or state
        if self.gain is not None:
            return super().optimal_actions(state)
        (q, size), sign, chosen = self._backed_up(state), self.model.sign, self.action(state)
        best = max((sign * value for value in q.values()), default=0.0)
        least = best - 2 * (self._discount * self.error_bound + ROUNDOFF * size)
        return [action for action, value in q.items() if sign * value >= least or action == chosen]

    @property
    def start_value(self) -> float:
        if self.gain is not None or self.model.given_start is not None:
            return super().start_value
        acting = self.policy != NO_ACTION
        return float(self.values.mean(where=acting)) if acting.any() else 0.0

    def _repr_html_(self) -> None:  # type: ignore[override]
        """A notebook shows the plain text, since a picture would need the whole model."""

    def _backed_up(self, state: Any) -> tuple[dict[Any, float], float]:
        """Q by action, and its rounding error in units of `ROUNDOFF`."""
        block, q, size = self.model.block_of(state), {}, 0.0
        for pair, action in enumerate(block.pair_actions.tolist()):
            if action != NO_ACTION:
                row = slice(*block.first_transition[pair : pair + 2])
                ahead = self._values_ahead[block.next_states[row]]
                value = float(block.rewards[pair] + self._discount * (block.probabilities[row] @ ahead))
                q[self.model.actions[action]] = value
                size = max(size, (len(ahead) + 2) * 2 * float(np.abs(ahead).max()))
        return q, size


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LargeHorizonSolution(LargeSolution, horizon.HorizonSolution):
    def at(self, step: int) -> horizon.HorizonSolution:
        if self.kept_values is None and self.horizon * len(self.values) > horizon.WORTH_KEEPING:
            check_count(step, "step", least=0, most=self.horizon - 1)
            return self._solved_again(self.horizon - step, all_steps=False)
        return for_model(super().at(step), self.model)  # type: ignore[return-value]

    @cached_property
    def _schedule(self) -> tuple[Floats, Integers, float]:
        if self.kept_values is None:
            return self._solved_again(self.horizon, all_steps=True)._schedule
        return super()._schedule

    def _solved_again(self, steps: int, *, all_steps: bool) -> horizon.HorizonSolution:
        from mdpkit.scale.solving import solve

        if not isinstance(self.model, Dynamics):
            raise ModelError("the later steps were not kept; solve with all_steps=True")
        request = Request(horizon=steps, terminal_values=self.terminal_values, all_steps=all_steps)
        return solve(self.model, request)  # type: ignore[return-value]


def for_model(solution: Solution, model: Any) -> Solution:
    """The same numbers, as a solution of the model that the user gave."""
    in_steps = isinstance(solution, horizon.HorizonSolution)
    if isinstance(model, Outline):
        kind: Any = LargeHorizonSolution if in_steps else LargeSolution
    else:
        kind = horizon.HorizonSolution if in_steps else Solution
    numbers = {field.name: getattr(solution, field.name) for field in fields(solution)}
    return kind(**{**numbers, "model": model})  # type: ignore[no-any-return]
