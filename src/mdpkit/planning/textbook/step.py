"""One moment in a textbook method. Whatever costs another backup is computed only if it is asked for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from mdpkit.model.display import Displayed
from mdpkit.model.mdp import MDP
from mdpkit.model.parsing import Result
from mdpkit.model.types import Flags, Floats, Indices, Integers, read_only
from mdpkit.planning.backup import Change, action_values
from mdpkit.planning.greedy import greedy, q_table, signed, tied_pairs
from mdpkit.planning.solution import Solution
from mdpkit.planning.textbook.problem import Problem

Kind = Literal["start", "sweep", "evaluation sweep", "evaluate", "improve", "solve"]


class Lookahead:
    """One backup of some values, and a policy: the given `choices`, or else the greedy ones."""

    def __init__(
        self,
        problem: Problem,
        values: Floats,
        choices: Indices | None = None,
        change: Change | None = None,
        q: Floats | None = None,
    ) -> None:
        self.problem, self.values, self._choices, self._change, self._q = problem, values, choices, change, q

    @property
    def q(self) -> Floats:
        if self._q is None:
            self._q = action_values(self.problem.model.rows, self.problem.discount, self.values)
        return self._q

    @property
    def choices(self) -> Indices:
        return self._greedy[0] if self._choices is None else self._choices

    @property
    def change(self) -> Change:
        return self._change or self._greedy[1]

    @cached_property
    def _greedy(self) -> tuple[Indices, Change]:
        return greedy(self.problem.model, self.problem.bellman, self.values)


@dataclass(frozen=True, eq=False, repr=False)
class Step(Result, Displayed):
    """What `iterate` yields. Its arrays never change, and it does not keep earlier steps alive."""

    kind: Kind
    iteration: int  # the sweep of value iteration or the round of policy iteration, from 1
    change: float  # the max-norm change that this step made; of a whole round, for "improve"
    backups: int  # single-action backups so far
    evaluation_sweeps: int  # so far in this round
    _values: Floats
    _ahead: Lookahead  # gives Q and the policy
    _before: Lookahead
    _source: Floats | None = None  # what a sweep started from
    _swept: Change | None = None  # its change, if that bounds the error
    _in_place: bool = False
    state: int | None = None  # the position of the state just updated, when stepping state by state
    last: bool = False

    @property
    def model(self) -> MDP:
        return self._ahead.problem.model

    @cached_property
    def values(self) -> Floats:
        return read_only(signed(self.model, self._values))

    @cached_property
    def q(self) -> Floats:
        """R + discount * P `values`, by state and action. In Q-iteration it is the iterate itself."""
        return read_only(q_table(self.model, self._ahead.q))

    @cached_property
    def policy(self) -> Integers:
        """Greedy in `q`, except during an evaluation, when it is the policy being evaluated."""
        return read_only(self.model.pair_actions.take(self._ahead.choices))

    @cached_property
    def policy_changes(self) -> int:
        """The number of states whose action this step changed."""
        return int(np.count_nonzero(self._ahead.choices != self._before.choices))

    @cached_property
    def greedy_pairs(self) -> Flags:
        """For each pair, whether it is best in `q` or tied with the best within rounding."""
        return read_only(
            tied_pairs(self.model, self._ahead.problem.discount, self._ahead.values, self._ahead.q)
        )

    @cached_property
    def inputs(self) -> Floats:
        """The values that the last update read: `explain(model, state, step.inputs)` shows that update."""
        inputs = signed(self.model, self._values if self._source is None else self._source)
        if self._in_place and self.state is not None:
            inputs[: self.state] = self.values[: self.state]
        return read_only(inputs)

    @property
    def error_bound(self) -> float:
        """A proven bound on max|values - V*|."""
        return self._accuracy[0]

    @property
    def converged(self) -> bool:
        """Whether `error_bound` is within the tolerance, whatever threshold stops the method."""
        return self._accuracy[1]

    def value(self, state: Any) -> float:
        return float(self.values[self.model.states.index(state)])

    def action(self, state: Any) -> Any:
        """The policy's action in a state, or None if the state is terminal."""
        action = int(self.policy[self.model.states.index(state)])
        return None if action < 0 else self.model.actions[action]

    def q_values(self, state: Any) -> dict[Any, float]:
        q = signed(self.model, self._ahead.q[self.model.pairs_of(self.model.states.index(state))])
        return dict(zip(self.model.available(state), q.tolist(), strict=False))

    def greedy_actions(self, state: Any) -> list[Any]:
        """The best action in `q`, and those tied with it."""
        tied = self.greedy_pairs[self.model.pairs_of(self.model.states.index(state))]
        return [action for action, best in zip(self.model.available(state), tied, strict=False) if best]

    def solution(self) -> Solution:
        """This step as the result of `solve`."""
        model, problem, choices = self.model, self._ahead.problem, self._ahead.choices
        if problem.loops and self.error_bound < np.inf:
            choices = problem.loops.earning(choices, self._values, self.error_bound)
        return Solution(
            model=model,
            values=signed(model, self._values),
            policy=model.pair_actions.take(choices),
            error_bound=self.error_bound,
            converged=bool(self.converged),
            iterations=self.iteration,
            method=problem.method,
        )

    @cached_property
    def _accuracy(self) -> tuple[float, bool]:
        problem, change = self._ahead.problem, self._swept or self._ahead.change
        error, converged = problem.accuracy(self._values, change, backed_up=self._swept is not None)
        if problem.discount == 1 and self._ahead.values is not self._values:  # Q may lag behind its maximum
            converged &= problem.accuracy(self._ahead.values, change, backed_up=False)[1]
        return error, converged

    def __repr__(self) -> str:
        return f"Step({self.kind!r} {self.iteration}, change={self.change:.6g}, backups={self.backups})"
