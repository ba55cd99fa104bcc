"""Measure what was learnt against the exact answer, which the learner itself never sees."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from mdpkit.model.mdp import MDP
from mdpkit.model.policy import as_policy
from mdpkit.model.types import Flags, Floats, Integers
from mdpkit.planning import automatic
from mdpkit.planning.driver import drive
from mdpkit.planning.evaluation import chain_of, reachable, transition_matrix

if TYPE_CHECKING:
    from mdpkit.learning.run import Estimate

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


class Judge:
    """Knows the exact values: the optimal ones, or those of the `predicted` chances."""

    def __init__(
        self, model: MDP, predicted: Floats | None, start: Floats | None, known: Floats | None = None
    ) -> None:
        self.model, self.predicted = model, predicted
        target = model if predicted is None else chain_of(model, predicted)
        if target not in _optimal_values:
            _optimal_values[target] = _solved(target) if known is None else known
        self.exact = _optimal_values[target]
        self.best = float(model.start @ self.exact)
        moves = transition_matrix(target, target.rows.weights)
        self.counted = reachable(moves, model.start if start is None else start) & ~model.terminal

    def scores(self, estimates: Sequence[Estimate]) -> Scores:
        errors = np.abs([(then.values - self.exact)[self.counted] for then in estimates])
        earned = None
        if self.predicted is None:
            policies = {then.policy.tobytes(): then.policy for then in estimates}  # type: ignore[union-attr]
            worth = {key: self.worth(policy) for key, policy in policies.items()}
            earned = np.array([worth[then.policy.tobytes()] for then in estimates])  # type: ignore[union-attr]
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

    def worth(self, policy: Any) -> float:
        """A policy's value from the start. With no discount, one that may lose for ever is infinitely bad."""
        model, chances = self.model, as_policy(self.model, policy).probabilities
        chain = chain_of(model, chances)
        if model.discount == 1:
            moves = transition_matrix(chain, chain.rows.weights)
            reached, trapped = reachable(moves, model.start), ~reachable(moves.T, _exits(chain))
            if (reached & trapped).any() and _loses_for_ever(chain, moves, reached & trapped):
                return -model.sign * math.inf
            chain = chain_of(model, chances, ~reached)
        return float(model.start @ _solved(chain))


def _solved(model: MDP) -> Floats:
    return drive(automatic.stages(model)).values


def _exits(chain: MDP) -> Flags:
    """The states from which one step or none can end the episode."""
    exits = chain.terminal.copy()
    if chain.ends is not None:
        ending = np.flatnonzero(chain.ends & (chain.probabilities > 0))
        exits[np.searchsorted(chain.first_transition, ending, side="right") - 1] = True
    return exits


def _loses_for_ever(chain: MDP, moves: Any, trapped: Flags) -> bool:
    """Whether a trapped state is in a closed loop that is not free. The optimum is finite, so none gains."""
    from scipy.sparse.csgraph import connected_components

    _, component = connected_components(moves, connection="strong")
    sources, targets = (component[states] for states in moves.nonzero())
    return bool(chain.rewards[trapped & ~np.isin(component, sources[sources != targets])].any())
