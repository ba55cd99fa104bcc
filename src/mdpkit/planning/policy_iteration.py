"""Policy iteration: evaluate a policy, make it greedy in its own values, and repeat.

    evaluate:  solve V = r_π + discount * P_π V, which is V = T_π V
    improve:   π(s) <- argmax over a of  r(s, a) + discount * Σ P(s' | s, a) V(s')

Howard, 1960; Puterman, sections 6.4 and 6.5; Sutton and Barto, section 4.3.
"""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats
from mdpkit.model.checks import check_positive
from mdpkit.model.parsing import Values
from mdpkit.model.policy import Policy, PolicyLike
from mdpkit.planning.fast.exact_evaluation import ExactEvaluation
from mdpkit.planning.methods import Method
from mdpkit.planning.operator import BellmanOperator
from mdpkit.planning.step_log import StepLog, last
from mdpkit.planning.steps import Step


@dataclass(frozen=True)
class PolicyIteration(Method):
    """Howard's method. An action gives way only to a better one, and it stops when none does.

    Parameters
    ----------
    threshold : float, optional
        Evaluate by sweeps, until the change is under this. By default evaluation is exact.
    initial_policy : policy, optional
        By default greedy in `initial_values`.
    initial_values : float, array, mapping or result, optional
    warm_start : bool
        Whether sweeps begin from the last round's values, or from `initial_values` again.
    max_rounds : int, optional

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.solve(mk.worlds.walker(), mk.PolicyIteration()).action("3,1")
    'left'
    """

    threshold: float | None = None
    _: KW_ONLY
    initial_policy: PolicyLike = None
    initial_values: Values | None = None
    warm_start: bool = True
    max_rounds: int | None = None

    name = "policy iteration"

    def steps(self, T: BellmanOperator, log: StepLog) -> Iterator[Step]:
        V = T.values(self.initial_values, "initial_values")
        policy = log.first_policy(self.initial_policy, V)
        yield log.start(V, policy)
        yield from self.rounds(T, log, policy, V)

    def rounds(self, T: BellmanOperator, log: StepLog, policy: Policy, V: Floats) -> Iterator[Step]:
        evaluate, first_values = ExactEvaluation(T), V
        while True:
            if self.threshold is None:
                V, error = evaluate(policy, V)
            else:
                V, error, change = V if self.warm_start else first_values, 0.0, math.inf
                while change >= self.threshold:
                    backup = T.apply_policy(policy, V)
                    V, change = backup.values, backup.residual.norm
                    yield log.evaluation_sweep(backup)
            yield log.evaluation(V)

            improvement = T.greedy(V, keep=policy, slack=error)
            policy, step = improvement.policy, log.improvement(improvement)
            # Rough values can lead back to an earlier policy. From a cold start that would go on for ever.
            cycles = (self.threshold is None or not self.warm_start) and log.policy_recurs()
            if step.policy_changes == 0 or cycles or step.iteration == self.max_rounds:
                yield last(step, must_converge=self.threshold is None and self.max_rounds is None)
                return
            yield step

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(self.threshold, "threshold")
        if not self.warm_start and self.threshold is None:
            raise ModelError(
                "exact evaluation has no start, warm or cold; give a `threshold` to evaluate by sweeps"
            )


@dataclass(frozen=True)
class ModifiedPolicyIteration(Method):
    """Policy iteration with a fixed number of evaluation sweeps (Puterman and Shin, 1978).

    Parameters
    ----------
    threshold : float, optional
        Stop when an improvement finds max|T V - V| under this. By default, when the error bound is
        within the tolerance.
    sweeps : int
        In each round. With one, the values are those of value iteration.
    initial_policy, initial_values, max_rounds
        As for `PolicyIteration`.

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.solve(mk.worlds.hazard(), mk.ModifiedPolicyIteration(sweeps=5)).converged
    True
    """

    threshold: float | None = None
    _: KW_ONLY
    sweeps: int = 20
    initial_policy: PolicyLike = None
    initial_values: Values | None = None
    max_rounds: int | None = None

    name = "modified policy iteration"

    def steps(self, T: BellmanOperator, log: StepLog) -> Iterator[Step]:
        V = T.values(self.initial_values, "initial_values")
        policy = log.first_policy(self.initial_policy, V)
        stop = log.stopping_rule(self.threshold, self.max_rounds)
        yield (step := log.start(V, policy))
        while not step.last:
            for _ in range(self.sweeps):
                backup = T.apply_policy(policy, V)
                V = backup.values
                yield log.evaluation_sweep(backup)
            yield log.evaluation(V)

            improvement = T.greedy(V, keep=policy)
            policy = improvement.policy
            yield (step := stop(log.improvement(improvement)))
