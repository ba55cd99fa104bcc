"""Policy iteration: evaluate a policy, make it greedy in its own values, and repeat."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.planning.driver import check_positive
from mdpkit.planning.settings import check_count
from mdpkit.planning.textbook.problem import Problem
from mdpkit.planning.textbook.running import Method, Stopping, check_limits, check_patience, finished
from mdpkit.planning.textbook.step import Step
from mdpkit.planning.textbook.worksheet import Worksheet


@dataclass(frozen=True)
class PolicyIteration(Method):
    """Howard's method. Sutton and Barto, section 4.3. It stops when a round changes no action.

    Evaluation is exact, or with a `threshold` it sweeps until the change is under that: from the last
    round's values if `warm_start`, else from `initial_values` again. The first policy is
    `initial_policy`, or greedy in `initial_values`. An action gives way only to a better one.
    """

    name = "policy iteration"

    threshold: float | None = None
    _: KW_ONLY
    initial_policy: Any = None
    initial_values: Any = None
    warm_start: bool = True
    max_rounds: int | None = None

    def __post_init__(self) -> None:
        check_positive(self.threshold, "threshold")
        if not self.warm_start and self.threshold is None:
            raise ModelError(
                "exact evaluation has no start, warm or cold; give a `threshold` to evaluate by sweeps"
            )
        check_limits(None, self.max_rounds, "max_rounds")

    def steps(self, problem: Problem) -> Iterator[Step]:
        sheet = Worksheet(problem, self.initial_values)
        sheet.adopt(self.initial_policy)
        yield sheet.start()
        yield from self.rounds(sheet)

    def rounds(self, sheet: Worksheet) -> Iterator[Step]:
        exact, tried = self.threshold is None, set()
        while True:
            tried.add(sheet.fingerprint)
            sheet.begin_round(warm_start=self.warm_start or exact)
            yield from self._evaluate(sheet)
            step = sheet.improve()
            # Rough values can lead back to an earlier policy. From a cold start that would go on for ever.
            cycling = (exact or not self.warm_start) and sheet.fingerprint in tried
            if step.policy_changes == 0 or cycling or step.iteration == self.max_rounds:
                yield finished(step, must_converge=exact and self.max_rounds is None)
                return
            yield step

    def _evaluate(self, sheet: Worksheet) -> Iterator[Step]:
        if self.threshold is None:
            yield sheet.evaluate_exactly()
            return
        yield (step := sheet.evaluation_sweep())
        while step.change >= self.threshold:
            check_patience(step, step.evaluation_sweeps)
            yield (step := sheet.evaluation_sweep())
        yield sheet.evaluated()


@dataclass(frozen=True)
class ModifiedPolicyIteration(Method):
    """Policy iteration with a fixed number of evaluation `sweeps` a round. Puterman, section 6.5.

    With one sweep its values are those of value iteration. It stops when an improvement finds
    max|T V - V| under `threshold`, or with no threshold when the error bound is within the tolerance.
    """

    name = "modified policy iteration"

    threshold: float | None = None
    _: KW_ONLY
    sweeps: int = 20
    initial_policy: Any = None
    initial_values: Any = None
    max_rounds: int | None = None

    def __post_init__(self) -> None:
        check_count(self.sweeps, "sweeps")
        check_limits(self.threshold, self.max_rounds, "max_rounds")

    def steps(self, problem: Problem) -> Iterator[Step]:
        sheet = Worksheet(problem, self.initial_values)
        sheet.adopt(self.initial_policy)
        stopping = Stopping(problem, self.threshold, self.max_rounds)
        yield (step := sheet.start())
        while not step.last:
            sheet.begin_round()
            for _ in range(self.sweeps):
                yield sheet.evaluation_sweep()
            yield sheet.evaluated()
            step = sheet.improve()
            if sheet.residual or not step.policy_changes or step.iteration == self.max_rounds:
                step = stopping.judged(step, sheet.residual)  # else it found a free loop that T cannot see
            yield step
