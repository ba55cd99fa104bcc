"""The default solver."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.planning.backup import Bellman
from mdpkit.planning.bounds import interval
from mdpkit.planning.solution import Solution


@dataclass
class Reached:
    result: Solution
    error_bound: float

    def solution(self) -> Solution:
        return self.result


def stages(model: MDP, tol: float | None = None) -> Iterator[Reached]:
    """Ever better solutions, the last within `tol`."""
    if model.discount is None or model.discount == 1:
        raise ModelError("give a discount below 1")
    bellman = Bellman(model.rows, model.discount)
    values, choices = np.zeros(len(model.states)), model.first_pair[:-1].copy()
    converged, count = False, 0
    while not converged:
        out = np.empty_like(values)
        change = bellman.backup(values, out, choices)
        bounds = interval(model, model.discount, change)
        count, values = count + 1, out
        converged = bounds.error() <= (tol or max(1e-6 * min(1, change.size), 4 * bounds.rounding))
        solution = Solution(
            model=model,
            values=model.sign * values,
            policy=model.pair_actions[choices],
            error_bound=bounds.error(),
            converged=converged,
            iterations=count,
            method="automatic",
        )
        yield Reached(solution, solution.error_bound)
