"""A policy's values, as nearly as float64 can hold them."""

import math

import numpy as np

from mdpkit.model.mdp import MDP
from mdpkit.model.types import Floats, Indices
from mdpkit.planning.backup import Bellman
from mdpkit.planning.bounds import backup_noise
from mdpkit.planning.graph import Graph, policy_graph
from mdpkit.planning.linear import PolicyEquations
from mdpkit.planning.textbook import loops

MOST_REFINEMENTS = 50


class ExactEvaluation:
    """Solves V = R + discount * P V for one policy after another."""

    def __init__(self, model: MDP, bellman: Bellman) -> None:
        self.model, self.bellman = model, bellman
        self.equations = PolicyEquations(bellman.discount)

    def values(self, choices: Indices, guess: Floats) -> tuple[Floats, float]:
        """The values, and how much more than rounding they may make a tie look like a gain.

        Each pass solves for the correction that the residual calls for, until only rounding is left.
        """
        graph = policy_graph(self.model.rows, choices)
        if self.bellman.discount == 1:  # a loop that pays nothing is worth 0, but its equations do not say so
            idle = loops.idle(self.model, choices)
            graph = Graph.of(graph.begin, np.where(idle, graph.begin, graph.end), *graph[2:])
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
