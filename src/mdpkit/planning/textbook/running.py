"""Run a textbook method: when it stops, and which of its steps are shown."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from mdpkit.errors import ModelError, NotConverged
from mdpkit.model.mdp import MDP
from mdpkit.planning.driver import check_positive
from mdpkit.planning.settings import check_count
from mdpkit.planning.textbook.problem import Problem
from mdpkit.planning.textbook.step import Lookahead, Step

MOST_SWEEPS = 1_000_000  # unless the caller sets a count; reaching it is an error
ROUNDS = {"sweep", "improve", "solve"}
SWEEPS = {*ROUNDS, "evaluation sweep"}
SHOWN = {"round": ROUNDS, "phase": {*ROUNDS, "evaluate"}, "sweep": SWEEPS, "state": SWEEPS}


class Method(ABC):
    """The settings of a textbook method, which are immutable and serve for any model."""

    name: ClassVar[str]

    @abstractmethod
    def steps(self, problem: Problem) -> Iterator[Step]:
        """Every step, from the "start" to the one marked `last`."""


class Stopping:
    """Decides whether a sweep or round is the last."""

    def __init__(self, problem: Problem, threshold: float | None, most: int | None) -> None:
        self.threshold, self.most = threshold, most
        self.least_change, self.waited = math.inf, 0
        self.patience = 100 + 10 / (1 - problem.discount) if problem.discount < 1 else math.inf
        if most is None:
            problem.require_finite_values()

    def judged(self, step: Step, change: float) -> Step:
        """The step, marked `last` if it meets the threshold, or with none the tolerance."""
        met = step.converged if self.threshold is None else change < self.threshold
        if met or step.iteration == self.most:
            return replace(step, last=True)
        if self.most is None:
            self.waited = 0 if change < self.least_change else self.waited + 1
            self.least_change = min(change, self.least_change)
            if change == 0 or self.waited > self.patience:  # more sweeps cannot help
                return finished(step, must_converge=self.threshold is None)
            check_patience(step, step.iteration)
        return step


def finished(step: Step, *, must_converge: bool) -> Step:
    """The last step of a method that can get no further."""
    if must_converge and not step.converged:
        raise NotConverged(
            f"{step.solution().method} came to rest with an error bound of {step.error_bound:.3g}, short of "
            "the tolerance; give a larger tol, or solve with no method",
            step.solution(),
        )
    return replace(step, last=True)


def check_patience(step: Step, sweeps: int) -> None:
    if sweeps >= MOST_SWEEPS:
        raise NotConverged(
            f"after {sweeps:,} sweeps the values still change by {step.change:.3g}, with an error bound of "
            f"{step.error_bound:.3g}; solve with no method, or set your own limit on the sweeps",
            step.solution(),
        )


def check_limits(threshold: float | None, most: int | None, name: str) -> None:
    check_positive(threshold, "threshold", zero=True)
    if most is not None:
        check_count(most, name)


def stages(model: MDP, method: Method, tol: float | None, time_limit: float | None) -> Iterator[Step]:
    """Steps for `drive`: each round, and enough of a long evaluation to watch the clock."""
    for step in _steps(model, method, tol, time_limit):
        if step.kind in ROUNDS or step.last or step.evaluation_sweeps % 64 == 63:
            yield step


def iterate(model: MDP, method: Method, tol: float | None, each: str, start: bool) -> Iterator[Step]:
    """The steps that `each` asks for. Bad input is refused at once, not at the first step."""
    if each not in SHOWN:
        raise ModelError(f"each is {each!r}; it must be one of {', '.join(map(repr, SHOWN))}")
    steps = _steps(model, method, tol, None)
    first = next(steps)

    def shown() -> Iterator[Step]:
        if start:
            yield first
        for step in steps:
            if step.kind == "evaluate" and each in ("sweep", "state") and step.evaluation_sweeps == 0:
                yield step  # an exact evaluation has no sweeps to show instead
            elif step.kind in SHOWN[each]:
                yield from _state_by_state(step) if each == "state" else [step]

    return shown()


def _steps(model: MDP, method: Method, tol: float | None, time_limit: float | None) -> Iterator[Step]:
    if not isinstance(method, Method):
        raise ModelError(
            f"the method is {method!r}; give one such as mk.ValueIteration() or mk.PolicyIteration()"
        )
    check_positive(tol, "tol")
    return method.steps(Problem(model, method.name, tol, time_limit))


def _state_by_state(step: Step) -> Iterator[Step]:
    """Replay a sweep one update at a time. Any other step is shown whole."""
    if step._source is None:
        yield step
        return
    before = step._before
    for state in range(len(step._source)):
        yield (part := replace(partway(step, state), _before=before))
        before = part._ahead


def partway(step: Step, state: int) -> Step:
    """A sweep as it stood just after it updated the state at this position. Any other step stays whole."""
    model, old = step.model, step._source
    if old is None:
        return step
    if state == len(old) - 1:
        return replace(step, state=state)
    evaluating = step.kind == "evaluation sweep"
    costs = np.where(model.terminal, len(model.actions), np.diff(model.first_pair))[state + 1 :]
    values = np.concatenate((step._values[: state + 1], old[state + 1 :]))
    return replace(
        step,
        state=state,
        change=float(np.abs(values - old).max()),
        backups=step.backups - (len(costs) if evaluating else int(costs.sum())),
        last=False,
        _values=values,
        _ahead=Lookahead(step._ahead.problem, values, step._ahead.choices if evaluating else None),
        _swept=None,
    )
