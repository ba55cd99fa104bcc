"""The one linear program that POMDP solvers need, by the revised simplex method:

    maximise  gains . x   subject to   loads @ x <= 1,  x >= 0,   where no load is negative.

These programs are tiny and come by the million, so a library's cost for each call would be nearly
all of the time. Nothing rests on their accuracy: callers check the answer that they are given.
"""

from typing import NamedTuple

import numpy as np

from mdpkit.jit import vectorized
from mdpkit.model.arrays import Floats, Integers
from mdpkit.pomdp.beliefs import position_of_max

SMALLEST_PIVOT = 1e-11


class Program(NamedTuple):
    """Room for a program and its answer: `x[basis[row]] = amounts[row]`, unless that is a slack, -1."""

    loads: Floats  # [row, column]
    gains: Floats
    basis: Integers
    amounts: Floats
    prices: Floats  # the dual solution, by row
    # Work space.
    inverse: Floats  # of the basis, transposed
    direction: Floats
    profits: Floats


def room_for_program(rows: int, columns: int) -> Program:
    return Program(
        loads=np.zeros((rows, columns)),
        gains=np.zeros(columns),
        basis=np.zeros(rows, np.int64),
        amounts=np.zeros(rows),
        prices=np.zeros(rows),
        inverse=np.zeros((rows, rows)),
        direction=np.zeros(rows),
        profits=np.zeros(columns),
    )


@vectorized
def maximise(program: Program, rows: int, columns: int, slack: float, most_pivots: int) -> int:
    """Pivot until no column would gain more than `slack` a unit. Returns the number of pivots."""
    loads, gains, basis, amounts, prices, inverse, direction, profits = program
    for row in range(rows):
        basis[row], amounts[row], prices[row] = -1, 1.0, 0.0
        for other in range(rows):
            inverse[row, other] = row == other
    for pivots in range(most_pivots):
        for column in range(columns):
            profits[column] = gains[column]
        freed = 0
        for row in range(rows):
            price, line = prices[row], loads[row]
            if price != 0:
                for column in range(columns):
                    profits[column] -= price * line[column]
            if price < prices[freed]:
                freed = row
        entering = position_of_max(profits, columns)
        profit = profits[entering]
        if -prices[freed] > profit:
            entering, profit = -1, -prices[freed]
        if profit <= slack:
            return pivots

        for row in range(rows):
            direction[row] = 0.0
        for other in range(rows):
            load, line = loads[other, entering] if entering >= 0 else 1.0 * (other == freed), inverse[other]
            for row in range(rows):
                direction[row] += load * line[row]
        leaving, step = -1, np.inf
        for row in range(rows):
            if direction[row] > SMALLEST_PIVOT and amounts[row] < step * direction[row]:
                leaving, step = row, amounts[row] / direction[row]
        if leaving < 0:
            return pivots

        for other in range(rows):
            line = inverse[other]
            factor = line[leaving] / direction[leaving]
            if factor != 0:
                for row in range(rows):
                    line[row] -= factor * direction[row]
                line[leaving] = factor
                prices[other] += profit * factor
            amounts[other] = max(amounts[other] - step * direction[other], 0.0)
        basis[leaving], amounts[leaving] = entering, step
    return most_pivots
