"""What a POMDP solver returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import ROUNDOFF, Floats, Indices, Integers, read_only, starts
from mdpkit.model.display import Displayed
from mdpkit.model.pomdp import POMDP
from mdpkit.planning.bounds import tolerance
from mdpkit.pomdp.beliefs import following
from mdpkit.pomdp.policy_graph import Layer, PolicyGraph, policy_graph


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BeliefSolution(Displayed):
    """A policy as alpha vectors, and bounds with `lower` <= V*(start belief) <= `upper`.

    At a belief the policy takes the action of the best vector. All numbers are in the model's own
    terms: with costs the best vector is the least, and the policy's cost is `upper`.

    With a horizon each step has its own vectors, and `step` counts the actions already taken.
    """

    model: POMDP
    all_vectors: Floats  # a row each; those of step t are from `first_vector[t]` up to `first_vector[t + 1]`
    all_actions: Integers
    first_vector: Indices
    lower: float
    upper: float
    converged: bool
    iterations: int
    method: str
    horizon: int | None = None

    def __post_init__(self) -> None:
        first, actions = self.first_vector.astype(np.int64), self.all_actions
        if not (
            self.all_vectors.shape == (len(actions), len(self.model.states))
            and len(first) == (self.horizon or 1) + 1
            and (first[0], first[-1]) == (0, len(actions))
            and (np.diff(first) > 0).all()
            and 0 <= actions.min() <= actions.max() < len(self.model.actions)
        ):
            raise ModelError("the solution's vectors do not fit its model")

    @property
    def error_bound(self) -> float:
        """The gap between the bounds."""
        return self.upper - self.lower

    @property
    def start_value(self) -> float:
        return self.value()

    @property
    def vectors(self) -> Floats:
        """The alpha vectors of the first step, as a (vectors, states) table."""
        return self.vectors_at(0)[0]

    @property
    def vector_actions(self) -> Integers:
        """The position in `model.actions` of each of `vectors`."""
        return self.vectors_at(0)[1]

    def vectors_at(self, step: int) -> tuple[Floats, Integers]:
        """The alpha vectors of a step, and their actions."""
        if self.horizon is None:
            return self.all_vectors, self.all_actions
        if not isinstance(step, int | np.integer) or not 0 <= step < self.horizon:
            raise ModelError(f"step is {step!r}; with this horizon it must be from 0 to {self.horizon - 1}")
        rows = slice(self.first_vector[step], self.first_vector[step + 1])
        return self.all_vectors[rows], self.all_actions[rows]

    def value(self, belief: Any = None, step: int = 0) -> float:
        """The value of the best vector at a belief, by default the start."""
        return self._best(self.model.belief(belief), step)[0]

    def action(self, belief: Any = None, step: int = 0) -> Any:
        """The policy's action at a belief."""
        return self.model.actions[self._best(self.model.belief(belief), step)[1]]

    def q_values(self, belief: Any = None, step: int = 0) -> dict[Any, float]:
        """The value of taking each action now, and having `value` from then on."""
        self.vectors_at(step)
        model, dynamics, probabilities = self.model, self.model.dynamics, self.model.belief(belief)
        if step + 1 == self.horizon:
            q = model.rewards @ probabilities
        else:
            q = model.mdp.sign * dynamics.rewards.reshape(dynamics.actions, -1) @ probabilities
            for action in range(dynamics.actions):
                for _, probability, after in following(dynamics, probabilities, action):
                    q[action] += dynamics.discount * probability * self._best(after, step + 1)[0]
        return dict(zip(model.actions, q.tolist(), strict=True))

    def policy_graph(self, belief: Any = None) -> PolicyGraph:
        """The policy from a belief on, as a machine that needs no beliefs."""
        layers = [self.vectors_at(step) for step in range(self.horizon or 1)]
        return policy_graph(self.model, layers, self.horizon is not None, self.model.belief(belief))

    def _best(self, probabilities: Floats, step: int) -> tuple[float, int]:
        vectors, actions = self.vectors_at(step)
        values = vectors @ probabilities
        best = np.argmax(self.model.mdp.sign * values)
        return float(values[best]), int(actions[best])

    def __repr__(self) -> str:
        return (
            f"BeliefSolution(lower={self.lower:.10g}, upper={self.upper:.10g}, "
            f"{len(self.vectors):,} vectors, converged={self.converged}, method={self.method!r})"
        )


def solution_from(
    model: POMDP, layers: Sequence[Layer], bounds: tuple[float, float], **fields: Any
) -> BeliefSolution:
    """A solution in the model's own sign, from what a solver found by maximising."""
    sign = model.mdp.sign
    lower, upper = sorted(sign * float(bound) + 0.0 for bound in bounds)
    vectors = np.concatenate([vectors for vectors, _ in layers])
    vectors *= sign
    return BeliefSolution(
        model=model,
        all_vectors=read_only(vectors),
        all_actions=read_only(np.concatenate([actions for _, actions in layers]).astype(np.int32)),
        first_vector=read_only(starts(np.array([len(actions) for _, actions in layers]))),
        lower=lower,
        upper=upper,
        **fields,
    )


def default_tol(lower: float, upper: float, rounding: float) -> float:
    """The usual default, but no less than float64 can prove, even of a value of 0."""
    return max(tolerance(None, max(abs(lower), abs(upper))), 4 * rounding)


def rounding_of_a_backup(model: POMDP, magnitude: float) -> float:
    """A bound on the rounding error of one backup of either bound, among values of this magnitude."""
    terms = model.mdp.longest_row + 2 * len(model.states) + len(model.observations) + 8
    return float(4 * terms * ROUNDOFF * magnitude)
