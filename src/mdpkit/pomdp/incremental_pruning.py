"""Exact values for a finite horizon, by incremental pruning (Cassandra, Littman and Zhang, 1997).

With t steps to go, the value is the maximum of finitely many alpha vectors. Those of t + 1 steps are

    r(., a) + sum over o of one vector from {discount * P_a (O_ao * alpha) : alpha of t steps}

for each action a. They multiply with each observation, so the sums are pruned as they are built.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.model.arrays import ROUNDOFF, Floats, entries_by_row
from mdpkit.model.checks import check_count
from mdpkit.model.pomdp import POMDP
from mdpkit.model.pomdp_arrays import POMDPArrays
from mdpkit.planning.driver import Iterate
from mdpkit.pomdp import alpha_vectors, baselines
from mdpkit.pomdp.beliefs import following, sparse_beliefs
from mdpkit.pomdp.policy_graph import Layer
from mdpkit.pomdp.pruning import prune
from mdpkit.pomdp.solution import BeliefSolution, default_tol, rounding_of_a_backup, solution_from

MAX_HORIZON = 10_000
MAX_NUMBERS = 30_000_000  # in the vectors to be pruned at once, or in those of all the steps
COMPLETION_WORK = 2e9  # multiplications, for the steps that the exact method did not reach


class _TooManyVectors(Exception):
    pass


@dataclass(frozen=True)
class ExactLayers:
    model: POMDP
    horizon: int
    tol: float | None
    layers: tuple[Layer, ...]  # by the number of steps to go, from 1
    loss: float  # how far the last layer may be below the truth, through pruning

    @property
    def error_bound(self) -> float:
        return self.loss if len(self.layers) == self.horizon else math.inf

    def solution(self) -> BeliefSolution:
        """Steps that are missing get point-based backups below, and those of the visible MDP above."""
        model, dynamics, exact = self.model, self.model.dynamics, self.layers[-1][0]
        missing = self.horizon - len(self.layers)
        layers, ceiling = [*self.layers, *_point_based_layers(model, exact, missing)], exact
        for _ in range(missing):
            ceiling = baselines.one_step(dynamics, ceiling.max(axis=0))
        magnitude = max(np.abs(vectors).max() for vectors in (ceiling, *(vectors for vectors, _ in layers)))
        rounding = self.horizon * rounding_of_a_backup(model, magnitude)
        low = (layers[-1][0] @ model.start).max() - rounding
        high = (ceiling @ model.start).max() + self.loss + rounding
        return solution_from(
            model,
            layers[::-1],
            (low, high),
            converged=bool(high - low <= (self.tol or default_tol(low, high, rounding + self.loss))),
            iterations=len(self.layers),
            method="incremental pruning" + (", then point-based" if missing else ""),
            horizon=self.horizon,
        )


def iterates(model: POMDP, horizon: int, tol: float | None = None) -> Iterator[Iterate[BeliefSolution]]:
    """The exact vectors of ever more steps, until the horizon, or until they outgrow memory."""
    check_count(horizon, "horizon", most=min(MAX_HORIZON, MAX_NUMBERS // len(model.states)))
    dynamics, rewards = model.dynamics, model.mdp.sign * model.rewards
    reached = ExactLayers(model, int(horizon), tol, ((rewards, np.arange(dynamics.actions)),), 0.0)
    layers: tuple[Layer, ...] = ()
    prunings, stored = horizon * (2 * dynamics.observations + 1), 0
    while len(layers) < horizon and stored < MAX_NUMBERS:
        # Pruning may use up half of the tolerance.
        magnitude = float(np.abs(reached.layers[-1][0]).max() + np.abs(dynamics.rewards).max())
        slack = max((tol or 1e-7 * min(1.0, magnitude)) / (2 * prunings), 64 * ROUNDOFF * magnitude)
        step = _backup(dynamics, layers[-1][0], slack) if layers else _union(list(rewards[:, None]), slack)
        try:
            while True:
                yield Iterate(reached.error_bound, reached.solution)
                next(step)
        except _TooManyVectors:
            return
        except StopIteration as finished:
            layer, loss = finished.value
        layers, stored = (*layers, layer), stored + layer[0].size
        reached = ExactLayers(model, int(horizon), tol, layers, dynamics.discount * reached.loss + loss)
    yield Iterate(reached.error_bound, reached.solution)


def _backup(dynamics: POMDPArrays, ahead: Floats, slack: float) -> Generator[None, None, tuple[Layer, float]]:
    """The vectors of one more step, and what pruning them lost."""
    by_action, losses = [], []
    for action, rewards in enumerate(dynamics.rewards.reshape(dynamics.actions, -1)):
        sums, lost = rewards[None], 0.0
        for terms in _projections(dynamics, action, ahead):
            kept, loss = yield from _pruned(terms, slack)
            if len(sums) * len(kept) * dynamics.states > MAX_NUMBERS:
                raise _TooManyVectors
            crossed = len(sums) > 1 and len(kept) > 1  # adding one vector to all changes no comparison
            sums, lost = (sums[:, None] + terms[kept]).reshape(-1, dynamics.states), lost + loss
            if crossed:
                kept, loss = yield from _pruned(sums, slack)
                sums, lost = sums[kept], lost + loss
        by_action.append(sums)
        losses.append(lost)
    layer, loss = yield from _union(by_action, slack)
    return layer, max(losses) + loss


def _union(by_action: list[Floats], slack: float) -> Generator[None, None, tuple[Layer, float]]:
    vectors = np.concatenate(by_action)
    actions = np.repeat(np.arange(len(by_action)), [len(sums) for sums in by_action])
    kept, loss = yield from _pruned(vectors, slack)
    return (vectors[kept], actions[kept]), loss


def _pruned(vectors: Floats, slack: float) -> Generator[None, None, tuple[Any, float]]:
    if np.count_nonzero(np.ptp(vectors, axis=0)) ** 2 > MAX_NUMBERS:  # the size of a simplex basis
        raise _TooManyVectors
    return prune(vectors, slack)


def _projections(dynamics: POMDPArrays, action: int, ahead: Floats) -> Iterator[Floats]:
    """For each observation, what each vector ahead adds to a state's value through that observation."""
    states = dynamics.states
    sources, moves = entries_by_row(dynamics.first_move, action * states, states)
    arrivals, observed = entries_by_row(dynamics.first_observed, action * states, states)
    for observation in np.unique(dynamics.observed[observed]):
        seen = dynamics.observed_probabilities[observed] * (dynamics.observed[observed] == observation)
        targets = dynamics.next_states[moves]
        weights = (
            dynamics.discount
            * dynamics.move_probabilities[moves]
            * np.bincount(arrivals, seen, states)[targets]
        )
        yield np.array([np.bincount(sources, weights * vector[targets], states) for vector in ahead], float)


def _point_based_layers(model: POMDP, vectors: Floats, steps: int) -> Iterator[Layer]:
    """Layers for some more steps, backed up at beliefs that random actions reach from the start."""
    if not steps:
        return
    dynamics, rng = model.dynamics, np.random.default_rng(0)
    affordable = math.sqrt(COMPLETION_WORK / (steps * (len(dynamics.observed) + len(dynamics.next_states))))
    points = [model.start]
    for _ in range(int(min(affordable, MAX_NUMBERS / (steps * dynamics.states), 300))):
        source = points[-1] if rng.random() < 0.7 else points[rng.integers(len(points))]
        if branches := list(following(dynamics, source, int(rng.integers(dynamics.actions)))):
            probabilities = np.array([probability for _, probability, _ in branches])
            points.append(branches[rng.choice(len(branches), p=probabilities / probabilities.sum())][2])
    beliefs = sparse_beliefs(np.unique(points, axis=0))
    for _ in range(steps):
        vectors, actions = alpha_vectors.backed_up_at(dynamics, vectors, beliefs)
        yield vectors, actions
