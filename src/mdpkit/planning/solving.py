"""Choose the criterion that a caller means."""

from __future__ import annotations

from collections.abc import Iterator

from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP, Specification
from mdpkit.model.parsing import Values
from mdpkit.planning.backward_induction import FiniteHorizon
from mdpkit.planning.criteria import Criterion
from mdpkit.planning.discounted import Discounted
from mdpkit.planning.driver import Iterate
from mdpkit.planning.matrix_free import operator_of
from mdpkit.planning.results import Solution

# The undiscounted criteria are imported when they are needed, so that a plain solve starts quickly.


def criterion_of(
    model: Specification,
    name: str = "total",
    tol: float | None = None,
    horizon: int | None = None,
    terminal_values: Values | None = None,
    all_steps: bool = False,
) -> Criterion:
    if name not in ("total", "discounted", "average"):
        raise ModelError(f"the criterion is {name!r}; it must be 'total' or 'average'")
    if horizon is None and (terminal_values is not None or all_steps):
        raise ModelError("terminal_values and all_steps need a horizon; give the number of steps")
    if name == "average":
        from mdpkit.planning.average_reward import AverageReward

        if horizon is not None:
            raise ModelError("the average criterion takes neither a horizon nor a textbook method")
        return AverageReward(model, tol)
    if horizon is not None:
        return FiniteHorizon(model, tol, horizon, terminal_values, all_steps)
    if model.discount is None:
        raise ModelError(
            "the model has no discount; give it a `discount` such as 0.95, or solve for a `horizon` "
            "or with the average `criterion`"
        )
    if model.discount < 1:
        return Discounted(model, tol)
    from mdpkit.planning.total_reward import TotalReward

    return TotalReward(model, tol)


def default_iterates(model: MDP, tol: float | None = None) -> Iterator[Iterate[Solution]]:
    """The default solver at the model's own discount, for the parts of the library that need a V*."""
    criterion = criterion_of(model, tol=tol)
    return criterion.iterates(operator_of(model, criterion.discount))
