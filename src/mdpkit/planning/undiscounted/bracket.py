"""Prove bounds on the total reward of a process in which every endless policy loses without limit.

A small change in one sweep proves nothing at discount 1, but a change of one sign does:

- If a backup raises every value of L, its greedy policy ends and earns at least L.
- If a backup lowers every value of U, no policy earns more than U.

Such an L is the solution of the same process with a tiny toll on every step, and U the one with a tiny
bonus. They differ by that amount times the length of an episode.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from mdpkit.model.types import Floats, Indices
from mdpkit.planning.accuracy import Headway, acceptable, tolerance
from mdpkit.planning.backup import Bellman
from mdpkit.planning.bounds import undiscounted_noise
from mdpkit.planning.graph import UNSET, components, model_graph
from mdpkit.planning.improvement import Improver
from mdpkit.planning.undiscounted.loops import Process
from mdpkit.planning.undiscounted.quotient import merged_loops, quotient

LONG_EPISODE = 1e6  # steps; the first toll assumes that episodes are no longer
LEAST_TOLL = 3  # times the rounding error of a backup
STALLS = 2


class Estimate(NamedTuple):
    """`values` are within `error` of both V* and the value of `choices`."""

    values: Floats
    choices: Indices
    error: float = math.inf


class Side(NamedTuple):
    """The solution with a toll or a bonus."""

    values: Floats
    choices: Indices
    residual: Floats | None  # T values - values without the toll, if it is proven to have one sign


class Bracket:
    """Its generators yield an estimate after each round, and return their result."""

    def __init__(self, process: Process, longest_row: int, tol: float | None) -> None:
        self.process, self.longest_row, self.tol = process, longest_row, tol
        self.bellman = Bellman(process.rows, 1.0)
        self.improver = Improver(self.bellman)
        self.steps, self.toll_is_least = max(LONG_EPISODE, 10.0 * process.states), False
        self.least_size = self.toll = 0.0

    def best(self, guess: Floats) -> Generator[Estimate, None, Estimate]:
        zeros, greedy = np.zeros_like(guess), np.full(len(guess), UNSET, np.uint32)
        self.least_size = self.bellman.backup(zeros, np.empty_like(guess), greedy).size / 2
        if self.least_size == 0:
            return Estimate(zeros, greedy, 0.0)
        self.improver.first_policy = self.process.way_out
        best = yield from self._attempt(guess)
        if best.error > self._wanted(best.values) and not self.toll_is_least:
            self.steps, self.improver = math.inf, Improver(self.bellman)
            again = yield from self._attempt(best.values)
            best = again if again.error <= best.error else best
        return best

    def _attempt(self, guess: Floats) -> Generator[Estimate, None, Estimate]:
        lower = yield from self._side(guess, 1, math.inf, None)
        if lower.residual is None:
            return Estimate(np.zeros_like(guess), lower.choices)
        self.improver.first_policy = None
        tolls = self.improver.solved(lower.choices, lower.residual, 0.02)
        estimate = Estimate(lower.values + tolls, lower.choices)
        below = float((estimate.values - lower.values).max())
        enough = max(self._wanted(estimate.values), 4 * below)
        upper = yield from self._side(estimate.values + tolls, -1, enough, estimate)
        above = math.inf if upper.residual is None else float((upper.values - estimate.values).max())
        if above > enough:
            above = min(above, (yield from self._above_plateaus(estimate, enough)))
        return estimate._replace(error=max(above, below) * (1 + 1e-15))

    def _side(
        self, values: Floats, sign: int, rise: float, meanwhile: Estimate | None
    ) -> Generator[Estimate, None, Side]:
        """Solve with a toll (sign 1) or a bonus (-1). Gives up if a value climbs by more than `rise`."""
        bellman, headway, ceiling = self.bellman, Headway(), values + rise
        choices, toll = np.full(len(values), UNSET, np.uint32), 0.0
        while True:
            size = max(self.least_size, float(np.abs(values).max()))
            least = LEAST_TOLL * undiscounted_noise(self.longest_row, size)
            fitting = max(tolerance(self.tol, size) / self.steps, least)
            if not toll / 2 <= fitting <= toll * 1.2:
                toll = self.toll = fitting
                self.toll_is_least = fitting == least
                bellman.reprice(self.process.rows.rewards - sign * toll)
            backed_up, choices = np.empty_like(values), choices.copy()
            change = bellman.backup(values, backed_up, choices)
            largest = max(change.high, -change.low)
            if largest + undiscounted_noise(self.longest_row, change.size) < toll:
                return Side(values, choices, backed_up - values + sign * toll)
            yield meanwhile or Estimate(backed_up, choices)
            if headway.stalled(largest, backed_up, change.switches):
                self.improver.take_care()
            if headway.stalls > STALLS or size > 1e300 or (rise < math.inf and (values > ceiling).any()):
                return Side(values, choices, None)
            values = self.improver.improved(values, backed_up, choices, change, toll / 2)

    def _above_plateaus(self, estimate: Estimate, enough: float) -> Generator[Estimate, None, float]:
        """How far V* can exceed the estimate.

        Where many states are worth the same, a policy can dawdle for aeons and collect the bonus.
        Letting it move freely among them removes that, and cannot lower any value.
        """
        process, values = self.process, estimate.values
        enough = max(enough, acceptable(self.tol, values))
        levels = np.round(values / (enough * (1e-3 if self.steps < math.inf else 1e-5)))
        rows = process.rows
        sources = np.repeat(levels.take(process.pair_states), np.diff(rows.first_transition))
        level_moves = rows._replace(weights=rows.weights * (sources == levels.take(rows.next_states)))
        group = components(model_graph(level_moves)).numbers()
        level = quotient(process, group, np.ones(len(process.leaks), np.bool_)).process
        # So does waiving a cost that is less than the bonus.
        free = (level.rows.rewards <= 0) & (level.rows.rewards >= -8 * self.toll)
        relaxed = merged_loops(level, level.loops(free), None)
        group = relaxed.group.take(group)
        guess = np.empty(relaxed.process.states)
        guess[group] = values
        inner = Bracket(relaxed.process, self.longest_row, self.tol)
        inner.steps, inner.least_size = self.steps, self.least_size
        upper = yield from inner._side(guess, -1, 100 * enough, estimate)
        return math.inf if upper.residual is None else float((upper.values.take(group) - values).max())

    def _wanted(self, values: Floats) -> float:
        return tolerance(self.tol, max(self.least_size, float(np.abs(values).max())))
