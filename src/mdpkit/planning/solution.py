"""What a solver returns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.model.display import Displayed
from mdpkit.model.mdp import MDP, NO_ACTION
from mdpkit.model.policy import pair_chances
from mdpkit.model.types import ROUNDOFF, Flags, Floats, Integers, read_only
from mdpkit.planning.backup import action_values


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Displayed):
    """Values and a policy in the order of `model.states`, with max|values - V*| <= `error_bound`.

    `policy` holds positions in `model.actions`, and -1 for terminal states. Under the average
    criterion the bound covers `gain`, and `values` is the policy's bias.
    """

    model: MDP
    values: Floats
    policy: Integers
    error_bound: float
    converged: bool
    iterations: int
    method: str
    gain: Floats | None = None

    def value(self, state: Any) -> float:
        return float(self.values[self.model.states.index(state)])

    def action(self, state: Any) -> Any:
        """The policy's action in a state, or None if the state is terminal."""
        action = int(self.policy[self.model.states.index(state)])
        return None if action == NO_ACTION else self.model.actions[action]

    def optimal_actions(self, state: Any) -> list[Any]:
        """Every action that the error bound cannot rule out. No optimal action is ever left out."""
        pairs = self.model.pairs_of(self.model.states.index(state))
        actions = self.model.pair_actions[pairs][self.optimal_pairs[pairs]]
        return [self.model.actions[action] for action in actions.tolist() if action != NO_ACTION]

    def mistakes(self, policy: Any) -> list[Any]:
        """The states in which a policy, in any form, may take an action that is proven not optimal."""
        wrong = (pair_chances(self.model, policy) > 0) & ~self.optimal_pairs
        return [self.model.states[state] for state in np.unique(self.model.pair_states[wrong]).tolist()]

    def q_values(self, state: Any) -> dict[Any, float]:
        """The value of each action that a state has."""
        values = self.pair_values[self.model.pairs_of(self.model.states.index(state))]
        return dict(zip(self.model.available(state), values.tolist(), strict=False))

    @property
    def start_value(self) -> float:
        """The expected value under the model's start distribution."""
        return float(self.model.start @ self.values)

    @cached_property
    def q(self) -> Floats:
        """Q-values as a (states, actions) table. Unavailable actions hold the worst infinity."""
        return read_only(self.model.by_state_and_action(self.pair_values, -self.model.sign * np.inf))

    @cached_property
    def pair_values(self) -> Floats:
        """Q-values by pair, which stay small when states have few of the actions."""
        model = self.model
        q = model.sign * action_values(model.rows, self._discount, model.sign * self._values_ahead)
        return read_only(q if self.gain is None else q - self.gain[model.pair_states])

    @cached_property
    def optimal_pairs(self) -> Flags:
        """For each pair, whether `optimal_actions` lists it."""
        model = self.model
        q = model.sign * self.pair_values
        if self.gain is not None:  # an action that gives up gain is worse, whatever its bias
            gain = model.sign * self.gain
            ahead = action_values(model.rows, 1.0, gain) - model.rows.rewards
            slack = 2 * self.error_bound + (model.longest_row + 4) * ROUNDOFF * np.abs(model.rewards).max()
            q = np.where(ahead >= gain[model.pair_states] - slack, q, -np.inf)
        best: Floats = np.maximum.reduceat(q, model.first_pair[:-1].astype(np.intp))[model.pair_states]
        rounding = (model.longest_row + 2) * ROUNDOFF * (np.abs(best) + np.abs(self._values_ahead).max())
        optimal: Flags = q >= best - 2 * (self._discount * self.error_bound + rounding)
        optimal |= model.pair_actions == self.policy[model.pair_states]
        return read_only(optimal)

    @property
    def _values_ahead(self) -> Floats:
        """The values one step on, from which Q is computed."""
        return self.values

    @property
    def _discount(self) -> float:
        return 1.0 if self.gain is not None or self.model.discount is None else self.model.discount

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({len(self.values):,} states, error_bound={self.error_bound:.2g}, "
            f"converged={self.converged}, method={self.method!r})"
        )
