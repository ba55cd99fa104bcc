"""What the default solvers share: the tolerance, their intermediate results, and when to give up."""

import math
from collections.abc import Callable
from typing import NamedTuple

from mdpkit.errors import NotConverged
from mdpkit.model.mdp import MDP
from mdpkit.model.types import Floats, Indices
from mdpkit.planning.solution import Solution

DEFAULT_TOLERANCE = 1e-6
PATIENCE = 12  # rounds


def tolerance(tol: float | None, size: float) -> float:
    """The caller's `tol`, or the default for values of this size."""
    return DEFAULT_TOLERANCE * min(1.0, size) if tol is None else tol


def provable_tolerance(tol: float | None, size: float, rounding: float) -> float:
    """The tolerance for values proven to be at least of this size, whose `rounding` the default allows for.

    It does not allow for rounding as large as the values, or it would grow with their error.
    """
    return tol or max(tolerance(None, max(size, 0.0)), rounding if rounding <= size / 2 else 0.0)


def acceptable(tol: float | None, values: Floats) -> float:
    """At discount 1, values for which float64 cannot prove six decimals get six digits by default."""
    return tol or DEFAULT_TOLERANCE * float(abs(values).max())


class Reached(NamedTuple):
    """A stage of a solver, in the planners' terms: rewards to maximise, and pairs for actions."""

    model: MDP
    values: Floats
    choices: Indices
    error_bound: float
    converged: bool
    iterations: int
    shift: float = 0.0
    gain: Floats | None = None
    latest: Floats | None = None  # where to resume, if the solver has moved on from these values

    def solution(self) -> Solution:
        sign = self.model.sign
        values = self.values + self.shift
        return Solution(
            model=self.model,
            values=0.0 - values if sign < 0 else values,
            policy=self.model.pair_actions.take(self.choices),
            error_bound=float(self.error_bound),
            converged=self.converged,
            iterations=self.iterations,
            method="automatic",
            gain=None if self.gain is None else sign * self.gain + 0.0,
        )

    def refusal(self, wanted: float, cause: str) -> NotConverged:
        reached = f"the least that could be proven is {self.error_bound:.2g}"
        advice = "pass a larger tol, or take the error's `solution`"
        if self.error_bound == math.inf:
            reached, advice = "no bound could be proven", "use a smaller discount or a horizon"
        message = f"the error bound should be {wanted:.2g}, but {reached}, because {cause}; {advice}"
        return NotConverged(message, self.solution())


class Headway:
    """Counts the spells of rounds that neither lowered the error nor raised the values.

    Policy iteration can raise the values for many rounds before its error bound shows it.
    """

    def __init__(self, total: Callable[[Floats], float] = lambda values: float(values.sum())) -> None:
        self.total = total
        self.least_error, self.greatest_total = math.inf, -math.inf
        self.idle = self.stalls = 0

    def stalled(self, error: float, values: Floats, switches: int) -> bool:
        """Record a round, and return whether it completes another such spell."""
        self.idle += 1
        if error < 0.9 * self.least_error:
            self.least_error, self.idle = error, 0
        elif switches:
            total = self.total(values)
            if total - self.greatest_total > 1e-12 * abs(total):
                self.idle = 0
            self.greatest_total = total if self.idle == 0 else self.greatest_total
        if self.idle < PATIENCE:
            return False
        self.idle, self.stalls, self.greatest_total = 0, self.stalls + 1, -math.inf
        return True
