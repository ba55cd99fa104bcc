"""Run a textbook method, to its end or step by step."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from mdpkit.errors import ModelError
from mdpkit.model.checks import check_choice, check_count, check_positive
from mdpkit.model.mdp import MDP
from mdpkit.model.validation import checked_flag
from mdpkit.planning.accuracy import Accuracy
from mdpkit.planning.driver import Iterate
from mdpkit.planning.operator import BellmanOperator
from mdpkit.planning.proper_policies import TotalRewardOperator
from mdpkit.planning.results import Solution
from mdpkit.planning.step_log import StepLog
from mdpkit.planning.steps import Step

ROUNDS = {"sweep", "improve", "solve"}
SWEEPS = {*ROUNDS, "evaluation sweep"}
SHOWN = {"round": ROUNDS, "phase": {*ROUNDS, "evaluate"}, "sweep": SWEEPS, "state": SWEEPS}


class Method(ABC):
    """The settings of a textbook method, which are immutable and serve for any model."""

    name: ClassVar[str]

    @abstractmethod
    def steps(self, T: BellmanOperator, log: StepLog) -> Iterator[Step]:
        """Every step, from the "start" to the one marked `last`."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name == "threshold":
                check_positive(value, name, zero=True)
            elif name == "sweeps" or (name in ("max_sweeps", "max_rounds") and value is not None):
                check_count(value, name)
            elif name in ("in_place", "warm_start"):
                checked_flag(value, name)


def iterates(
    model: MDP, method: Method, tol: float | None, time_limit: float | None
) -> Iterator[Iterate[Solution]]:
    """For `drive`: each round, and enough of a long evaluation to watch the clock."""
    for step in _steps(model, method, tol, time_limit):
        if step.kind in ROUNDS or step.last or step.evaluation_sweeps % 64 == 63:
            yield step.as_iterate()


def shown_steps(model: MDP, method: Method, tol: float | None, each: str, start: bool) -> Iterator[Step]:
    """The steps that `each` asks for. Bad input is refused at once, not at the first step."""
    check_choice(each, SHOWN, "each")
    steps = _steps(model, method, tol, None)
    first = next(steps)

    def shown() -> Iterator[Step]:
        if start:
            yield first
        for step in steps:
            if step.kind == "evaluate" and each in ("sweep", "state") and step.evaluation_sweeps == 0:
                yield step  # an exact evaluation has no sweeps to show instead
            elif step.kind in SHOWN[each]:
                yield from step.state_by_state() if each == "state" else [step]

    return shown()


def _steps(model: MDP, method: Method, tol: float | None, time_limit: float | None) -> Iterator[Step]:
    if not isinstance(method, Method):
        raise ModelError(
            f"the method is {method!r}; give one such as mk.ValueIteration() or mk.PolicyIteration()"
        )
    T = TotalRewardOperator(model) if model.discount == 1 else BellmanOperator(model)  # type: ignore[abstract]
    return method.steps(T, StepLog(T, Accuracy(T, method.name, tol, time_limit)))
