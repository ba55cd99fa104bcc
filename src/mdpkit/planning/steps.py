"""One moment in a textbook method. Whatever costs another backup is computed only if it is asked for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from mdpkit.model.arrays import Floats, Indices, Integers, read_only
from mdpkit.model.mdp import MDP
from mdpkit.model.transitions import Transitions
from mdpkit.planning.accuracy import Accuracy
from mdpkit.planning.bounds import Residual
from mdpkit.planning.driver import Iterate, Stats, stats_so_far
from mdpkit.planning.operator import BellmanOperator
from mdpkit.planning.proper_policies import TotalRewardOperator
from mdpkit.planning.results import Solution, ValueFunction

Kind = Literal["start", "sweep", "evaluation sweep", "evaluate", "improve", "solve"]


class Lookahead:
    """One backup of some values, and a policy: the given `choices`, or else the greedy ones."""

    def __init__(
        self,
        T: BellmanOperator,
        values: Floats,
        choices: Indices | None = None,
        residual: Residual | None = None,
        q: Floats | None = None,
    ) -> None:
        self.T, self.values, self._choices, self._residual, self._q = T, values, choices, residual, q

    @property
    def q(self) -> Floats:
        if self._q is None:
            self._q = self.T.q(self.values)
        return self._q

    @property
    def choices(self) -> Indices:
        return self._greedy[0] if self._choices is None else self._choices

    @property
    def residual(self) -> Residual:
        return self._residual or self._greedy[1]

    @cached_property
    def _greedy(self) -> tuple[Indices, Residual]:
        backup = self.T.greedy(self.values)
        return backup.choices, backup.residual


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Step(ValueFunction):
    """What `iterate` yields. Its arrays never change, and it does not keep earlier steps alive.

    Its `q` is r + discount * P `values`, except in Q-iteration, where it is the iterate itself. Its `policy`
    is greedy in `q`, except during an evaluation, when it is the policy being evaluated.

    Examples
    --------
    >>> import mdpkit as mk
    >>> next(mk.iterate(mk.worlds.circle(), mk.ValueIteration()))
    Step('sweep' 1, change=4096, backups=16)
    """

    model: MDP
    values: Floats
    kind: Kind
    iteration: int  # the sweep of value iteration or the round of policy iteration, from 1
    change: float  # the max-norm change that this step made; of a whole round, for "improve"
    backups: int  # single-action backups so far
    evaluation_sweeps: int  # so far in this round
    state: int | None = None  # the position of the state just updated, when stepping state by state
    last: bool = False
    _accuracy: Accuracy
    _seconds: float
    _ahead: Lookahead  # gives Q and the policy
    _before: Lookahead
    _source: Floats | None = None  # what a sweep started from
    _swept: Residual | None = None  # its residual, if that bounds the error
    _in_place: bool = False

    @cached_property
    def policy(self) -> Integers:
        return read_only(self.model.pair_actions.take(self._ahead.choices))

    @cached_property
    def policy_changes(self) -> int:
        """The number of states whose action this step changed."""
        return int(np.count_nonzero(self._ahead.choices != self._before.choices))

    @cached_property
    def inputs(self) -> Floats:
        """The values that the last update read: `explain(model, state, step.inputs)` shows that update."""
        inputs = (self.values if self._source is None else self._source).copy()
        if self._in_place and self.state is not None:
            inputs[: self.state] = self.values[: self.state]
        return read_only(inputs)

    @property
    def error_bound(self) -> float:
        """A proven bound on max|values - V*|."""
        return self._judged[0]

    @property
    def converged(self) -> bool:
        """Whether `error_bound` is within the tolerance, whatever threshold stops the method."""
        return self._judged[1]

    def solution(self) -> Solution:
        """This step as the result of `solve`."""
        T, choices, method = self._ahead.T, self._ahead.choices, self._accuracy.method
        if isinstance(T, TotalRewardOperator) and self.error_bound < np.inf:
            choices = T.earning(choices, self.values, self.error_bound)
        return Solution(
            model=self.model,
            values=self.values.copy(),
            policy=T.actions_of(choices),
            error_bound=self.error_bound,
            converged=self.converged,
            iterations=self.iteration,
            method=method,
            stats=Stats(
                methods=(method, *stats_so_far()["methods"]), backups=self.backups, seconds=self._seconds
            ),
        )

    def as_iterate(self) -> Iterate[Solution]:
        return Iterate(self.error_bound, self.solution)

    def partway(self, state: int) -> Step:
        """A sweep as it stood just after it updated the state at this position.

        Any other step stays whole.
        """
        model, old = self.model, self._source
        if old is None:
            return self
        if state == len(old) - 1:
            return replace(self, state=state)
        evaluating = self.kind == "evaluation sweep"
        costs = np.where(model.terminal, len(model.actions), np.diff(model.first_pair))[state + 1 :]
        values = np.concatenate((self.values[: state + 1], old[state + 1 :]))
        return replace(
            self,
            values=read_only(values),
            state=state,
            change=float(np.abs(values - old).max()),
            backups=self.backups - (len(costs) if evaluating else int(costs.sum())),
            last=False,
            _ahead=Lookahead(self._ahead.T, values, self._ahead.choices if evaluating else None),
            _swept=None,
        )

    def state_by_state(self) -> Iterator[Step]:
        """A sweep replayed one update at a time. Any other step is shown whole."""
        before = self._before
        for state in range(1 if self._source is None else len(self.values)):
            yield (part := replace(self.partway(state), _before=before))
            before = part._ahead

    @cached_property
    def _judged(self) -> tuple[float, bool]:
        residual = self._swept or self._ahead.residual
        error, converged = self._accuracy.of(self.values, residual, backed_up=self._swept is not None)
        if self.model.discount == 1 and self._ahead.values is self._source:  # Q lags behind its maximum
            converged &= self._accuracy.of(self._ahead.values, residual, backed_up=False)[1]
        return error, converged

    @property
    def _values_ahead(self) -> Floats:
        return self._ahead.values

    def _q(self, rows: Transitions, states: slice) -> Floats:
        return self._ahead.q

    def __repr__(self) -> str:
        return f"Step({self.kind!r} {self.iteration}, change={self.change:.6g}, backups={self.backups})"
