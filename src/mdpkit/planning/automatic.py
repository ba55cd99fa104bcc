"""The default solver."""

from collections.abc import Iterator

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.model.types import Floats
from mdpkit.planning import discounted
from mdpkit.planning.driver import Stage, check_positive
from mdpkit.planning.solution import Solution


def stages(
    model: MDP, tol: float | None = None, first_values: Floats | None = None
) -> Iterator[Stage[Solution]]:
    """Ever better solutions, the last within `tol`. `first_values` is a guess to start from."""
    check_positive(tol, "tol")
    if model.discount is None:
        raise ModelError(
            "the model has no discount; give it a `discount` such as 0.95, or solve for a `horizon` "
            "or with the average `criterion`"
        )
    values = np.zeros(len(model.states)) if first_values is None else model.sign * first_values
    if model.discount < 1:
        return discounted.stages(model, model.discount, tol, values)
    from mdpkit.planning.undiscounted import total

    return total.stages(model, tol, values)
