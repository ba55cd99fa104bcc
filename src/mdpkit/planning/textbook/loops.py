"""What the textbook methods need at discount 1, where the books assume that every policy ends.

A policy that loops for ever has values only if the loop pays nothing. Staying in such a loop can
tie with leaving for a reward, so a greedy policy need not earn its values. It can also beat leaving
at a cost, which one look ahead does not show.
"""

import warnings

import numpy as np

from mdpkit.errors import ModelWarning
from mdpkit.model.mdp import MDP
from mdpkit.model.types import Flags, Floats, Indices
from mdpkit.planning.backup import action_values
from mdpkit.planning.graph import UNSET
from mdpkit.planning.greedy import tied_pairs
from mdpkit.planning.undiscounted.loops import process_of


class LoopGuard:
    """Keeps policies to those that *finish*: they end, or come to rest in a loop that pays nothing."""

    def __init__(self, model: MDP) -> None:
        self.model, self.process = model, process_of(model)
        self.rest = self.process.first_of(self.process.loops(model.rewards == 0).pairs)
        self.can_rest: Flags = self.rest != UNSET

    def idle(self, choices: Indices) -> Flags:
        """The states from which a policy is never paid again."""
        return ~self._reaching(choices, self.model.rewards[choices] != 0)

    def first_policy(self, choices: Indices, *, warn: bool) -> Indices:
        """The policy, led out of any loop in which its values would be infinite."""
        repaired = self._led_out(choices, np.ones(len(self.model.rewards), bool), self.can_rest)
        changed = np.flatnonzero(repaired != choices)
        if warn and len(changed):
            warnings.warn(
                f"the first policy never ends from state {self.model.states[int(changed[0])]!r}, so it has "
                f"no value at discount 1; in {len(changed):,} of the states it was changed to lead to an end",
                ModelWarning,
                stacklevel=2,
            )
        return repaired

    def improved(self, old: Indices, greedy: Indices, values: Floats) -> Indices:
        """Finish an improvement step. Rough values may suggest an endless loop, and hide a free one."""
        choices = np.where(self._finishing(greedy, self.can_rest), greedy, old)
        return choices if (choices != old).any() else np.where(self.can_rest & (values < 0), self.rest, old)

    def earning(self, choices: Indices, values: Floats, error: float) -> Indices:
        """The policy, with ties broken so that it earns `values` rather than waits for them."""
        q, may_rest = action_values(self.model.rows, 1.0, values), self.can_rest & (values <= error)
        for slack in (0.0, 2 * error):
            choices = self._led_out(choices, tied_pairs(self.model, 1.0, values, q, slack), may_rest)
        return choices

    def _reaching(self, choices: Indices, targets: Flags) -> Flags:
        routed = np.where(targets, choices, np.uint32(UNSET))
        self.process.routes(self.process.only(choices), routed)
        return routed != UNSET  # type: ignore[no-any-return]

    def _finishing(self, choices: Indices, may_rest: Flags) -> Flags:
        return self._reaching(choices, self.process.leaks[choices] | (self.idle(choices) & may_rest))

    def _led_out(self, choices: Indices, allowed: Flags, may_rest: Flags) -> Indices:
        """Where a policy cannot finish, take the allowed pair most likely to get nearer to finishing."""
        exits = np.where(may_rest, self.rest, self.process.first_of(allowed & self.process.leaks))
        routed = np.where(self._finishing(choices, may_rest), choices, exits)
        self.process.routes(allowed, routed)
        return np.where(routed == UNSET, choices, routed)
