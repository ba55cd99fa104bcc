"""Value iteration and Q-iteration: apply the Bellman backup until little changes."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

from mdpkit.model.policy import pair_values
from mdpkit.planning.greedy import best_by_state, first_by_state
from mdpkit.planning.textbook.problem import Problem
from mdpkit.planning.textbook.running import Method, Stopping, check_limits
from mdpkit.planning.textbook.step import Lookahead, Step
from mdpkit.planning.textbook.worksheet import Worksheet


@dataclass(frozen=True)
class ValueIteration(Method):
    """V(s) <- max over a of r(s, a) + discount * E[V(s')]. Sutton and Barto, section 4.4.

    It stops after the first sweep whose max-norm change is under `threshold`, or with no threshold
    when the error bound is within the tolerance. A sweep reads the last sweep's values, or if
    `in_place` the newest ones, taking the states in order. Values start at `initial_values`, or 0.
    """

    name = "value iteration"

    threshold: float | None = None
    _: KW_ONLY
    max_sweeps: int | None = None
    in_place: bool = False
    initial_values: Any = None

    def __post_init__(self) -> None:
        check_limits(self.threshold, self.max_sweeps, "max_sweeps")

    def steps(self, problem: Problem) -> Iterator[Step]:
        sheet = Worksheet(problem, self.initial_values)
        stopping = Stopping(problem, self.threshold, self.max_sweeps)
        yield (step := sheet.start())
        while not step.last:
            step = sheet.sweep(in_place=self.in_place)
            yield (step := stopping.judged(step, step.change))


@dataclass(frozen=True)
class QIteration(Method):
    """Q(s, a) <- r(s, a) + discount * E[max over a' of Q(s', a')].

    It stops like `ValueIteration`, on the change in Q. Q starts at the table `initial_q`, or 0.
    """

    name = "Q-iteration"

    threshold: float | None = None
    _: KW_ONLY
    max_sweeps: int | None = None
    initial_q: Any = 0.0

    def __post_init__(self) -> None:
        check_limits(self.threshold, self.max_sweeps, "max_sweeps")

    def steps(self, problem: Problem) -> Iterator[Step]:
        model = problem.model
        q = model.sign * pair_values(model, self.initial_q, "initial_q")
        sheet = Worksheet(problem, model.sign * best_by_state(model, q))
        greedy = first_by_state(model, q == sheet.values[model.pair_states])
        sheet.ahead = Lookahead(problem, sheet.values, greedy, q=q)
        stopping = Stopping(problem, self.threshold, self.max_sweeps)
        yield (step := sheet.start())
        while not step.last:
            step = sheet.q_sweep()
            yield (step := stopping.judged(step, step.change))
