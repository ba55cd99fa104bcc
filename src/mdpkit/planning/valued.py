"""The look-ups that a solution and an evaluation share."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.model.display import Displayed
from mdpkit.model.mdp import MDP
from mdpkit.model.parsing import Result
from mdpkit.model.types import Floats, read_only
from mdpkit.planning.backup import action_values
from mdpkit.planning.greedy import signed


class Valued(Result, Displayed):
    """A value for each state, and the Q-values that follow from them."""

    model: MDP
    values: Floats
    gain: Floats | None

    def value(self, state: Any) -> float:
        return float(self.values[self.model.states.index(state)])

    def q_values(self, state: Any) -> dict[Any, float]:
        """The value of taking each of a state's actions once, and going on as before."""
        values = self.pair_values[self.model.pairs_of(self.model.states.index(state))]
        return dict(zip(self.model.available(state), values.tolist(), strict=False))

    @property
    def start_value(self) -> float:
        """The expected value, or under the average criterion the gain, from the model's start."""
        return float(self.model.start @ (self.values if self.gain is None else self.gain))

    @cached_property
    def q(self) -> Floats:
        """Q-values as a (states, actions) table. Unavailable actions hold the worst infinity."""
        return read_only(self.model.by_state_and_action(self.pair_values, -self.model.sign * np.inf))

    @cached_property
    def pair_values(self) -> Floats:
        """Q-values by pair, which stay small when states have few of the actions."""
        model = self.model
        q = signed(model, action_values(model.rows, self._discount, model.sign * self._values_ahead))
        return read_only(q if self.gain is None else q - self.gain[model.pair_states])

    @property
    def _values_ahead(self) -> Floats:
        """The values one step on, from which Q is computed."""
        return self.values

    @property
    def _discount(self) -> float:
        return 1.0 if self.gain is not None or self.model.discount is None else self.model.discount
