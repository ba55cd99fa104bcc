"""Value iteration: apply the Bellman operator until little changes.

    V(s) <- max over a of  r(s, a) + discount * Σ P(s' | s, a) V(s')

Bellman, 1957; Puterman, section 6.3.2; Sutton and Barto, section 4.4.
"""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

from numpy.typing import ArrayLike

from mdpkit.model.parsing import Result, Values
from mdpkit.model.policy import pair_values
from mdpkit.planning.methods import Method
from mdpkit.planning.operator import BellmanOperator
from mdpkit.planning.step_log import StepLog
from mdpkit.planning.steps import Step


@dataclass(frozen=True)
class ValueIteration(Method):
    """V <- T V, in sweeps through all the states.

    Parameters
    ----------
    threshold : float, optional
        Stop after a sweep whose max-norm change is under this. By default, when the error bound is
        within the tolerance.
    max_sweeps : int, optional
    in_place : bool
        Read the newest values (Gauss-Seidel), not the last sweep's.
    initial_values : float, array, mapping or result, optional

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.solve(mk.worlds.hazard(), mk.ValueIteration(threshold=0.01)).iterations
    17
    """

    threshold: float | None = None
    _: KW_ONLY
    max_sweeps: int | None = None
    in_place: bool = False
    initial_values: Values | None = None

    name = "value iteration"

    def steps(self, T: BellmanOperator, log: StepLog) -> Iterator[Step]:
        V = T.values(self.initial_values, "initial_values")
        stop = log.stopping_rule(self.threshold, self.max_sweeps)
        yield (step := log.start(V))
        while not step.last:
            backup = T.gauss_seidel(V) if self.in_place else T.apply(V)
            V = backup.values
            yield (step := stop(log.sweep(backup)))


@dataclass(frozen=True)
class QIteration(Method):
    """Q(s, a) <- r(s, a) + discount * Σ P(s' | s, a) max over a' of Q(s', a').

    Parameters
    ----------
    threshold, max_sweeps
        As for `ValueIteration`, on the change in Q.
    initial_q : float, table or result

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.solve(mk.worlds.circle(), mk.QIteration(max_sweeps=1)).value(1)
    4096.0
    """

    threshold: float | None = None
    _: KW_ONLY
    max_sweeps: int | None = None
    initial_q: ArrayLike | Result = 0.0

    name = "Q-iteration"

    def steps(self, T: BellmanOperator, log: StepLog) -> Iterator[Step]:
        Q = pair_values(T.model, self.initial_q, "initial_q")
        stop = log.stopping_rule(self.threshold, self.max_sweeps)
        yield (step := log.start(V := T.best(Q), q=Q))
        while not step.last:
            Q = T.q(V)
            V = T.best(Q)
            yield (step := stop(log.q_sweep(Q, V)))
