"""Partial policy evaluation: apply T_π again and again (Puterman, section 6.5).

Where one slow mode is left in the changes, the values jump ahead along it, as in Aitken's extrapolation.
"""

from __future__ import annotations

import math

from mdpkit.jit import kernel, vectorized
from mdpkit.model.arrays import Floats
from mdpkit.planning.bounds import Residual
from mdpkit.planning.driver import report
from mdpkit.planning.operator import Backup, BellmanOperator

BATCH = 4  # sweeps between two looks at the rate of convergence
TRIAL = 40  # sweeps are not given up before they have had one part in so many of their budget
SETTLED = 0.0005  # the share of states that switch in a round, below which the policy hardly changes


class Sweeps:
    """An evaluator that declines once the goal has seemed to need over `budget` more sweeps: `needed`.

    If it comes `after` another, it declines unless that one's estimate is near its own budget.
    """

    def __init__(self, T: BellmanOperator, budget: float, after: Sweeps | None = None) -> None:
        self.T, self.budget, self.after = T, budget, after
        self.done, self.needed = 0, 0.0

    def __call__(self, backup: Backup, goal: float) -> Floats | None:
        if self.after is not None:
            self.done = max(self.done, self.after.done)
            if self.after.needed >= 1.5 * self.budget:
                return None
        if self.needed:
            return None
        # While the policy is changing, its values are not worth knowing exactly. But a dear backup
        # deserves a good evaluation.
        switching = backup.residual.switches / self.T.states
        enough = backup.residual.span(self.T.can_end) * min(0.2, switching**0.7)
        most = 8 + 4 * self.T.backup_cost if switching > SETTLED else math.inf
        return self.swept(backup, goal, enough, most, aim=goal)

    def swept(self, backup: Backup, goal: float, enough: float, most: float, aim: float) -> Floats:
        """Sweep until the residual's span is within `goal`, or is `enough`, or `aim` proves far off."""
        report("sweeps")
        T, values, fewest = self.T, backup.values, min(self.T.backup_cost / 4, 24)
        spare, recent = [T.empty() for _ in range(3)], [values, values, values]
        sweeps, misfit, earlier_span = 0, math.inf, backup.residual.span(T.can_end)
        while True:
            swept = T.apply_choices(backup.choices, recent[2], spare[sweeps % 3])
            values, residual, sweeps, self.done = swept.values, swept.residual, sweeps + 1, self.done + 1
            recent, span = [*recent[1:], values], residual.span(T.can_end)
            if span <= goal / 2 or (span <= enough and sweeps >= fewest):
                break
            if sweeps % BATCH:
                continue
            shrunk, earlier_span = span / earlier_span, span
            remaining = (
                BATCH * math.log(aim / span) / math.log(shrunk) if 0 < shrunk < 1 and aim else math.inf
            )
            if remaining > 50 and shrunk > 0:
                earlier_misfit, (rate, misfit) = misfit, _slowest_mode(T, *recent)
                if 0 < rate < 1 and misfit < (1 - rate) / 3:
                    values += rate / (1 - rate) * (values - recent[1])
                    earlier_span = misfit = math.inf
                    continue
                if misfit <= min(0.6 * earlier_misfit, 0.3):  # one mode is emerging
                    continue
                if remaining > self.budget and self.done >= self.budget / TRIAL:
                    self.needed = remaining
                    return values
            if sweeps >= most:
                break
        return with_common_change(T, values, residual)


def with_common_change(T: BellmanOperator, values: Floats, residual: Residual) -> Floats:
    """Add, in place, the change common to all states, which would recur, discounted, in every later sweep."""
    if T.discount < 1 and not T.can_end and residual.low * residual.high > 0:
        values += T.discount / (1 - T.discount) * min(residual.low, residual.high, key=abs)
    return values


def _slowest_mode(T: BellmanOperator, first: Floats, second: Floats, third: Floats) -> tuple[float, float]:
    """The factor that best takes one change to the next, and the share of the next that it misses.
    Unless episodes end, a change common to all states does not count."""
    old, new, both, old_sum, new_sum = (
        T.communicator.numbers(*_sums(first, second, third)).sum(axis=1).tolist()
    )
    if not T.can_end:
        old -= old_sum * old_sum / T.states
        new -= new_sum * new_sum / T.states
        both -= old_sum * new_sum / T.states
    if not (0 < old < math.inf and 0 < new < math.inf):
        return 0.0, 1.0
    return both / old, math.sqrt(max(1e-14, 1 - both / old * (both / new)))


@kernel
def _sums(first: Floats, second: Floats, third: Floats) -> tuple[float, float, float, float, float]:
    return _products(first, second, third)


@vectorized
def _products(first: Floats, second: Floats, third: Floats) -> tuple[float, float, float, float, float]:
    old_square = new_square = both = old_sum = new_sum = 0.0
    for state in range(len(first)):
        old, new = second[state] - first[state], third[state] - second[state]
        old_square, new_square, both = old_square + old * old, new_square + new * new, both + old * new
        old_sum, new_sum = old_sum + old, new_sum + new
    return old_square, new_square, both, old_sum, new_sum
