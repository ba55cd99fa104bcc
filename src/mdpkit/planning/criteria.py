"""What is optimised. Each criterion owns its checks, its error bound and its default solver."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import ClassVar, NamedTuple

from mdpkit.errors import NotConverged
from mdpkit.model.arrays import Floats, Indices
from mdpkit.model.checks import check_positive
from mdpkit.model.mdp import Specification
from mdpkit.planning.driver import Iterate, stats_so_far
from mdpkit.planning.operator import BellmanOperator
from mdpkit.planning.results import Solution


class Candidate(NamedTuple):
    """Values to maximise and an operator's choices, both within `error` of optimal."""

    values: Floats
    choices: Indices
    error: float = math.inf
    gain: Floats | None = None  # under the average criterion, what `error` then covers
    shift: float = 0.0  # to be added to every value, if they are ever reported


class Criterion(ABC):
    """One model's objective, and the tolerance to which it is wanted."""

    name: ClassVar[str]
    needs_graph: ClassVar[bool] = False  # and so every transition, stored in one process

    def __init__(self, model: Specification, tol: float | None = None) -> None:
        check_positive(tol, "tol")
        self.model, self.tol = model, tol

    @property
    def discount(self) -> float:
        """That of its operator."""
        return 1.0 if self.model.discount is None else self.model.discount

    @property
    def objective(self) -> str:
        """The words that tell a checkpoint from one of the same transitions under another criterion."""
        return f"{'cost' if self.model.minimize else 'reward'} at discount {self.model.discount}"

    @abstractmethod
    def iterates(self, T: BellmanOperator, guess: Floats | None = None) -> Iterator[Iterate[Solution]]:
        """Ever better solutions from a maximising operator.

        The last is within the tolerance, or it raises.
        """

    def solution(
        self, T: BellmanOperator, found: Candidate, iterations: int, converged: bool = False
    ) -> Solution:
        return Solution(
            model=self.model,
            values=T.reported(found.values, found.shift),
            policy=T.gathered(T.actions_of(found.choices)),
            error_bound=found.error,
            converged=converged,
            iterations=iterations,
            method="automatic",
            gain=None if found.gain is None else T.reported(found.gain),
            stats=stats_so_far(),
        )

    def iterate(
        self, T: BellmanOperator, found: Candidate, iterations: int, converged: bool = False
    ) -> Iterate[Solution]:
        return Iterate(found.error, partial(self.solution, T, found, iterations, converged))


def not_converged(best: Solution, wanted: float, cause: str) -> NotConverged:
    reached = f"the least that could be proven is {best.error_bound:.2g}"
    advice = "pass a larger tol, or take the error's `solution`"
    if best.error_bound == math.inf:
        reached, advice = "no bound could be proven", "use a smaller discount or a horizon"
    return NotConverged(
        f"the error bound should be {wanted:.2g}, but {reached}, because {cause}; {advice}", best
    )
