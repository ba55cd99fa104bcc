"""BiCGStab (van der Vorst, 1992) for one policy's equations, using only the policy's sweep.

A sweep is affine, F(x) = r + discount * P x, so the product (I - discount * P) x is x - F(x) + F(0).
"""

import math
from typing import Any

import numpy as np

from mdpkit.jit import Kernel, in_parallel, kernel
from mdpkit.model.types import Floats, Indices
from mdpkit.scale.operators import Operator

MOST_GROWTH = 1e8  # of the residual's norm, beyond which the method has broken down


def bicgstab(
    operator: Operator, choices: Indices, values: Floats, swept: Floats, reduction: float, most: int
) -> tuple[Floats, int]:
    """Values with a smaller residual than `swept - values`, if all goes well, and the products taken."""
    count, residual = len(values), swept - values
    rewards, along, across = np.empty(count), np.empty(count), np.empty(count)
    operator.follow(np.zeros(count), rewards, choices)
    # The residual is scaled up to the size of the values, or subtracting the rewards would drown it.
    size, unit = operator.largest(residual), operator.largest(swept) + operator.largest(rewards)
    if not 1e-130 < unit < 1e130:  # squares would vanish or overflow
        return swept.copy(), 1
    residual *= unit / size
    step, direction, shadow = np.zeros(count), residual.copy(), residual.copy()

    def summed(function: Kernel[..., tuple[float, float]], *arguments: Any) -> Any:
        parts = np.sum(in_parallel(function, count, 2 * count, *arguments), axis=0)
        return operator.team.numbers(*parts).sum(axis=1).tolist()

    rho = first = operator.total(residual * residual)
    products = 0
    while products < most:
        products += 2
        operator.follow(direction, along, choices)
        slope, _ = summed(_product, direction, rewards, along, shadow)
        if slope == 0:
            break
        alpha = rho / slope
        _, half = summed(_advance, alpha, direction, along, step, residual, shadow)
        if not reduction**2 * first < half < MOST_GROWTH**2 * first:
            break
        operator.follow(residual, across, choices)
        overlap, length = summed(_product, residual, rewards, across, residual)
        if overlap == 0 or length == 0:
            break
        omega = overlap / length
        before, (rho, norm) = rho, summed(_advance, omega, residual, across, step, residual, shadow)
        if norm <= reduction**2 * first or rho == 0:
            break
        in_parallel(_turn, count, 2 * count, rho / before * alpha / omega, omega, residual, along, direction)
    if not math.isfinite(operator.largest(step)):
        return swept.copy(), products
    step *= size / unit
    step += values
    return step, products


@kernel
def _product(
    low: int, high: int, x: Floats, rewards: Floats, out: Floats, other: Floats
) -> tuple[float, float]:
    """Turn `out` from the sweep of x into its product. Returns that times `other`, and times itself."""
    overlap, length = 0.0, 0.0
    for state in range(np.uint64(low), np.uint64(high)):
        out[state] = product = x[state] - (out[state] - rewards[state])
        overlap, length = overlap + product * other[state], length + product * product
    return overlap, length


@kernel
def _advance(
    low: int, high: int, by: float, x: Floats, product: Floats, step: Floats, residual: Floats, shadow: Floats
) -> tuple[float, float]:
    """Add a multiple of x to the step. Returns the new residual times `shadow`, and times itself."""
    overlap, length = 0.0, 0.0
    for state in range(np.uint64(low), np.uint64(high)):
        step[state] += by * x[state]
        residual[state] = left = residual[state] - by * product[state]
        overlap, length = overlap + left * shadow[state], length + left * left
    return overlap, length


@kernel
def _turn(
    low: int, high: int, beta: float, omega: float, residual: Floats, along: Floats, direction: Floats
) -> None:
    for state in range(np.uint64(low), np.uint64(high)):
        direction[state] = residual[state] + beta * (direction[state] - omega * along[state])
