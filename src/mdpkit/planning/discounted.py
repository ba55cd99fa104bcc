"""The default solver for a discount below 1: back up, bound the error, improve, and repeat."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from mdpkit.model.mdp import MDP
from mdpkit.model.types import Floats
from mdpkit.planning.accuracy import Headway, Reached, tolerance
from mdpkit.planning.backup import Bellman
from mdpkit.planning.bounds import backup_noise, interval
from mdpkit.planning.graph import UNSET
from mdpkit.planning.improvement import Improver

FLOOR = 4  # times the unavoidable rounding: the least bound that the default asks for
POLISHES = 8
STALLS = 3


def stages(model: MDP, discount: float, tol: float | None, values: Floats) -> Iterator[Reached]:
    bellman = Bellman(model.rows, discount, model.can_end)
    improver, headway, polishes = Improver(bellman), Headway(), 0
    choices, best = np.full(len(values), UNSET, np.uint32), None
    for count in itertools.count(1):
        backed_up, choices = np.empty_like(values), choices.copy()
        change = bellman.backup(values, backed_up, choices)
        bounds = interval(model, discount, change)
        # Values that are known exactly, as a terminal state's is, are not moved to the middle.
        centred = change.low * change.high > 0 and not model.can_end and bounds.rounding < math.inf
        shift = (bounds.below + bounds.above) / 2 if centred else 0.0
        error = bounds.error(shift)
        wanted = tolerance(tol, change.size)
        if tol is None and error <= wanted:
            wanted = tolerance(None, float(np.abs(backed_up + shift).max()) - error)
        reached = Reached(model, backed_up, choices, error, error <= wanted, count, shift)
        if best is None or error < best.error_bound:
            best = reached
        if reached.converged:
            yield reached
            return
        if bounds.rounding == math.inf:
            raise best.refusal(wanted, "the discount is within rounding of 1")

        goal = wanted * (1 - discount)
        if error <= FLOOR * bounds.rounding:
            # The largest values set the bound. The rest can still be made as exact as was wanted.
            residual = _beyond_rounding(model, values, backed_up)
            polishes += 1
            if polishes > POLISHES or np.abs(residual).max() <= goal:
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
            yield best._replace(iterations=count)
            noise = bounds.rounding * (1 - discount)
            values = improver.improved(values, backed_up, choices, change, max(goal, noise))


def _beyond_rounding(model: MDP, values: Floats, backed_up: Floats) -> Floats:
    """The changes that the rounding of each state's own value does not explain."""
    residual = backed_up - values
    return np.where(np.abs(residual) > backup_noise(model.longest_row, 1.0) * np.abs(values), residual, 0.0)
