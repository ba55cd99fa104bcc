"""How far any values of a textbook method are from V*."""

import math
from functools import cached_property

from mdpkit.errors import ModelError, NotConverged
from mdpkit.model.arrays import ROUNDOFF, Floats
from mdpkit.model.checks import check_positive
from mdpkit.planning.bounds import Residual, interval, relative_tolerance, tolerance, undiscounted_noise
from mdpkit.planning.driver import drive
from mdpkit.planning.operator import BellmanOperator
from mdpkit.planning.results import Solution
from mdpkit.planning.solving import default_iterates


class Accuracy:
    def __init__(self, T: BellmanOperator, method: str, tol: float | None, time_limit: float | None) -> None:
        check_positive(tol, "tol")
        self.T, self.method, self.tol, self.time_limit = T, method, tol, time_limit

    def of(self, values: Floats, residual: Residual, *, backed_up: bool) -> tuple[float, bool]:
        """A bound on max|values - V*|, and whether it is within the tolerance.

        `residual` is that of the backup that gave `values` if `backed_up`, else of one applied to them.
        """
        T = self.T
        if T.discount == 1:
            error, floor = self._distance_from_proof(values)
        else:
            bounds = interval(residual, T.discount, T.longest_row, T.can_end)
            low, high = (0.0, 0.0) if backed_up else residual[:2]
            error, floor = max(high + bounds.above, -low - bounds.below), 8 * bounds.rounding
        return float(error), bool(error <= tolerance(self.tol, residual.size - error, floor))

    def require_finite_values(self) -> None:
        """Raise the error that names the loop, if a value is unbounded or undefined."""
        if self.T.discount == 1 and isinstance(self._proof, ModelError):
            raise self._proof

    def _distance_from_proof(self, values: Floats) -> tuple[float, float]:
        """At discount 1 a small change proves nothing, so compare with the default solver's answer."""
        if isinstance(proof := self._proof, ModelError):
            return math.inf, 0.0
        return (self.T.norm(values - proof.values) + proof.error_bound) * (1 + 4 * ROUNDOFF), self._floor

    @cached_property
    def _floor(self) -> float:
        proof = self._proof
        assert isinstance(proof, Solution)
        # An episode takes at least size / reward steps, each of which is rounded.
        size, reward = self.T.norm(proof.values), self.T.norm(self.T.transitions.rewards)
        rounding = undiscounted_noise(self.T.longest_row, size) * size / (reward or 1)
        return (
            max(2 * proof.error_bound, min(rounding, relative_tolerance(None, size)))
            if proof.converged
            else 0.0
        )

    @cached_property
    def _proof(self) -> Solution | ModelError:
        try:
            return drive(default_iterates(self.T.model.stored(), self.tol and self.tol / 4), self.time_limit)
        except NotConverged as failure:
            return failure.solution  # type: ignore[no-any-return]
        except ModelError as error:
            return error
