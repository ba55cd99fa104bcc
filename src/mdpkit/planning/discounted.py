"""The discounted criterion: maximise E[Σ discount^t r_t], for a discount below 1 (Puterman, chapter 6)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from mdpkit.model.arrays import Floats
from mdpkit.planning.bounds import backup_noise, interval, tolerance
from mdpkit.planning.criteria import Candidate, Criterion, not_converged
from mdpkit.planning.driver import Iterate
from mdpkit.planning.fast.iteration import InexactPolicyIteration
from mdpkit.planning.operator import Backup, BellmanOperator
from mdpkit.planning.results import Solution

FLOOR = 4  # times the unavoidable rounding: the least bound that the default asks for
REFINEMENTS = 8


class Discounted(Criterion):
    name = "discounted"

    def iterates(self, T: BellmanOperator, guess: Floats | None = None) -> Iterator[Iterate[Solution]]:
        """Back up, bound the error by `bounds.interval`, improve, and repeat."""
        solver, values, tol = InexactPolicyIteration(T), _within_reach(T, guess), self.tol
        best, refinements = None, 0
        for count in itertools.count(1):
            backup = solver.back_up(values)
            residual = backup.residual
            bounds = interval(residual, T.discount, T.longest_row, T.can_end)
            # Values that are known exactly, as a terminal state's is, are not moved to the middle.
            centred = residual.low * residual.high > 0 and not T.can_end and bounds.rounding < math.inf
            shift = (bounds.below + bounds.above) / 2 if centred else 0.0
            error, wanted, floor = bounds.error(shift), tolerance(tol, residual.size), FLOOR * bounds.rounding
            if error <= max(wanted, floor):  # now it matters how large V* is proven to be
                size = residual.size - abs(shift) - residual.norm - error
                if size < 1 or error <= floor:
                    size = T.norm(backup.values + shift) - error
                wanted, floor = tolerance(tol, size), floor if floor <= size / 2 else 0.0
            found = Candidate(backup.values, backup.choices, error, shift=shift)
            best = found if best is None or error < best.error else best
            if error <= wanted:
                yield self.iterate(T, found, count, True)
                return
            if bounds.rounding == math.inf:
                raise not_converged(
                    self.solution(T, best, count), wanted, "the discount is within rounding of 1"
                )

            goal = wanted * (1 - T.discount)
            if error <= floor:
                # The largest values set the bound. The rest can still be made as exact as was wanted.
                unexplained, refinements = _beyond_rounding(backup), refinements + 1
                if refinements > REFINEMENTS or T.norm(unexplained) <= goal:
                    if tol is not None:
                        raise not_converged(
                            self.solution(T, best, count), wanted, "float64 rounds values of this size"
                        )
                    yield self.iterate(
                        T, Candidate(backup.values, backup.choices, bounds.error()), count, True
                    )
                    return
                values = values + solver.correction(backup.choices, unexplained, 1e-3)
                continue
            yield Iterate(
                best.error, partial(self.solution, T, best, count), partial(T.reported, backup.values)
            )
            if (
                improved := solver.improved(backup, error, max(goal, bounds.rounding * (1 - T.discount)))
            ) is None:
                raise not_converged(
                    self.solution(T, best, count), wanted, "the iteration has stopped making progress"
                )
            values = improved


def _within_reach(T: BellmanOperator, guess: Floats | None) -> Floats:
    """A guess far beyond any possible V* would leave its own rounding in the answer."""
    zeros = np.zeros(len(T.owns))
    if guess is None:
        return zeros
    reach = T.apply(zeros).residual.norm / (1 - T.discount)
    return guess.clip(-reach, reach)


def _beyond_rounding(backup: Backup) -> Floats:
    """The changes that the rounding of each state's own value does not explain."""
    residual, noise = backup.values - backup.inputs, backup_noise(backup.operator.longest_row, 1.0)
    return np.where(np.abs(residual) > noise * np.abs(backup.inputs), residual, 0.0)
