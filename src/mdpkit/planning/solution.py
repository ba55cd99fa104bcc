"""What a solver returns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.model.mdp import MDP, NO_ACTION
from mdpkit.model.policy import as_policy
from mdpkit.model.types import ROUNDOFF, Flags, Floats, Integers, read_only
from mdpkit.planning.backup import action_values
from mdpkit.planning.greedy import best_by_state
from mdpkit.planning.valued import Valued


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Valued):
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

    def __post_init__(self) -> None:
        self.__dict__.update(error_bound=float(self.error_bound), converged=bool(self.converged))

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
        wrong = (as_policy(self.model, policy).at(0).probabilities > 0) & ~self.optimal_pairs
        return [self.model.states[state] for state in np.unique(self.model.pair_states[wrong]).tolist()]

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
        best = best_by_state(model, q)[model.pair_states]
        rounding = (model.longest_row + 2) * ROUNDOFF * (np.abs(best) + np.abs(self._values_ahead).max())
        optimal: Flags = q >= best - 2 * (self._discount * self.error_bound + rounding)
        optimal |= model.pair_actions == self.policy[model.pair_states]
        return read_only(optimal)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({len(self.values):,} states, error_bound={self.error_bound:.2g}, "
            f"converged={self.converged}, method={self.method!r})"
        )
