"""A policy's values, as nearly as float64 can hold them."""

import math

import numpy as np

from mdpkit.model.arrays import Floats
from mdpkit.model.graph import Graph, policy_graph
from mdpkit.model.policy import Policy
from mdpkit.planning.bounds import backup_noise
from mdpkit.planning.fast.linear import PolicyEquations
from mdpkit.planning.fast.sweeps import Sweeps
from mdpkit.planning.operator import BellmanOperator
from mdpkit.planning.proper_policies import TotalRewardOperator

LARGE_POLICY = 50_000  # transitions; below this, solving the equations always costs little
FAST_MIXING = 100  # sweeps


class ExactEvaluation:
    """Solves V = r_π + discount * P_π V for one policy after another."""

    def __init__(self, T: BellmanOperator) -> None:
        self.T, self.sweeps = T, Sweeps(T, FAST_MIXING)
        self.may_sweep = (
            T.states * len(T.transitions.weights) > LARGE_POLICY * T.pairs
            and T.discount < 1
            and not T.can_end
        )

    def __call__(self, policy: Policy, guess: Floats) -> tuple[Floats, float]:
        """The values, and how much more than rounding they may make a tie look like a gain."""
        T, choices = self.T, self.T.choices_of(policy)
        for _ in range(3):  # where the chain mixes fast, a few sweeps are exact
            if self.sweeps.needed or not self.may_sweep:
                break
            backup = T.apply_choices(choices, guess)
            if backup.residual.norm <= 2 * (noise := backup_noise(T.longest_row, backup.residual.size)):
                return guess, 2 * backup.residual.norm
            guess = self.sweeps.swept(backup, noise, 0.0, math.inf, aim=noise)

        graph = policy_graph(T.transitions, choices)
        if isinstance(
            T, TotalRewardOperator
        ):  # a loop that pays nothing is worth 0, but its equations do not say so
            guess = np.where(idle := T.idle(choices), 0.0, guess)
            graph = Graph.of(graph.begin, np.where(idle, graph.begin, graph.end), *graph[2:])

        def residual_of(values: Floats) -> tuple[Floats, float]:
            backup = T.apply_choices(choices, values)
            return backup.values - values, backup_noise(T.longest_row, backup.residual.size)

        values, left = PolicyEquations().refined(graph, T.discount, guess, residual_of)
        return values, 2 * left
