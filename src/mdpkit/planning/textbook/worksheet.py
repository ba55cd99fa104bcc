"""The operations that the textbook methods are made of. Each does its work, counts it, and returns a step."""

import math
from typing import Any

import numpy as np

from mdpkit.jit import kernel
from mdpkit.model.parsing import state_values
from mdpkit.model.policy import as_policy
from mdpkit.model.rows import Rows
from mdpkit.model.types import Floats
from mdpkit.planning.backup import Change, best_action
from mdpkit.planning.greedy import greedy
from mdpkit.planning.textbook.exact import ExactEvaluation
from mdpkit.planning.textbook.problem import Problem
from mdpkit.planning.textbook.step import Kind, Lookahead, Step


class Worksheet:
    """The current values and policy of a run. An array is never changed once a step holds it."""

    def __init__(self, problem: Problem, initial_values: Any) -> None:
        self.problem, self.model, self.bellman = problem, problem.model, problem.bellman
        self.values = self.model.sign * state_values(
            self.model.states, initial_values, "initial_values", partial=True
        )
        self.ahead = Lookahead(problem, self.values)
        self.iteration = self.backups = self.evaluation_sweeps = 0
        self.tie_slack = self._round_change = 0.0
        self._initial = self._round_began = self.values
        self._exact = ExactEvaluation(problem)
        self._scratch = np.zeros(len(self.values), np.uint32)
        # Books give a terminal state every action, so that a sweep is S * A backups.
        terminals = int(np.count_nonzero(self.model.terminal)) if self.model.has_terminals else 0
        self._sweep_cost = len(self.model.rewards) + terminals * (len(self.model.actions) - 1)

    def start(self) -> Step:
        return self._step("start", math.inf, self.ahead)

    def sweep(self, *, in_place: bool = False) -> Step:
        """V(s) <- max over a of Q(s, a), for every state."""
        old, size, swept = self._back_up(in_place)
        ahead = Lookahead(self.problem, self.values)
        return self._step("sweep", size, ahead, _source=old, _swept=swept, _in_place=in_place)

    def q_sweep(self) -> Step:
        """Q(s, a) <- r(s, a) + discount * E[max over a' of Q(s', a')]."""
        old, _, swept = self._back_up(in_place=False)
        ahead = Lookahead(self.problem, old)
        size = float(np.abs(ahead.q - self.ahead.q).max())
        return self._step("sweep", size, ahead, _source=old, _swept=swept)

    def solved(self, values: Floats) -> Step:
        """Take up values that were found in one go."""
        change, self.values = float(np.abs(values - self.values).max()), values
        self.iteration += 1
        return self._step("solve", change, Lookahead(self.problem, values))

    def adopt(self, policy: Any) -> None:
        """Take up a first policy, or with None the greedy one."""
        choices = (
            self.ahead.choices
            if policy is None
            else as_policy(self.model, policy).deterministic("initial_policy")
        )
        if self.problem.loops:
            self.problem.require_finite_values()
            choices = self.problem.loops.first_policy(choices, warn=policy is not None)
        self.ahead = Lookahead(self.problem, self.values, choices)

    def begin_round(self, *, warm_start: bool = True) -> None:
        self.iteration, self.evaluation_sweeps, self._round_began = self.iteration + 1, 0, self.values
        if not warm_start:
            self.values = self._initial
        if self.problem.loops:  # sweeps would leave a loop that pays nothing at any value
            self.values = np.where(self.problem.loops.idle(self.ahead.choices), 0.0, self.values)

    def evaluation_sweep(self) -> Step:
        """V(s) <- Q(s, policy(s)), for every state."""
        old, self.values, choices = self.values, np.empty_like(self.values), self.ahead.choices
        change = self.bellman.follow(old, self.values, choices)
        self.backups += len(old)
        self.evaluation_sweeps += 1
        ahead = Lookahead(self.problem, self.values, choices)
        return self._step("evaluation sweep", max(change.high, -change.low), ahead, _source=old)

    def evaluate_exactly(self) -> Step:
        """Solve V = R + discount * P V for the policy."""
        self.values, self.tie_slack = self._exact.values(self.ahead.choices, self.values)
        return self.evaluated()

    def evaluated(self) -> Step:
        """The end of an evaluation."""
        self._round_change = float(np.abs(self.values - self._round_began).max())
        ahead = Lookahead(self.problem, self.values, self.ahead.choices)
        return self._step("evaluate", self._round_change, ahead)

    def improve(self) -> Step:
        """policy(s) <- argmax over a of Q(s, a), where that is better than the action it has."""
        old = self.ahead.choices
        choices, change = greedy(self.model, self.bellman, self.values, old, self.tie_slack)
        if self.problem.loops:
            choices = self.problem.loops.improved(old, choices, self.values)
        self.backups += self._sweep_cost
        return self._step(
            "improve", self._round_change, Lookahead(self.problem, self.values, choices, change)
        )

    @property
    def fingerprint(self) -> int:
        """Tells one policy from another."""
        return hash(self.ahead.choices.tobytes())

    @property
    def residual(self) -> float:
        """max|T V - V|."""
        return max(self.ahead.change.high, -self.ahead.change.low)

    def _back_up(self, in_place: bool) -> tuple[Floats, float, Change]:
        old = self.values
        self.iteration += 1
        self.backups += self._sweep_cost
        if in_place:
            self.values = old.copy()
            most, size = _sweep_in_place(self.model.rows, self.problem.discount, self.values)
            return old, most, Change(-most, most, size, 0)  # the bound holds for the max-norm only
        self.values = np.empty_like(old)
        change = self.bellman.backup(old, self.values, self._scratch)
        return old, max(change.high, 0.0 - change.low), change

    def _step(self, kind: Kind, change: float, ahead: Lookahead, **sweep: Any) -> Step:
        before, self.ahead = self.ahead, ahead
        counts = self.backups, self.evaluation_sweeps
        return Step(kind, self.iteration, change, *counts, self.values, ahead, before, **sweep)


@kernel
def _sweep_in_place(rows: Rows, discount: float, values: Floats) -> tuple[float, float]:
    """Back up the states in order, each from the newest values. Returns the greatest change and value."""
    most, size = 0.0, 0.0
    for state in range(len(values)):
        old = values[state]
        values[state] = new = best_action(rows, state, discount, values)[0]
        most, size = max(most, abs(new - old)), max(size, max(abs(old), abs(new)))
    return most, size
