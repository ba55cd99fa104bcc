"""A policy's values, as nearly as float64 can hold them."""

import itertools
import math

import numpy as np

from mdpkit.model.types import Floats, Indices
from mdpkit.planning.bounds import backup_noise
from mdpkit.planning.graph import Graph, policy_graph
from mdpkit.planning.linear import PolicyEquations
from mdpkit.planning.textbook.problem import Problem

MOST_REFINEMENTS = 50
LARGE_POLICY = 50_000  # transitions; below this, solving the equations always costs little
FAST_MIXING = 0.7  # the most of its span that a change may keep from sweep to sweep


class ExactEvaluation:
    """Solves V = R + discount * P V for one policy after another."""

    def __init__(self, problem: Problem) -> None:
        model, bellman = problem.model, problem.bellman
        self.model, self.bellman, self.loops = model, bellman, problem.loops
        self.equations = PolicyEquations(bellman.discount)
        self.mixes_fast = bellman.policy_work > LARGE_POLICY and bellman.discount < 1 and not model.can_end

    def values(self, choices: Indices, guess: Floats) -> tuple[Floats, float]:
        """The values, and how much more than rounding they may make a tie look like a gain.

        Each pass solves for the correction that the residual calls for, until only rounding is left.
        """
        if self.mixes_fast:
            guess, span = self._swept(choices, guess)
            if self.mixes_fast:
                return guess, 2 * span
        graph = policy_graph(self.model.rows, choices)
        if self.loops:  # a loop that pays nothing is worth 0, but its equations do not say so
            idle = self.loops.idle(choices)
            graph = Graph.of(graph.begin, np.where(idle, graph.begin, graph.end), *graph[2:])
        # An early policy that was hard to solve says little about this one.
        self.equations.stagnated = self.equations.mostly_hard = False
        values, residual, before = guess, np.empty_like(guess), math.inf
        for passes in range(MOST_REFINEMENTS):
            change = self.bellman.follow(values, residual, choices)
            size, noise = max(change.high, -change.low), backup_noise(self.model.longest_row, change.size)
            if size == 0 or (passes and size <= noise) or not size < 0.9 * before:
                break
            residual -= values
            values = values + self.equations.solve(graph, residual, min(0.1, noise / size))
            before = size if passes else math.inf
        return values, 0.0 if self.equations.was_exact and size <= noise else 2 * size

    def _swept(self, choices: Indices, values: Floats) -> tuple[Floats, float]:
        """Where the chain mixes fast, a few sweeps leave only a constant to add. Otherwise give up."""
        discount, first_span = self.bellman.discount, math.nan
        values, out = values.copy(), np.empty_like(values)
        for sweep in itertools.count():
            change = self.bellman.follow(values, out, choices)
            values, out, span = out, values, change.high - change.low
            if span <= backup_noise(self.model.longest_row, change.size) / 2:
                break
            first_span = first_span if sweep else span
            if span > 4 * first_span * FAST_MIXING**sweep:
                self.mixes_fast = False
                return values, span
        return values + discount / (1 - discount) * (change.low + change.high) / 2, span
