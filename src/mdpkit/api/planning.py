"""The planning verbs."""

from collections.abc import Callable

from mdpkit.model.mdp import MDP
from mdpkit.planning import automatic
from mdpkit.planning.driver import Progress, drive
from mdpkit.planning.solution import Solution

__all__ = ["Solution", "solve"]


def solve(
    model: MDP,
    *,
    tol: float | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Solution:
    """Optimal values and a policy, with a proven error bound."""
    return drive(automatic.stages(model, tol), time_limit, progress)
