"""The bookkeeping of a textbook method: it counts the work, makes the steps, and says when to stop."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mdpkit.errors import NotConverged
from mdpkit.jit.state import working_time
from mdpkit.model.arrays import Floats, read_only
from mdpkit.model.policy import Policy, PolicyLike
from mdpkit.planning.accuracy import Accuracy
from mdpkit.planning.backup import first_by_state
from mdpkit.planning.bounds import Residual
from mdpkit.planning.operator import Backup, BellmanOperator
from mdpkit.planning.proper_policies import TotalRewardOperator
from mdpkit.planning.steps import Kind, Lookahead, Step

MAX_SWEEPS = 1_000_000  # unless the caller sets a count; reaching it is an error


class StepLog:
    """Is told each result of a method, and returns it as a `Step`."""

    def __init__(self, T: BellmanOperator, accuracy: Accuracy) -> None:
        self.T, self.model, self.accuracy, self.began = T, T.model.stored(), accuracy, working_time()
        self.iteration = self.backups = self.evaluation_sweeps = 0
        self.in_round, self.round_change, self.tried = False, 0.0, set[int]()
        # Books give a terminal state every action, so that a sweep is S * A backups.
        terminals = int(np.count_nonzero(self.model.terminal)) if self.model.has_terminals else 0
        self.sweep_cost = T.pairs + terminals * (len(self.model.actions) - 1)

    def first_policy(self, given: PolicyLike, values: Floats) -> Policy:
        """The given policy or the greedy one, led out of any loop in which it would have no values."""
        T = self.T
        choices = T.greedy(values).choices if given is None else T.choices_of(given, "initial_policy")
        if isinstance(T, TotalRewardOperator):
            self.accuracy.require_finite_values()
            choices = T.first_policy(choices, warn=given is not None)
        self.ahead = Lookahead(T, values, choices)
        self.policy_recurs()
        return T.policy_of(choices)

    def start(self, values: Floats, policy: Policy | None = None, q: Floats | None = None) -> Step:
        choices = None if policy is None else policy.pairs
        if q is not None:
            choices = first_by_state(self.model.first_pair, q == values[self.model.pair_states])
        self.values, self.ahead = values, Lookahead(self.T, values, choices, q=q)
        return self._step("start", math.inf, values, self.ahead)

    def sweep(self, backup: Backup) -> Step:
        self.iteration, self.backups = self.iteration + 1, self.backups + self.sweep_cost
        ahead, in_place = Lookahead(self.T, backup.values), len(backup.choices) == 0
        return self._step(
            "sweep",
            backup.residual.norm,
            backup.values,
            ahead,
            _source=backup.inputs,
            _swept=backup.residual,
            _in_place=in_place,
        )

    def q_sweep(self, q: Floats, values: Floats) -> Step:
        self.iteration, self.backups = self.iteration + 1, self.backups + self.sweep_cost
        T, old, moved = self.T, self.values, values - self.values
        residual = Residual(float(moved.min()), float(moved.max()), max(T.norm(old), T.norm(values)))
        return self._step(
            "sweep", T.norm(q - self.ahead.q), values, Lookahead(T, old, q=q), _source=old, _swept=residual
        )

    def evaluation_sweep(self, backup: Backup) -> Step:
        self._enter_round()
        self.backups, self.evaluation_sweeps = self.backups + self.T.states, self.evaluation_sweeps + 1
        ahead = Lookahead(self.T, backup.values, backup.choices)
        step = self._step(
            "evaluation sweep", backup.residual.norm, backup.values, ahead, _source=backup.inputs
        )
        _check_patience(step, self.evaluation_sweeps)
        return step

    def evaluation(self, values: Floats) -> Step:
        """The end of an evaluation, exact or by sweeps."""
        self._enter_round()
        self.round_change = self.T.norm(values - self.round_began)
        return self._step(
            "evaluate", self.round_change, values, Lookahead(self.T, values, self.ahead.choices)
        )

    def improvement(self, backup: Backup) -> Step:
        self.backups, self.in_round = self.backups + self.sweep_cost, False
        ahead = Lookahead(self.T, backup.inputs, backup.choices, backup.residual)
        return self._step("improve", self.round_change, backup.inputs, ahead)

    def solution(self, values: Floats) -> Step:
        """Values that were found in one go."""
        self.iteration += 1
        return self._step("solve", self.T.norm(values - self.values), values, Lookahead(self.T, values))

    def policy_recurs(self) -> bool:
        """Whether the latest policy is one that was asked about before."""
        count = len(self.tried)
        self.tried.add(hash(self.ahead.choices.tobytes()))
        return len(self.tried) == count

    def stopping_rule(self, threshold: float | None, most: int | None) -> StoppingRule:
        if most is None:
            self.accuracy.require_finite_values()
        return StoppingRule(self.T.discount, threshold, most)

    def _enter_round(self) -> None:
        if not self.in_round:
            self.iteration, self.evaluation_sweeps = self.iteration + 1, 0
            self.in_round, self.round_began = True, self.values

    def _step(self, kind: Kind, change: float, values: Floats, ahead: Lookahead, **sweep: Any) -> Step:
        before, self.values, self.ahead = self.ahead, values, ahead
        step = object.__new__(Step)  # a frozen class's own constructor takes longer than a small sweep
        vars(step).update(
            model=self.model,
            values=read_only(values),
            kind=kind,
            iteration=self.iteration,
            change=change,
            backups=self.backups,
            evaluation_sweeps=self.evaluation_sweeps,
            _accuracy=self.accuracy,
            _seconds=working_time() - self.began,
            _ahead=ahead,
            _before=before,
            **sweep,
        )
        return step


class StoppingRule:
    """Marks a sweep or round as the last if it meets the threshold, or with none the tolerance."""

    def __init__(self, discount: float, threshold: float | None, most: int | None) -> None:
        self.threshold, self.most = threshold, most
        self.least_change, self.waited = math.inf, 0
        self.patience = 100 + 10 / (1 - discount) if discount < 1 else math.inf

    def __call__(self, step: Step) -> Step:
        change = step._ahead.residual.norm if step.kind == "improve" else step.change
        if step.iteration == self.most:
            return replace(step, last=True)
        if step.kind == "improve" and change == 0 and step.policy_changes:
            return step  # it found a free loop, which T cannot see
        if step.converged if self.threshold is None else change < self.threshold:
            return replace(step, last=True)
        if self.most is None:
            self.waited = 0 if change < self.least_change else self.waited + 1
            self.least_change = min(change, self.least_change)
            if change == 0 or self.waited > self.patience:  # more sweeps cannot help
                return last(step, must_converge=self.threshold is None)
            _check_patience(step, step.iteration)
        return step


def last(step: Step, *, must_converge: bool) -> Step:
    """The last step of a method that can get no further."""
    if must_converge and not step.converged:
        raise NotConverged(
            f"{step.solution().method} came to rest with an error bound of {step.error_bound:.3g}, short of "
            "the tolerance; give a larger tol, or solve with no method",
            step.solution(),
        )
    return replace(step, last=True)


def _check_patience(step: Step, sweeps: int) -> None:
    if sweeps >= MAX_SWEEPS:
        raise NotConverged(
            f"after {sweeps:,} sweeps the values still change by {step.change:.3g}, with an error bound of "
            f"{step.error_bound:.3g}; solve with no method, or set your own limit on the sweeps",
            step.solution(),
        )
