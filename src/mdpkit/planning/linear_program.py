"""V* is the least V that no action can improve:

    minimise the sum of V(s), subject to V(s) >= r(s, a) + discount * E[V(s')] for every pair.

The constraints that hold with equality are the optimal actions. Puterman, section 6.9.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mdpkit.model.arrays import Floats
from mdpkit.planning.methods import Method
from mdpkit.planning.operator import BellmanOperator
from mdpkit.planning.policy_iteration import PolicyIteration
from mdpkit.planning.proper_policies import TotalRewardOperator
from mdpkit.planning.step_log import StepLog
from mdpkit.planning.steps import Step

OUT_OF_TIME = 1  # a status of `linprog`


@dataclass(frozen=True)
class LinearProgram(Method):
    """The linear program, solved by SciPy's HiGHS.

    HiGHS works to about 1e-7. If that misses the tolerance, policy iteration, which is the simplex
    method with many pivots at once, goes on from its answer.

    Examples
    --------
    >>> import mdpkit as mk
    >>> round(mk.solve(mk.worlds.walker(), mk.LinearProgram()).value("1,1"), 3)
    0.705
    """

    name = "linear program"

    def steps(self, T: BellmanOperator, log: StepLog) -> Iterator[Step]:
        log.accuracy.require_finite_values()
        yield (step := log.start(T.values()))
        if (V := _solve(T, log.accuracy.time_limit)) is None:
            yield replace(step, last=True)
            return
        step = log.solution(V)
        yield replace(step, last=step.converged)
        if not step.converged:
            yield from PolicyIteration().rounds(T, log, log.first_policy(None, V), V)


def _solve(T: BellmanOperator, time_limit: float | None) -> Floats | None:
    """The program's solution, or None if the time ran out."""
    from scipy import sparse
    from scipy.optimize import linprog

    model, rows = T.model.stored(), T.transitions
    pairs, states = shape = len(rows.rewards), len(model.states)
    moves = sparse.csr_array((rows.weights, rows.next_states, rows.first_transition), shape=shape, copy=True)
    own = sparse.csr_array((np.ones(pairs), model.pair_states, np.arange(pairs + 1)), shape=shape)
    bounds = np.tile([-np.inf, np.inf], (states, 1))
    if isinstance(T, TotalRewardOperator):  # a state that can loop for nothing is worth at least 0
        bounds[T.can_rest, 0] = 0.0
    paid = np.abs(rows.rewards[rows.rewards != 0])
    scale = max(np.median(paid), paid.max() / 1e15) if len(paid) else 1.0  # HiGHS's tolerances are absolute
    constraints = T.discount * moves - own
    sizes = abs(constraints).max(axis=1).toarray().ravel()  # HiGHS takes coefficients under 1e-9 for 0
    sizes[sizes == 0] = 1.0
    result = linprog(
        np.ones(states),
        A_ub=sparse.diags_array(1 / sizes) @ constraints,
        b_ub=-rows.rewards / scale / sizes,
        bounds=bounds,
        # The interior-point method is often ten times faster, but overruns a short time limit.
        method="highs-ipm" if time_limit is None else "highs-ds",
        options={"time_limit": time_limit},
    )
    if result.status == OUT_OF_TIME:
        return None
    # The values are known to be finite, so a failure is HiGHS's rounding, and policy iteration starts afresh.
    return T.sign * scale * result.x + 0.0 if result.success else np.zeros(states)
