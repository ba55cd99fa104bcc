"""What the textbook methods need at discount 1, where the books assume that every policy is proper: it ends.

A policy that loops for ever has values only if the loop pays nothing. Staying in such a loop can
tie with leaving for a reward, so a greedy policy need not earn its values. It can also beat leaving
at a cost, which one look ahead does not show. These rules are ours.
"""

import warnings

import numpy as np

from mdpkit.errors import ModelWarning
from mdpkit.model.arrays import Flags, Floats, Indices
from mdpkit.model.graph import UNSET
from mdpkit.model.mdp import MDP
from mdpkit.model.parsing import Values
from mdpkit.model.policy import PolicyLike
from mdpkit.planning.backup import expectations, tied_pairs
from mdpkit.planning.bounds import tie_ratio
from mdpkit.planning.end_components import system_of
from mdpkit.planning.operator import Backup, SparseOperator


class TotalRewardOperator(SparseOperator):
    """Keeps policies to those that *finish*: they are proper, or come to rest in a loop that pays nothing."""

    def __init__(self, model: MDP) -> None:
        super().__init__(model)
        self.system = system_of(model)
        self.rest = self.system.first_of(self.system.end_components(model.rewards == 0).pairs)
        self.can_rest: Flags = self.rest != UNSET
        self._idle: tuple[Indices | None, Flags] = None, self.can_rest

    def apply_policy(self, policy: PolicyLike, values: Values) -> Backup:
        """Sweeps would leave a loop that pays nothing at any value, so it is set to 0."""
        choices = self.choices_of(policy)
        return self.apply_choices(choices, np.where(self.idle(choices), 0.0, self._checked(values)))

    def greedy(self, values: Values, keep: PolicyLike = None, slack: float = 0.0) -> Backup:
        """Rough values may suggest an endless loop, and hide a free one."""
        backup = super().greedy(values, keep, slack)
        if keep is None:
            return backup
        old = self.choices_of(keep)
        choices = np.where(self._finishing(backup.choices, self.can_rest), backup.choices, old)
        if (choices == old).all():
            choices = np.where(self.can_rest & (self.sign * backup.inputs < 0), self.rest, old)
        return backup._replace(choices=choices)

    def idle(self, choices: Indices) -> Flags:
        """The states from which a policy is never paid again."""
        if self._idle[0] is not choices:
            self._idle = choices, ~self._reaching(choices, self.model.rewards[choices] != 0)
        return self._idle[1]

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

    def earning(self, choices: Indices, values: Floats, error: float) -> Indices:
        """The policy, with ties broken so that it earns `values` rather than waits for them."""
        rows, may_rest = self.transitions, self.can_rest & (self.sign * values <= error)
        q, sizes = self.sign * self.q(values), expectations(rows, np.abs(values))
        for slack in (0.0, 2 * error):
            tied = tied_pairs(rows.first_pair, q, sizes, tie_ratio(self.longest_row), slack)
            choices = self._led_out(choices, tied, may_rest)
        return choices

    def _reaching(self, choices: Indices, targets: Flags) -> Flags:
        routed = np.where(targets, choices, np.uint32(UNSET))
        self.system.routes(self.system.only(choices), routed)
        return routed != UNSET  # type: ignore[no-any-return]

    def _finishing(self, choices: Indices, may_rest: Flags) -> Flags:
        return self._reaching(choices, self.system.exits[choices] | (self.idle(choices) & may_rest))

    def _led_out(self, choices: Indices, allowed: Flags, may_rest: Flags) -> Indices:
        """Where a policy cannot finish, take the allowed pair most likely to get nearer to finishing."""
        exits = np.where(may_rest, self.rest, self.system.first_of(allowed & self.system.exits))
        routed = np.where(self._finishing(choices, may_rest), choices, exits)
        self.system.routes(allowed, routed)
        return np.where(routed == UNSET, choices, routed)
