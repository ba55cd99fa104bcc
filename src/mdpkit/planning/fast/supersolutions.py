"""Prove bounds on the total reward of a system in which every improper policy loses without limit.

A small change in one sweep proves nothing at discount 1, but a change of one sign does:

- A subsolution L has T L > L. Its greedy policy is proper, and earns at least L.
- A supersolution U has T U < U. No policy earns more than U.

Here L is the solution with every reward lowered by a tiny perturbation, and U the one with every reward
raised. They differ by that amount times the length of an episode. The inequalities are Bertsekas and
Tsitsiklis's (1991); finding L and U in this way is ours.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from mdpkit.model.arrays import Floats, Indices
from mdpkit.model.graph import components, model_graph
from mdpkit.planning.bounds import relative_tolerance, tolerance, undiscounted_noise
from mdpkit.planning.criteria import Candidate
from mdpkit.planning.end_components import TransitionSystem
from mdpkit.planning.fast.iteration import InexactPolicyIteration
from mdpkit.planning.quotient import end_component_quotient, quotient

LONG_EPISODE = 1e6  # steps; the first perturbation assumes that episodes are no longer
LEAST_PERTURBATION = 3  # times the rounding error of a backup
STALLS = 2


class Perturbed(NamedTuple):
    """The solution with perturbed rewards."""

    values: Floats
    choices: Indices
    residual: Floats | None  # T values - values without the perturbation, if it is proven to have one sign


class SubAndSupersolution:
    """Its generators yield an estimate after each round, and return their result."""

    def __init__(self, system: TransitionSystem, tol: float | None, first_policy: Indices | None) -> None:
        self.system, self.longest_row, self.tol = system, system.model.longest_row, tol
        self.T = system.operator()
        self.solver = InexactPolicyIteration(self.T, first_policy, STALLS)
        self.steps, self.perturbation_is_least = max(LONG_EPISODE, 10.0 * system.states), False
        self.least_size = self.perturbation = 0.0

    def best(self, guess: Floats) -> Generator[Candidate, None, Candidate]:
        first = self.T.apply(np.zeros_like(guess))
        self.least_size = first.residual.size / 2
        if self.least_size == 0:
            return Candidate(first.inputs, first.choices, 0.0)
        best = yield from self._attempt(guess)
        if best.error > self._wanted(best.values) and not self.perturbation_is_least:
            self.steps, self.solver = math.inf, InexactPolicyIteration(self.T, stalls=STALLS)
            again = yield from self._attempt(best.values)
            best = again if again.error <= best.error else best
        return best

    def _attempt(self, guess: Floats) -> Generator[Candidate, None, Candidate]:
        lower = yield from self._perturbed(guess, 1, math.inf, None)
        if lower.residual is None:
            return Candidate(np.zeros_like(guess), lower.choices)
        perturbations = self.solver.correction(lower.choices, lower.residual, 0.02)
        estimate = Candidate(lower.values + perturbations, lower.choices)
        below = float((estimate.values - lower.values).max())
        enough = max(self._wanted(estimate.values), 4 * below)
        upper = yield from self._perturbed(estimate.values + perturbations, -1, enough, estimate)
        above = math.inf if upper.residual is None else float((upper.values - estimate.values).max())
        if above > enough:
            above = min(above, (yield from self._above_plateaus(estimate, enough)))
        return estimate._replace(error=max(above, below) * (1 + 1e-15))

    def _perturbed(
        self, values: Floats, sign: int, rise: float, meanwhile: Candidate | None
    ) -> Generator[Candidate, None, Perturbed]:
        """Solve with lower rewards (sign 1) or higher (-1).

        Gives up if a value climbs by more than `rise`.
        """
        ceiling, perturbation = values + rise, 0.0
        self.solver.restart()
        while True:
            size = max(self.least_size, self.T.norm(values))
            least = LEAST_PERTURBATION * undiscounted_noise(self.longest_row, size)
            fitting = max(tolerance(self.tol, size) / self.steps, least)
            if not perturbation / 2 <= fitting <= perturbation * 1.2:
                perturbation = self.perturbation = fitting
                self.perturbation_is_least = fitting == least
                self.T.set_rewards(self.system.transitions.rewards - sign * perturbation)
            backup = self.solver.back_up(values)
            if (
                backup.residual.norm + undiscounted_noise(self.longest_row, backup.residual.size)
                < perturbation
            ):
                return Perturbed(values, backup.choices, backup.values - values + sign * perturbation)
            yield meanwhile or Candidate(backup.values, backup.choices)
            diverges = size > 1e300 or (rise < math.inf and (values > ceiling).any())
            if (
                diverges
                or (improved := self.solver.improved(backup, backup.residual.norm, perturbation / 2)) is None
            ):
                return Perturbed(values, backup.choices, None)
            values = improved

    def _above_plateaus(self, estimate: Candidate, enough: float) -> Generator[Candidate, None, float]:
        """How far V* can exceed the estimate.

        Where many states are worth the same, a policy can dawdle for aeons and collect the perturbation.
        Letting it move freely among them removes that, and cannot lower any value.
        """
        system, values = self.system, estimate.values
        enough = max(enough, relative_tolerance(self.tol, float(np.abs(values).max())))
        levels = np.round(values / (enough * (1e-3 if self.steps < math.inf else 1e-5)))
        rows = system.transitions
        sources = np.repeat(levels.take(system.pair_states), np.diff(rows.first_transition))
        level_moves = rows._replace(weights=rows.weights * (sources == levels.take(rows.next_states)))
        group = components(model_graph(level_moves)).numbers()
        level = quotient(system, group, np.ones(len(system.exits), np.bool_)).system
        # So does waiving a cost that is less than the perturbation.
        free = (level.transitions.rewards <= 0) & (level.transitions.rewards >= -8 * self.perturbation)
        relaxed = end_component_quotient(level, level.end_components(free), None)
        group = relaxed.group.take(group)
        guess = np.empty(relaxed.system.states)
        guess[group] = values
        inner = SubAndSupersolution(relaxed.system, self.tol, None)
        inner.steps, inner.least_size = self.steps, self.least_size
        upper = yield from inner._perturbed(guess, -1, 100 * enough, estimate)
        return math.inf if upper.residual is None else float((upper.values.take(group) - values).max())

    def _wanted(self, values: Floats) -> float:
        return tolerance(self.tol, max(self.least_size, float(np.abs(values).max())))
