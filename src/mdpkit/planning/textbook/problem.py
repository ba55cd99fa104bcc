"""What all the steps of one run share: the model, its backup, and the means to judge any values."""

import math
from functools import cached_property

import numpy as np

from mdpkit.errors import ModelError, NotConverged
from mdpkit.model.mdp import MDP
from mdpkit.model.types import ROUNDOFF, Floats
from mdpkit.planning import automatic
from mdpkit.planning.accuracy import acceptable, provable_tolerance
from mdpkit.planning.backup import Bellman, Change
from mdpkit.planning.bounds import interval, undiscounted_noise
from mdpkit.planning.driver import drive
from mdpkit.planning.settings import discount_of
from mdpkit.planning.solution import Solution
from mdpkit.planning.textbook.loops import LoopGuard


class Problem:
    """A model under a textbook method. Values here are always ones to maximise."""

    def __init__(self, model: MDP, method: str, tol: float | None, time_limit: float | None) -> None:
        self.model, self.method, self.tol, self.time_limit = model, method, tol, time_limit
        self.discount = discount_of(model)
        self.bellman = Bellman(model.rows, self.discount, model.can_end)
        self.loops = LoopGuard(model) if self.discount == 1 else None

    def accuracy(self, values: Floats, change: Change, *, backed_up: bool) -> tuple[float, bool]:
        """A bound on max|values - V*|, and whether it is within the tolerance.

        `change` is that of the backup that gave `values` if `backed_up`, else of one applied to them.
        """
        if self.discount == 1:
            error, floor = self._distance_from_proof(values)
        else:
            bounds = interval(self.model, self.discount, change)
            low, high = (0.0, 0.0) if backed_up else (change.low, change.high)
            error, floor = max(high + bounds.above, -low - bounds.below), 8 * bounds.rounding
        return float(error), bool(error <= provable_tolerance(self.tol, change.size - error, floor))

    def require_finite_values(self) -> None:
        """Raise the error that names the loop, if a value is unbounded or undefined."""
        if self.discount == 1 and isinstance(self._proof, ModelError):
            raise self._proof

    def _distance_from_proof(self, values: Floats) -> tuple[float, float]:
        """At discount 1 a small change proves nothing, so compare with the default solver's answer."""
        if isinstance(self._proof, ModelError):
            return math.inf, 0.0
        distance = float(np.abs(self.model.sign * values - self._proof.values).max())
        # An episode takes at least size / reward steps, each of which is rounded.
        size, reward = (float(np.abs(each).max()) for each in (self._proof.values, self.model.rewards))
        rounding = min(
            undiscounted_noise(self.model.longest_row, size) * size / (reward or 1),
            acceptable(None, self._proof.values),
        )
        floor = max(2 * self._proof.error_bound, rounding) if self._proof.converged else 0.0
        return (distance + self._proof.error_bound) * (1 + 4 * ROUNDOFF), floor

    @cached_property
    def _proof(self) -> Solution | ModelError:
        try:
            proof = drive(automatic.stages(self.model, self.tol and self.tol / 4), self.time_limit)
        except NotConverged as failure:
            proof = failure.solution
        except ModelError as error:
            return error
        return proof
