"""The default solver for a discount below 1: back up, bound the error, improve, and repeat.

The loop sees the model only through a `Problem`, so it also serves models that are not stored, or are
spread over several processes.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from mdpkit.model.mdp import MDP
from mdpkit.model.types import Floats, Indices
from mdpkit.planning.accuracy import Headway, Reached, tolerance
from mdpkit.planning.backup import Bellman, Change
from mdpkit.planning.bounds import RowFacts, backup_noise, interval
from mdpkit.planning.graph import UNSET
from mdpkit.planning.improvement import Improver

FLOOR = 4  # times the unavoidable rounding: the least bound that the default asks for
POLISHES = 8
STALLS = 3


class Improves(Protocol):
    """The work between two backups, as `Improver` describes it."""

    def improved(
        self, values: Floats, backed_up: Floats, choices: Indices, change: Change, goal: float
    ) -> Floats: ...

    def solved(self, choices: Indices, residual: Floats, reduction: float) -> Floats: ...

    def take_care(self) -> None: ...


class Problem(RowFacts, Protocol):
    """Arrays cover the states that this process owns. Every number returned covers the whole model."""

    discount: float

    def backup(self, values: Floats, out: Floats, choices: Indices) -> Change: ...

    def largest(self, numbers: Floats) -> float:
        """The greatest magnitude."""

    def total(self, numbers: Floats) -> float: ...

    def reached(self, values: Floats, choices: Indices, error: float, count: int) -> Reached: ...


class _Stored:
    """A whole model in this process's memory."""

    def __init__(self, model: MDP, bellman: Bellman) -> None:
        self.model, self.bellman, self.discount = model, bellman, bellman.discount
        self.longest_row, self.can_end = model.longest_row, model.can_end

    def backup(self, values: Floats, out: Floats, choices: Indices) -> Change:
        return self.bellman.backup(values, out, choices)

    def largest(self, numbers: Floats) -> float:
        return float(np.abs(numbers).max())

    def total(self, numbers: Floats) -> float:
        return float(numbers.sum())

    def reached(self, values: Floats, choices: Indices, error: float, count: int) -> Reached:
        return Reached(self.model, values, choices, error, False, count)


def stages(model: MDP, discount: float, tol: float | None, values: Floats) -> Iterator[Reached]:
    bellman = Bellman(model.rows, discount, model.can_end)
    return rounds(_Stored(model, bellman), Improver(bellman), tol, values)


def rounds(problem: Problem, improver: Improves, tol: float | None, values: Floats) -> Iterator[Reached]:
    discount, headway, polishes = problem.discount, Headway(problem.total), 0
    choices, best = np.full(len(values), UNSET, np.uint32), None
    if problem.largest(values):  # a guess far beyond V* would leave its own rounding in the answer
        reach = problem.backup(np.zeros_like(values), np.empty_like(values), choices.copy()).size
        values = values.clip(-reach / (1 - discount), reach / (1 - discount))
    for count in itertools.count(1):
        backed_up, choices = np.empty_like(values), choices.copy()
        change = problem.backup(values, backed_up, choices)
        bounds = interval(problem, discount, change)
        # Values that are known exactly, as a terminal state's is, are not moved to the middle.
        centred = change.low * change.high > 0 and not problem.can_end and bounds.rounding < math.inf
        shift = (bounds.below + bounds.above) / 2 if centred else 0.0
        error = bounds.error(shift)
        wanted = tolerance(tol, change.size)
        if tol is None and error <= wanted:
            wanted = tolerance(None, problem.largest(backed_up + shift) - error)
        reached = problem.reached(backed_up, choices, error, count)
        reached = reached._replace(converged=error <= wanted, shift=shift)
        if best is None or error < best.error_bound:
            best = reached
        if reached.converged:
            yield reached
            return
        if bounds.rounding == math.inf:
            raise best.refusal(wanted, "the discount is within rounding of 1")

        goal = wanted * (1 - discount)
        if error <= FLOOR * bounds.rounding <= (problem.largest(backed_up + shift) - error) / 2:
            # The largest values set the bound. The rest can still be made as exact as was wanted.
            residual = _beyond_rounding(problem, values, backed_up)
            polishes += 1
            if polishes > POLISHES or problem.largest(residual) <= goal:
                if tol is not None:
                    raise best.refusal(wanted, "float64 rounds values of this size")
                yield reached._replace(converged=True, shift=0.0, error_bound=bounds.error())
                return
            values = values + improver.solved(choices, residual, 1e-3)
        else:
            if headway.stalled(error, backed_up, change.switches):
                if headway.stalls > STALLS:
                    raise best.refusal(wanted, "the iteration has stopped making progress")
                improver.take_care()
            yield best._replace(iterations=count, latest=backed_up)
            noise = bounds.rounding * (1 - discount)
            values = improver.improved(values, backed_up, choices, change, max(goal, noise))


def _beyond_rounding(model: RowFacts, values: Floats, backed_up: Floats) -> Floats:
    """The changes that the rounding of each state's own value does not explain."""
    residual = backed_up - values
    return np.where(np.abs(residual) > backup_noise(model.longest_row, 1.0) * np.abs(values), residual, 0.0)
