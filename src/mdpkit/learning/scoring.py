"""Measure what was learnt against the exact answer, which the learner itself never sees."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from mdpkit.model.arrays import Flags, Floats, Integers
from mdpkit.model.graph import UNSET, model_graph, reachable
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import PolicyLike, as_policy
from mdpkit.planning.driver import drive
from mdpkit.planning.end_components import system_of
from mdpkit.planning.evaluation import chain_of
from mdpkit.planning.solving import default_iterates

_optimal_values: WeakKeyDictionary[MDP, Floats] = WeakKeyDictionary()


class Scores(NamedTuple):
    """The first five have an entry for each snapshot, and the last entry is the end of the run."""

    episodes: Integers
    steps: Integers
    max_error: Floats  # of the values, over the `counted` states
    rms_error: Floats
    policy_value: Floats | None  # what the greedy policy is really worth from the model's start
    best: float  # what `exact` is worth from there
    exact: Floats  # the optimal values or, for a rule that predicts, those of the given policy
    counted: Flags  # the states in which an episode can come to act


class Scorer:
    """Knows the exact values: the optimal ones, or those of the `predicted` probabilities."""

    def __init__(
        self, model: MDP, predicted: Floats | None, start: Floats | None, known: Floats | None = None
    ) -> None:
        self.model, self.predicted = model, predicted
        target = model if predicted is None else chain_of(model, predicted)
        if target not in _optimal_values:
            _optimal_values[target] = _solved(target) if known is None else known
        self.exact = _optimal_values[target]
        self.best = float(model.start @ self.exact)
        self.counted = (
            reachable(model_graph(target.transitions), model.start if start is None else start)
            & ~model.terminal
        )

    def scores(self, estimates: Sequence[Any]) -> Scores:
        errors = np.abs([(then.values - self.exact)[self.counted] for then in estimates])
        earned = None
        if self.predicted is None:
            policies = {then.policy.tobytes(): then.policy for then in estimates}
            worth = {key: self.worth(policy) for key, policy in policies.items()}
            earned = np.array([worth[then.policy.tobytes()] for then in estimates])
        return Scores(
            episodes=np.array([then.episodes for then in estimates]),
            steps=np.array([then.steps for then in estimates]),
            max_error=errors.max(axis=1),
            rms_error=np.hypot.reduce(errors, axis=1) / math.sqrt(errors.shape[1]),
            policy_value=earned,
            best=self.best,
            exact=self.exact,
            counted=self.counted,
        )

    def worth(self, policy: PolicyLike) -> float:
        """A policy's value from the start. With no discount, one that may lose for ever is infinitely bad."""
        model, probabilities = self.model, as_policy(self.model, policy).probabilities
        chain = chain_of(model, probabilities)
        if model.discount == 1:
            reached = reachable(model_graph(chain.transitions), model.start)
            recurrent = system_of(chain).recurrent_classes(chain.first_pair[:-1]).number != UNSET
            if chain.rewards[reached & recurrent].any():  # the optimum is finite, so no such loop gains
                return -model.sign * math.inf
            chain = chain_of(model, probabilities, ~reached)
        return float(model.start @ _solved(chain))


def _solved(model: MDP) -> Floats:
    return drive(default_iterates(model)).values
