"""Ordering a product that expires (De Moor, Gijsbrechts and Boute, 2022).

Each day an order is placed, demand is met from stock, the oldest stock is thrown away, and the order
placed `lead_time - 1` days ago arrives. So everything moves one place along the state: orders on their
way come first, then stock from the freshest to the oldest.
"""

from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.jit.tuples import replaced
from mdpkit.model.checks import check_count, check_positive
from mdpkit.model.dynamics import MAX_OUTCOMES, Dynamics, from_dynamics
from mdpkit.model.spaces import MAX_VARIABLES


def perishable_inventory(
    life: int = 2,
    lead_time: int = 1,
    *,
    max_order: int = 10,
    max_demand: int = 100,
    mean_demand: float = 4.0,
    demand_variation: float = 0.5,
    order_cost: float = 3.0,
    shortage_cost: float = 5.0,
    waste_cost: float = 7.0,
    holding_cost: float = 1.0,
    issue: str = "lifo",
    discount: float | None = 0.99,
) -> Dynamics:
    """Minimise the cost of stocking a product that lasts `life` days. Costs are for each unit.

    Demand is a gamma variable with this mean and coefficient of variation, rounded to a whole number.
    Customers take the freshest stock ("lifo") or the oldest ("fifo"). The state's variables are
    `due_1`, ... for orders that arrive in so many days, and `age_0`, ... for stock.
    """
    from scipy.special import gammainc

    check_count(life, "life", most=MAX_VARIABLES)
    check_count(lead_time, "lead_time", most=MAX_VARIABLES)
    check_count(max_order, "max_order")
    check_count(max_demand, "max_demand", most=MAX_OUTCOMES)
    check_positive(mean_demand, "mean_demand")
    check_positive(demand_variation, "demand_variation")
    if issue not in ("lifo", "fifo"):
        raise ModelError(f"issue is {issue!r}; it must be 'lifo' or 'fifo'")

    names = [f"due_{days}" for days in range(lead_time - 1, 0, -1)] + [f"age_{days}" for days in range(life)]
    freshest, oldest = len(names) - life, len(names) - 1
    first_sold, direction = (freshest, 1) if issue == "lifo" else (oldest, -1)

    def step(state: Any, order: int, demand: int) -> tuple[Any, float]:
        left, unmet, unsold = state, demand, 0
        for turn in range(life):
            place = first_sold + direction * turn
            sold = min(left[place], unmet)
            left = replaced(left, place, left[place] - sold)
            unmet, unsold = unmet - sold, unsold + left[place]
        wasted = left[oldest]
        cost = (
            order_cost * order
            + shortage_cost * unmet
            + waste_cost * wasted
            + holding_cost * (unsold - wasted)
        )
        return (order, *left[:-1]), cost

    shape = demand_variation**-2
    at_most = gammainc(shape, (np.arange(max_demand) + 0.5) * shape / mean_demand)
    return from_dynamics(
        step,
        states=dict.fromkeys(names, max_order + 1),
        actions=max_order + 1,
        probabilities=np.diff(np.maximum.accumulate(at_most), prepend=0, append=1),
        discount=discount,
        minimize=True,
        start=(0,) * len(names),
    )
