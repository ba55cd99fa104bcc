"""Policy evaluation when there is no matrix to factor: sweeps, and BiCGStab where they are slow.

BiCGStab (van der Vorst, 1992) needs only T_π and some sums. T_π is affine, so the product
(I - discount * P_π) x is x - T_π x + T_π 0. Every decision rests on numbers that all ranks share.
"""

from __future__ import annotations

import math

import numpy as np

from mdpkit.jit import Kernel, in_parallel, kernel
from mdpkit.model.arrays import Floats, Indices
from mdpkit.planning.driver import report
from mdpkit.planning.fast.sweeps import Sweeps, with_common_change
from mdpkit.planning.operator import Backup, BellmanOperator

USUAL_SWEEPS, MAX_SWEEPS = 50, 1000  # in a round, so that limits, progress and checkpoints get their turn
KRYLOV_COST = 1.5  # of one product, in sweeps
MAX_GROWTH = 1e8  # of the residual's norm, beyond which the method has broken down
RESTARTS = 20
LONGEST_MIXING = 1e9  # steps


class MatrixFreeKrylov:
    """An evaluator that never declines. It goes on with BiCGStab for as long as that beats sweeping."""

    def __init__(self, T: BellmanOperator) -> None:
        self.T, self.most = T, min(MAX_SWEEPS, max(USUAL_SWEEPS, int(0.1 / (1 - T.discount or 1))))
        self.rest, self.next_rest = 0, 1  # rounds without BiCGStab, doubled each time that it disappoints

    def __call__(self, backup: Backup, goal: float) -> Floats:
        T, choices, self.rest = self.T, backup.choices, self.rest - 1
        can_end = T.can_end and (T.discount < 1 or T.may_end(choices))
        # While the policy is changing, its values are not worth knowing exactly.
        enough = max(goal / 2, backup.residual.span(can_end) * min(0.1, backup.residual.switches / T.states))
        sweeps = Sweeps(T, USUAL_SWEEPS if self.rest < 0 or T.discount == 1 else math.inf)
        values = sweeps.swept(backup, goal, enough, self.most, aim=enough)
        if not sweeps.needed:
            return values
        swept = T.apply_choices(choices, values)
        if (span := swept.residual.span(can_end)) <= enough:
            return swept.values
        if self.rest < 0:
            # Under the average criterion a change common to all states is the gain, and cannot be cancelled.
            equations = _Equations(T, choices, deflated=T.discount == 1 and not can_end)
            step, products = equations.bicgstab(
                swept.values - values, swept.residual.size, enough / span, 4 * self.most
            )
            leap = T.apply_choices(choices, values + step)
            rate = min((enough / span) ** (1 / sweeps.needed), T.discount)
            reached = leap.residual.span(can_end)
            # Where the equations are singular, a huge step can pass for a good one.
            if T.discount == 1 and not (reached < span / 2 and T.norm(step) < LONGEST_MIXING * span):
                reached = math.inf
            if reached > span * rate ** (KRYLOV_COST * products):
                self.rest, self.next_rest = self.next_rest, 2 * self.next_rest
            else:
                self.next_rest = max(1, self.next_rest // 2)
            if reached < span:
                return with_common_change(T, leap.values, leap.residual)
        for _ in range(self.most if T.discount == 1 else 0):
            # Half steps converge on periodic chains too (the aperiodicity transformation; Puterman, 8.5.4).
            swept = T.apply_choices(choices, (swept.inputs + swept.values) / 2)
        return with_common_change(T, swept.values, swept.residual)

    def correction(self, choices: Indices, residual: Floats, reduction: float) -> Floats:
        """At discount 1, of all the solutions it finds the one whose long-run mean is 0."""
        T, equations, x = self.T, _Equations(self.T, choices), np.zeros(len(residual))
        if not (first := T.norm(residual)):
            return x
        scale = max(1.0, equations.reward_size / first)  # or the rewards in each product would drown it
        b, left, size, goal = scale * residual, scale * residual, scale * first, scale * first * reduction
        for _ in range(RESTARTS):
            step, _ = equations.bicgstab(left, size, goal / size, 4 * self.most)
            if T.norm(b - equations.product(x + step)) < size / 2:
                x += step
            else:
                for _ in range(10 * self.most):
                    x += (b - equations.product(x)) / (1 + (T.discount == 1))
            before, size = size, T.norm(left := b - equations.product(x))
            if size <= goal or size > 0.99 * before:
                break
        return x / scale

    def take_care(self) -> None:
        self.most *= 10


class _Equations:
    """The matrix I - discount * P_π. If `deflated`, its products have the mean of their argument added."""

    def __init__(self, T: BellmanOperator, choices: Indices, deflated: bool = False) -> None:
        self.T, self.choices, self.deflated = T, choices, deflated
        paid = T.apply_choices(choices, np.zeros(len(choices)))
        self.rewards, self.reward_size = paid.values, paid.residual.size

    def product(self, x: Floats) -> Floats:
        self._multiply(x, out := self.T.empty(), x)
        return out

    def bicgstab(self, residual: Floats, size: float, reduction: float, most: int) -> tuple[Floats, int]:
        """A step that shrinks the residual of values of this `size`, if all goes well, and the products
        taken.
        """
        report("BiCGStab")
        T, count, step = self.T, len(residual), np.zeros(len(residual))
        # The residual is scaled up to the size of the values, or subtracting the rewards would drown it.
        largest, unit = T.norm(residual), size + self.reward_size
        if not (1e-130 < unit < 1e130 and largest):  # squares would vanish or overflow
            return step, 1
        residual = residual * (unit / largest)
        direction, shadow, along, across = residual.copy(), residual.copy(), T.empty(), T.empty()
        rho = first = T.total(residual * residual)
        products = 0
        while products < most:
            products += 2
            slope, _ = self._multiply(direction, along, shadow)
            if slope == 0:
                break
            alpha = rho / slope
            _, half = self._summed(_advance, alpha, direction, along, step, residual, shadow)
            if not reduction**2 * first < half < MAX_GROWTH**2 * first:
                break
            overlap, length = self._multiply(residual, across, residual)
            if overlap == 0 or length == 0:
                break
            omega = overlap / length
            before, (rho, norm) = rho, self._summed(_advance, omega, residual, across, step, residual, shadow)
            if norm <= reduction**2 * first or rho == 0:
                break
            in_parallel(
                _turn, count, 2 * count, rho / before * alpha / omega, omega, residual, along, direction
            )
        return step * (largest / unit) if math.isfinite(T.norm(step)) else np.zeros(count), products

    def _multiply(self, x: Floats, out: Floats, other: Floats) -> list[float]:
        self.T.apply_choices(self.choices, x, out)
        mean = self.T.total(x) / self.T.states if self.deflated else 0.0
        return self._summed(_product, x, mean, self.rewards, out, other)

    def _summed(self, function: Kernel[..., tuple[float, float]], *arguments: object) -> list[float]:
        parts = np.sum(in_parallel(function, len(self.rewards), 2 * len(self.rewards), *arguments), axis=0)
        return self.T.communicator.numbers(*parts).sum(axis=1).tolist()  # type: ignore[no-any-return]


@kernel
def _product(
    low: int, high: int, x: Floats, mean: float, rewards: Floats, out: Floats, other: Floats
) -> tuple[float, float]:
    """Turn `out` from the sweep of x into its product. Returns that times `other`, and times itself."""
    overlap, length = 0.0, 0.0
    for state in range(np.uint64(low), np.uint64(high)):
        out[state] = product = x[state] - (out[state] - rewards[state]) + mean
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
